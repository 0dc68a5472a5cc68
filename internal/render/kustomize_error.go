package render

import (
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/redact"
)

// printedObject matches an object that Kustomize printed in Go's syntax. It is cut out whole,
// because its values may be spelt unlike those in the files, and would escape masking.
var printedObject = regexp.MustCompile(`map\[string\]interface \{\}\{.*\}: `)

// kustomizeProblem is a failed build's error, less the values of Secrets. Kustomize quotes whole objects, patches and generators.
func kustomizeProblem(file string, files bundle.Files, err error) manifest.Problem {
	found := secretFinder{files: files}
	for name, data := range files {
		found.inText(path.Dir(name), data)
	}
	problem := manifest.AsProblem(file, err)
	problem.Message = redact.Strictly(printedObject.ReplaceAllString(problem.Message, ""), found.values)
	return problem
}

// secretFinder collects the values of Secrets in a build's files, however they are typed.
type secretFinder struct {
	files  bundle.Files
	values []string
}

func (f *secretFinder) inText(dir string, data []byte) {
	docs, _ := manifest.Documents("", data) // what is not YAML holds no Secret
	for _, doc := range docs {
		f.inDocument(dir, doc)
	}
}

func (f *secretFinder) inDocument(dir string, doc *yaml.Node) {
	if field(doc, "kind").Value == "Secret" {
		for _, entries := range []*yaml.Node{field(doc, "data"), field(doc, "stringData")} {
			f.values = append(f.values, entries.Value)
			for i, n := range entries.Content {
				if isKey := entries.Kind == yaml.MappingNode && i%2 == 0; !isKey {
					f.addScalars(n)
				}
			}
		}
	}
	for _, item := range field(doc, "items").Content {
		f.inDocument(dir, item)
	}
	for _, patch := range field(doc, "patches").Content {
		f.inText(dir, []byte(field(patch, "patch").Value))
	}
	for _, generator := range field(doc, "secretGenerator").Content {
		for _, literal := range field(generator, "literals").Content {
			f.addAssignment(literal.Value)
		}
		for _, env := range field(generator, "envs").Content {
			for line := range strings.Lines(string(f.files[path.Join(dir, env.Value)])) {
				f.addAssignment(strings.TrimSpace(line))
			}
		}
	}
}

func (f *secretFinder) addScalars(n *yaml.Node) {
	n = manifest.Resolve(n)
	f.values = append(f.values, n.Value)
	for line := range strings.Lines(n.Value) { // a quoted file has them indented
		f.values = append(f.values, strings.TrimSpace(line))
	}
	for _, child := range n.Content {
		f.addScalars(child)
	}
}

// addAssignment adds the value of "KEY=value", or all of a text that lacks its key.
func (f *secretFinder) addAssignment(text string) {
	if _, value, ok := strings.Cut(text, "="); ok {
		text = value
	}
	f.values = append(f.values, text)
}

// field returns an empty node unless n is a mapping with the key.
func field(n *yaml.Node, key string) *yaml.Node {
	n = manifest.Resolve(n)
	if n.Kind == yaml.MappingNode {
		pairs, _ := manifest.Pairs("", n) // a bad merge leaves no key to find
		for _, p := range pairs {
			if p.Key.Value == key {
				return p.Value
			}
		}
	}
	return &yaml.Node{}
}
