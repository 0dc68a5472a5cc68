// Package helmignore matches paths against a .helmignore with Helm's own rules.
package helmignore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"helm.sh/helm/v3/pkg/ignore"
)

// File is the name that Helm looks for at a chart's root.
const File = ignore.HelmIgnore

// maxSize bounds the work, since every rule is tried on every file.
const maxSize = 32 << 10

// Rules are those of one file. They are not for concurrent use.
type Rules struct {
	rules *ignore.Rules
	// folders holds whether each folder that has been asked about is excluded.
	folders map[string]bool
}

// Parse fails for a file that Helm refuses or misreads.
func Parse(data []byte) (Rules, error) {
	switch {
	case len(data) > maxSize:
		return Rules{}, fmt.Errorf("it is larger than the limit of %d KiB", maxSize>>10)
	case bytes.IndexByte(data, 0) >= 0:
		return Rules{}, errors.New("it is not UTF-8 text")
	}
	rules, err := ignore.Parse(bytes.NewReader(data))
	if err != nil {
		return Rules{}, fmt.Errorf("one of its lines is not a pattern that Helm takes: %w", err)
	}
	return Rules{rules: rules, folders: map[string]bool{".": false}}, nil
}

// Excludes reports whether Helm passes over a file, or a folder on the way to it. name is from the chart's root.
func (r Rules) Excludes(name string) bool {
	return r.excludesFolder(path.Dir(name)) || r.rules.Ignore(name, entry{})
}

func (r Rules) excludesFolder(name string) bool {
	excluded, known := r.folders[name]
	if !known {
		excluded = r.excludesFolder(path.Dir(name)) || r.rules.Ignore(name, entry{isDir: true})
		r.folders[name] = excluded
	}
	return excluded
}

// entry answers the one question that Helm's rules ask about a file.
type entry struct {
	fs.FileInfo
	isDir bool
}

func (e entry) IsDir() bool { return e.isDir }
