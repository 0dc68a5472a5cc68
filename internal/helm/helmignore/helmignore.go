// Package helmignore matches paths against a .helmignore with Helm's own rules.
package helmignore

import (
	"bytes"
	"io/fs"
	"path"

	"helm.sh/helm/v3/pkg/ignore"
)

// File is the name that Helm looks for at a chart's root.
const File = ignore.HelmIgnore

// Rules are those of one file.
type Rules struct{ rules *ignore.Rules }

// Parse fails for a file that Helm refuses.
func Parse(data []byte) (Rules, error) {
	rules, err := ignore.Parse(bytes.NewReader(data))
	return Rules{rules}, err
}

// Excludes reports whether Helm passes over a file, or a folder on the way to it. name is from the chart's root.
func (r Rules) Excludes(name string) bool {
	for isDir := false; name != "."; name, isDir = path.Dir(name), true {
		if r.rules.Ignore(name, entry{isDir: isDir}) {
			return true
		}
	}
	return false
}

// entry answers the one question that Helm's rules ask about a file.
type entry struct {
	fs.FileInfo
	isDir bool
}

func (e entry) IsDir() bool { return e.isDir }
