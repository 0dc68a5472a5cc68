// Package manifest reads Kubernetes objects from YAML and JSON text as people
// save it, and remembers where each object came from.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Object is a Kubernetes object and the place that defines it. Whole numbers
// in it are int64, also after a trip through JSON.
type Object struct {
	*unstructured.Unstructured
	File string
	// Line is 0 for an object that a template or Kustomize produced.
	Line int
}

type objectJSON struct {
	Object map[string]any `json:"object"`
	File   string         `json:"file,omitempty"`
	Line   int            `json:"line,omitempty"`
}

// MarshalJSON wraps the object together with its place. For the object alone,
// marshal o.Unstructured.
func (o Object) MarshalJSON() ([]byte, error) {
	wire := objectJSON{File: o.File, Line: o.Line}
	if o.Unstructured != nil {
		wire.Object = o.Object
	}
	return json.Marshal(wire)
}

// UnmarshalJSON reverses MarshalJSON.
func (o *Object) UnmarshalJSON(data []byte) error {
	var wire objectJSON
	if err := kjson.Unmarshal(data, &wire); err != nil {
		return err
	}
	*o = Object{File: wire.File, Line: wire.Line}
	if wire.Object != nil {
		o.Unstructured = &unstructured.Unstructured{Object: wire.Object}
	}
	return nil
}

// DeepCopy returns objects that share nothing with the given ones that could be changed.
func DeepCopy(objects []Object) []Object {
	copies := slices.Clone(objects)
	for i, o := range copies {
		copies[i].Unstructured = o.DeepCopy()
	}
	return copies
}

// Source returns "file:line", or the file alone when the line is unknown.
func (o Object) Source() string { return place(o.File, o.Line) }

// DisplayName is the object's name or, for a hook that has none, its generateName.
func (o Object) DisplayName() string { return cmp.Or(o.GetName(), o.GetGenerateName()) }

// IsHook reports whether the object is marked as a Helm hook.
func (o Object) IsHook() bool {
	_, marked, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "annotations", HookAnnotation)
	return marked
}

// Annotate sets one annotation. Unlike SetAnnotations, it keeps those whose value is null.
func (o Object) Annotate(key, value string) {
	metadata, _ := o.Object["metadata"].(map[string]any) // Parse has found its name there.
	if annotations, ok := metadata["annotations"].(map[string]any); ok {
		annotations[key] = value
	} else {
		metadata["annotations"] = map[string]any{key: value}
	}
}

// CheckNamed fails for an object that has only a generateName, and so could not be found again.
func (o Object) CheckNamed() error {
	if o.GetName() == "" {
		return o.Problemf("%s has no metadata.name, and generateName is not supported outside Helm hooks", o.GetKind())
	}
	return nil
}

// Problemf returns a Problem located at the object.
func (o Object) Problemf(format string, args ...any) Problem {
	return Problem{File: o.File, Line: o.Line, Message: fmt.Sprintf(format, args...)}
}

// Problem is an error or a warning about a place in a repository. File and
// Line are zero when unknown.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

// Error returns "file:line: message", less the parts that are unknown.
func (p Problem) Error() string {
	if p.File == "" {
		return p.Message
	}
	return place(p.File, p.Line) + ": " + p.Message
}

// AsProblem returns the Problem in err, or else err located at file.
func AsProblem(file string, err error) Problem {
	if p, ok := errors.AsType[Problem](err); ok {
		return p
	}
	return Problem{File: file, Message: err.Error()}
}

func place(file string, line int) string {
	if line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}
