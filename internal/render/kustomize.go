package render

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
)

// kustomizeLock lets one build run at a time, because Kustomize keeps its
// OpenAPI schema in a global that every build sets.
var kustomizeLock = make(chan struct{}, 1)

// locateKustomization returns the folder that kustomize.dir names, and whether it is to be built.
//
// A customization may name a folder that is not there. As in Fleet, the chart or the plain YAML is then deployed by itself.
func (in Input) locateKustomization() (dir string, ok bool, err error) {
	dir, ok, err = in.locate(in.Options.Kustomize.Dir, bundle.KustomizationFile)
	if _, outside := bundle.Join(in.Dir, in.Options.Kustomize.Dir); err == nil || outside != nil {
		return dir, ok, err
	}
	if in.isChart() || in.holdsOnlyPlainYAML() {
		return "", false, nil
	}
	return "", false, bundle.Problem{File: in.Dir, Message: fmt.Sprintf(
		"kustomize.dir: %s, and the bundle has no chart or plain YAML to deploy in its place", manifest.AsProblem(in.Dir, err).Message)}
}

// holdsOnlyPlainYAML is false for a bundle with any kustomization, whose files are patches and parts.
func (in Input) holdsOnlyPlainYAML() bool {
	names := slices.Collect(maps.Keys(in.Files))
	isKustomization := func(name string) bool {
		return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
	}
	return slices.ContainsFunc(names, manifest.HasExtension) && !slices.ContainsFunc(names, isKustomization)
}

func kustomize(ctx context.Context, files bundle.Files, dir string) ([]manifest.Object, error) {
	k, err := bundle.LoadKustomization(files, dir)
	if err != nil {
		return nil, err
	}
	file := path.Join(dir, bundle.KustomizationFile)
	text, err := build(ctx, k, dir)
	if err != nil {
		return nil, kustomizeProblem(file, k.Files, err)
	}
	return manifest.ParseGenerated(file, text)
}

func build(ctx context.Context, k bundle.Kustomization, dir string) ([]byte, error) {
	select {
	case kustomizeLock <- struct{}{}:
		defer func() { <-kustomizeLock }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if k.SetsSchema {
		// Parsing the built-in schema is slow, so other builds keep it.
		openapi.ResetOpenAPI()
		defer openapi.ResetOpenAPI()
	}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified // As the kustomize command does.
	built, err := krusty.MakeKustomizer(options).Run(newMemoryFS(k.Files), path.Join("/", dir))
	if err != nil {
		return nil, err
	}
	return built.AsYaml()
}

// kustomizeChart builds the kustomization in dir with a chart's output as its
// first resource.
func kustomizeChart(ctx context.Context, files bundle.Files, dir string, objects []manifest.Object) ([]manifest.Object, error) {
	var stream []byte
	var unnamed []manifest.Object
	for _, o := range objects {
		if o.GetName() == "" { // Kustomize refuses a hook that has only generateName.
			unnamed = append(unnamed, o)
			continue
		}
		text, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, o.Problemf("%v", err)
		}
		stream = append(append(stream, "---\n"...), text...)
	}
	files = maps.Clone(files)
	files[path.Join(dir, bundle.HelmOutputFile)] = stream

	file := path.Join(dir, bundle.KustomizationFile)
	written, err := manifest.CleanYAML(file, files[file])
	if err != nil {
		return nil, err
	}
	var k types.Kustomization
	if err := k.Unmarshal(written); err != nil {
		return nil, manifest.AsProblem(file, err)
	}
	if !slices.ContainsFunc(k.Resources, func(r string) bool { return path.Clean(r) == bundle.HelmOutputFile }) {
		k.Resources = slices.Insert(k.Resources, 0, bundle.HelmOutputFile)
		text, err := yaml.Marshal(k)
		if err != nil {
			return nil, manifest.AsProblem(file, err)
		}
		files[file] = text
	}
	built, err := kustomize(ctx, files, dir)
	return append(built, unnamed...), err
}

// memoryFS serves a build's files. Kustomize's own in-memory file system
// refuses names that are fine on a disk, such as those with spaces; here an
// empty one stands behind the methods that a build does not call.
type memoryFS struct {
	filesys.FileSystem
	files map[string][]byte
	dirs  map[string]bool
}

func newMemoryFS(files bundle.Files) memoryFS {
	rooted := bundle.Files{}
	for name, data := range files {
		rooted[path.Join("/", name)] = data
	}
	return memoryFS{FileSystem: filesys.MakeFsInMemory(), files: rooted, dirs: rooted.Dirs()}
}

func (m memoryFS) IsDir(name string) bool { return m.dirs[path.Join("/", name)] }

func (m memoryFS) Exists(name string) bool {
	_, ok := m.files[path.Join("/", name)]
	return ok || m.IsDir(name)
}

func (m memoryFS) ReadFile(name string) ([]byte, error) {
	if data, ok := m.files[path.Join("/", name)]; ok {
		return slices.Clone(data), nil
	}
	return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
}

func (m memoryFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = path.Join("/", name)
	switch {
	case m.IsDir(name):
		return filesys.ConfirmedDir(name), "", nil
	case m.Exists(name):
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	return "", "", &fs.PathError{Op: "find", Path: name, Err: fs.ErrNotExist}
}
