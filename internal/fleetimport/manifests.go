package fleetimport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/manifest"
)

const maxFileSize = 256 << 20

type manifests map[Ref]manifest.Object

// Manifests reads exported objects from files, and from the YAML and JSON
// files beneath folders. Those that name no namespace get the given one.
func Manifests(paths []string, namespace string) (Source, error) {
	m := manifests{}
	var faults []error
	for _, root := range paths {
		files, err := filesUnder(root)
		faults = append(faults, err)
		for _, file := range files {
			faults = append(faults, m.read(file, namespace))
		}
	}
	return m, errors.Join(faults...)
}

func filesUnder(root string) ([]string, error) {
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{root}, nil
	}
	var files []string
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", root, err)
		case name != "." && strings.HasPrefix(e.Name(), "."):
			if e.IsDir() {
				return fs.SkipDir
			}
		case !e.IsDir() && manifest.HasExtension(strings.ToLower(name)):
			files = append(files, filepath.Join(root, name))
		}
		return nil
	})
	return files, err
}

// isImported reports whether the import reads objects of a type.
func isImported(o *unstructured.Unstructured) bool {
	if o.GetAPIVersion() == "v1" {
		return o.GetKind() == kindSecret || o.GetKind() == kindConfigMap
	}
	return o.GetAPIVersion() == v1alpha1.FleetAPIVersion
}

// mayBeExport tells a damaged export from a file that merely lies beside one,
// such as a kustomization. A file that is not YAML may be anything.
func mayBeExport(data []byte) bool {
	docs, err := manifest.Decode("", data)
	return err != nil || slices.ContainsFunc(docs, func(doc any) bool {
		fields, _ := doc.(map[string]any)
		o := &unstructured.Unstructured{Object: fields}
		isData := o.GetKind() == kindSecret || o.GetKind() == kindConfigMap
		return isData || o.IsList() || o.GetAPIVersion() == v1alpha1.FleetAPIVersion
	})
}

func (m manifests) read(file, namespace string) error {
	data, err := readLimited(file)
	if err != nil {
		return err
	}
	objects, _, err := manifest.Parse(file, data)
	if err != nil && mayBeExport(data) {
		return err
	}
	for _, o := range objects {
		if !isImported(o.Unstructured) {
			continue
		}
		if o.GetNamespace() == "" {
			o.SetNamespace(namespace)
		}
		ref := refOf(o.Unstructured)
		if first, ok := m[ref]; ok && !reflect.DeepEqual(first.Object, o.Object) {
			return o.Problemf("%s differs from its definition at %s", ref, first.Source())
		}
		m[ref] = o
	}
	return nil
}

// readLimited also reads pipes, so that an export need not touch the disk.
func readLimited(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", file, maxFileSize>>20)
	}
	return data, err
}

func (m manifests) List(_ context.Context, kind string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for ref, o := range m {
		if ref.Kind == kind {
			objects = append(objects, o.Unstructured)
		}
	}
	return objects, nil
}

func (m manifests) Get(_ context.Context, ref Ref) (*unstructured.Unstructured, error) {
	return m[ref].Unstructured, nil
}
