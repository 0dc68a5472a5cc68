package lint

import (
	"io/fs"
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
)

// leadingKey is the key of fleet.yaml with which a message begins.
var leadingKey = regexp.MustCompile(`^(?:dependsOn|(?:helm|yaml|kustomize)(?:\.[\w-]+)+)`)

// locate moves a problem that is placed at the bundle's folder to the line of
// the key that it is about, or else to the customization that has it.
func (l *linter) locate(b *bundle.Bundle, variant string, p bundle.Problem) bundle.Problem {
	key := leadingKey.FindString(p.Message)
	isEntry := strings.HasPrefix(variant, "target")
	if p.File != b.Dir || (key == "" && !isEntry) {
		return p
	}
	file, root := l.optionsFile(b)
	if root == nil {
		return p
	}
	var candidates []string
	if isEntry {
		candidates = []string{variant + "." + key}
	}
	for _, candidate := range append(candidates, key, variant, "helm") {
		if line, found := manifest.LineOf(root, candidate, strings.EqualFold); found && line > 0 {
			p.File, p.Line = file, line
			break
		}
	}
	return p
}

func (l *linter) optionsFile(b *bundle.Bundle) (string, *yaml.Node) {
	names := bundle.OptionsFiles
	for _, entry := range l.repo.Scope.Bundles {
		if entry.Options == "" || path.Clean(strings.TrimLeft(entry.Base, "/")) != b.Dir {
			continue
		}
		// Entries may share a folder, and only their names tell them apart.
		alone := bundle.Discover(l.repo.FS, bundle.Scope{RepoName: l.repo.Scope.RepoName, Bundles: []bundle.Entry{entry}})
		if len(alone.Bundles) == 1 && alone.Bundles[0].Name == b.Name {
			names = []string{entry.Options}
		}
	}
	for _, name := range names {
		file := path.Join(b.Dir, name)
		if info, err := fs.Stat(l.repo.FS, file); err != nil || !info.Mode().IsRegular() || info.Size() > bundle.MaxFileSize {
			continue
		}
		data, _ := fs.ReadFile(l.repo.FS, file) // Discovery reports what is wrong with it.
		if docs, _ := manifest.Documents(file, data); len(docs) > 0 {
			return file, docs[0]
		}
	}
	return "", nil
}
