package render

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
)

const templatesDir = "templates/"

// plain reads a bundle that is neither a chart nor a kustomization.
func plain(in Input, lookup Lookup) (Output, error) {
	layers, err := applyOverlays(in)
	if err != nil {
		return Output{}, err
	}
	files := layers.files
	if len(files) == 0 {
		// Discovery makes no such bundle, and an empty output would prune everything.
		return Output{}, bundle.Problem{File: in.Dir, Message: "the bundle has no files"}
	}
	out := Output{Warnings: layers.warnings}
	templated := false
	names := slices.Sorted(maps.Keys(files))
	var tally manifest.Tally
	for _, name := range names {
		mayHoldObjects := roleOf(files, name) == manifestFile && bytes.Contains(files[name], []byte("kind"))
		if mayHoldObjects {
			if err := tally.Expect(layers.origin(name), files[name]); err != nil {
				return Output{}, err
			}
		}
	}
	for _, name := range names {
		file := layers.origin(name)
		switch roleOf(files, name) {
		case unusedFile:
		case strayChart:
			out.Warnings = append(out.Warnings, bundle.Problem{File: file, Message: "the chart is not deployed by this bundle; name its folder in helm.chart, or give it a fleet.yaml"})
		case otherFile:
			if !in.Options.KeepEncrypted {
				out.skipEncrypted(file, files[name])
			}
		case templateFile:
			templated = true
		case manifestFile:
			objects, warnings, err := layers.parse(name, &tally)
			if err != nil {
				return Output{}, err
			}
			out.Objects = append(out.Objects, objects...)
			out.Warnings = append(out.Warnings, warnings...)
			if len(objects) == 0 {
				out.Skipped = append(out.Skipped, manifest.Skip(file, files[name])...)
			}
		}
	}
	if templated {
		objects, err := plainTemplates(in, files, lookup)
		if err != nil {
			return Output{}, err
		}
		out.Objects = append(out.Objects, objects...)
	}
	return out, nil
}

// role is what a file is to a plain bundle.
type role int

const (
	unusedFile role = iota
	strayChart
	templateFile
	manifestFile
	// otherFile is read only if a template asks for it.
	otherFile
)

// roleOf takes names from the bundle's folder.
func roleOf(files bundle.Files, name string) role {
	isHidden := strings.Contains("/"+name, "/.") // It is in the bundle only because another cluster's kustomization names it.
	switch {
	case strings.HasPrefix(name, overlaysDir+"/"), isHidden:
		return unusedFile
	case path.Base(name) == bundle.ChartFile:
		return strayChart
	case inChart(files, name):
		return unusedFile
	case strings.HasPrefix(name, templatesDir):
		return templateFile
	case manifest.HasExtension(name):
		return manifestFile
	}
	return otherFile
}

func (l *layers) parse(name string, tally *manifest.Tally) ([]manifest.Object, []bundle.Problem, error) {
	file := l.origin(name)
	objects, warnings, err := manifest.Parse(file, l.files[name])
	if err != nil && l.patched[name] {
		err = bundle.Problem{File: file, Message: "after its patches: " + manifest.AsProblem(file, err).Message}
	}
	for i, o := range objects {
		if l.patched[name] {
			objects[i].Line = 0
		}
		if err := tally.Add(o.Object); err != nil {
			return nil, nil, manifest.AsProblem(file, err)
		}
	}
	return objects, warnings, err
}

func inChart(files bundle.Files, name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, ok := files[path.Join(dir, bundle.ChartFile)]; ok {
			return true
		}
	}
	return false
}

// plainTemplates runs a plain bundle's templates folder through Helm's engine,
// as Fleet does.
func plainTemplates(in Input, files bundle.Files, lookup Lookup) ([]manifest.Object, error) {
	chart := maps.Clone(files)
	maps.DeleteFunc(chart, func(name string, _ []byte) bool {
		return strings.HasPrefix(name, "charts/") || strings.HasPrefix(name, "crds/") || inChart(files, name)
	})
	chart[bundle.ChartFile] = fmt.Appendf(nil, "apiVersion: v2\nname: %q\nversion: 0.0.0\n", in.Name)
	rendered, err := in.template(chart, in.Dir, lookup)
	return rendered.Objects, err
}
