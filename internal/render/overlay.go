package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
)

const (
	overlaysDir = "overlays"
	patchMark   = "_patch."
	// maxPatches limits the documents in one patch file.
	maxPatches = 1000
)

func init() {
	// Each copy operation of a JSON Patch can double a document.
	jsonpatch.AccumulatedCopySizeLimit = bundle.MaxFileSize
}

// layers is a plain bundle's folder with overlays laid on it.
type layers struct {
	dir   string
	files bundle.Files
	// origins holds the repository's path for each file from an overlay.
	origins map[string]string
	// patched files no longer have their lines.
	patched  map[string]bool
	warnings []bundle.Problem
	// work counts each document every time that it is patched.
	work manifest.Tally
}

func applyOverlays(in Input) (*layers, error) {
	l := &layers{dir: in.Dir, files: in.Files.Under(in.Dir), origins: map[string]string{}, patched: map[string]bool{}}
	overlays := l.files.Under(overlaysDir)
	for _, name := range in.Options.YAML.Overlays {
		files := overlays.Under(path.Clean(name))
		if name == "" || len(files) == 0 {
			l.warnings = append(l.warnings, bundle.Problem{File: in.Dir, Message: fmt.Sprintf("yaml.overlays: there are no files for the overlay %q", name)})
			continue
		}
		if err := l.add(path.Join(in.Dir, overlaysDir, name), files); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *layers) origin(name string) string {
	if origin, ok := l.origins[name]; ok {
		return origin
	}
	return path.Join(l.dir, name)
}

// add lays down an overlay's whole files first, so that its patches find them.
func (l *layers) add(dir string, files bundle.Files) error {
	var patches []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if isPatch(name) {
			patches = append(patches, name)
		} else {
			l.files[name] = files[name]
			l.origins[name] = path.Join(dir, name)
			l.patched[name] = false
		}
	}
	for _, name := range patches {
		file := path.Join(dir, name)
		target := path.Join(path.Dir(name), strings.Replace(path.Base(name), patchMark, ".", 1))
		if err := l.patch(target, file, files[name]); err != nil {
			return manifest.AsProblem(file, err)
		}
	}
	return nil
}

func isPatch(name string) bool { return strings.Contains(path.Base(name), patchMark) }

// overlayPatches reports whether the named overlay has a patch.
func (in Input) overlayPatches(name string) bool {
	files := in.Files.Under(path.Join(in.Dir, overlaysDir, name))
	return slices.ContainsFunc(slices.Collect(maps.Keys(files)), isPatch)
}

func (l *layers) patch(target, file string, data []byte) error {
	original, ok := l.files[target]
	if !ok {
		return fmt.Errorf("there is no %s to patch", path.Join(l.dir, target))
	}
	patches, err := manifest.Decode(file, data)
	if err != nil || len(patches) == 0 {
		return err
	}
	docs, err := manifest.Decode(l.origin(target), original)
	switch {
	case err != nil:
		return err
	case len(docs) == 0:
		return fmt.Errorf("%s is empty", l.origin(target))
	case len(patches) > maxPatches:
		return fmt.Errorf("the file has more than the limit of %d patches", maxPatches)
	}
	if err := l.work.Add([]any{docs, patches}); err != nil {
		return err
	}
	for _, patch := range patches {
		i := documentToPatch(docs, patch)
		wasObject := asObject(docs[i]).GetKind() != ""
		if docs[i], err = patchDocument(docs[i], patch); err != nil {
			return fmt.Errorf("cannot patch %s: %w", l.origin(target), err)
		}
		if err := l.work.Add(docs[i]); err != nil {
			return err
		}
		if wasObject && asObject(docs[i]).GetKind() == "" {
			// The file would be skipped, and its object pruned.
			return fmt.Errorf("the patch leaves %s with no kind", l.origin(target))
		}
	}
	texts := make([][]byte, len(docs))
	for i, doc := range docs {
		if texts[i], err = yaml.Marshal(doc); err != nil {
			return err
		}
	}
	l.files[target] = bytes.Join(texts, []byte("---\n"))
	l.patched[target] = true
	if len(l.files[target]) > bundle.MaxFileSize {
		return fmt.Errorf("the patch makes %s larger than the limit of %d MiB", l.origin(target), bundle.MaxFileSize>>20)
	}
	return nil
}

func asObject(doc any) *unstructured.Unstructured {
	fields, _ := doc.(map[string]any)
	return &unstructured.Unstructured{Object: fields}
}

// documentToPatch picks the first of the documents that agree best with the kind,
// name and namespace in a patch. One that names nothing is for the first.
func documentToPatch(docs []any, patch any) (best int) {
	want := asObject(patch)
	bestScore := 0
	for i, doc := range docs {
		have := asObject(doc)
		score := 0
		for _, pair := range [][2]string{
			{want.GetKind(), have.GetKind()}, {want.GetName(), have.GetName()}, {want.GetNamespace(), have.GetNamespace()},
		} {
			score *= 2 // The kind outweighs the name, and the name the namespace.
			if pair[0] != "" && pair[0] == pair[1] {
				score++
			}
		}
		if score > bestScore {
			best, bestScore = i, score
		}
	}
	return best
}

func patchDocument(doc, patch any) (patched any, err error) {
	defer func() {
		// Both patch libraries panic on some malformed patches.
		if reason := recover(); reason != nil {
			err = fmt.Errorf("the patch is malformed: %v", reason)
		}
	}()
	text, docErr := json.Marshal(doc)
	patchText, patchErr := json.Marshal(patch)
	if err := errors.Join(docErr, patchErr); err != nil {
		return nil, err
	}
	switch patch.(type) {
	case []any:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(patchText); err == nil {
			text, err = operations.Apply(text)
		}
	case map[string]any:
		if builtIn, unknown := scheme.Scheme.New(asObject(doc).GroupVersionKind()); unknown == nil {
			text, err = strategicpatch.StrategicMergePatch(text, patchText, builtIn)
		} else {
			text, err = jsonpatch.MergePatch(text, patchText)
		}
	default:
		err = errors.New("a patch must be a map, or a list of JSON Patch operations")
	}
	if err == nil {
		err = kjson.Unmarshal(text, &patched)
	}
	return patched, err
}
