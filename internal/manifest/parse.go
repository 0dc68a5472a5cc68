package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// HasExtension reports whether a file's name marks it as YAML or JSON.
func HasExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
}

// document is a YAML or JSON document, or an item of a List.
type document struct {
	value any
	line  int
	node  *yaml.Node // nil for JSON
}

// Parse returns the objects in a YAML or JSON file, with Lists expanded.
//
// An object that is skipped gets pruned, so whatever may be a damaged object
// is an error, of type Problem. Only a file with no objects at all is skipped,
// with a warning; see Skip. JSON in Git LFS is skipped too, as it is most often data.
func Parse(file string, data []byte) (objects []Object, warnings []Problem, err error) {
	isJSONInLFS := path.Ext(file) == ".json" && lfsPointer.Match(data)
	if err := CheckAvailable(file, data); err != nil && !isJSONInLFS {
		return nil, nil, err
	}
	docs, err := readDocuments(file, data)
	if err != nil {
		return nil, nil, err
	}
	if !slices.ContainsFunc(docs, document.resemblesObject) {
		return nil, []Problem{{File: file, Message: "skipped: the file holds no Kubernetes objects"}}, nil
	}
	objects, err = appendObjects(nil, file, docs)
	return objects, nil, err
}

// ParseGenerated is Parse for text that a tool produced from file. Every
// document must be an object or empty. Lines of such text mean nothing in
// file, so objects get none, and an error quotes the line instead.
func ParseGenerated(file string, data []byte) ([]Object, error) {
	var objects []Object
	docs, err := readDocuments(file, data)
	if err == nil {
		objects, err = appendObjects(nil, file, docs)
	}
	if err != nil {
		return nil, generatedProblem(data, AsProblem(file, err))
	}
	for i := range objects {
		objects[i].Line = 0
	}
	return objects, nil
}

// generatedProblem moves a problem's line into its message, with the key on
// that line. It does not quote the value, which may be a secret.
func generatedProblem(text []byte, p Problem) Problem {
	if p.Line == 0 {
		return Problem{File: p.File, Message: "a rendered document: " + p.Message}
	}
	message := fmt.Sprintf("line %d of a rendered document: %s", p.Line, p.Message)
	if lines := bytes.Split(text, []byte("\n")); p.Line <= len(lines) {
		if key, _, ok := bytes.Cut(lines[p.Line-1], []byte(": ")); ok {
			message += fmt.Sprintf(", at %.60q", bytes.TrimSpace(key))
		}
	}
	return Problem{File: p.File, Message: message}
}

// Decode returns each document of a YAML or JSON file that is not empty, in
// the types of Value. The error is a Problem.
func Decode(file string, data []byte) ([]any, error) {
	docs, err := readDocuments(file, data)
	values := make([]any, 0, len(docs))
	for _, d := range docs {
		values = append(values, d.value)
	}
	return values, err
}

func readDocuments(file string, data []byte) ([]document, error) {
	text, err := boundedYAML(file, data)
	if err != nil {
		return nil, err
	}
	if docs, ok := readJSON(text); ok {
		return docs, nil
	}
	roots, err := parseYAML(file, text)
	if err != nil {
		return nil, err
	}
	docs := make([]document, len(roots))
	for i, root := range roots {
		if err := checkOneObject(file, root); err != nil {
			return nil, err
		}
		value, err := Value(file, root)
		if err != nil {
			return nil, err
		}
		docs[i] = document{value: value, line: root.Line, node: root}
	}
	return docs, nil
}

// readJSON reads a stream of JSON values. YAML's parser would refuse a second
// value, and some of JSON's escapes.
func readJSON(data []byte) (docs []document, ok bool) {
	if start := bytes.TrimSpace(data); len(start) == 0 || (start[0] != '{' && start[0] != '[') {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	line, counted := 1, 0
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return docs, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(raw)
		line += bytes.Count(data[counted:start], []byte("\n"))
		counted = start
		doc := document{line: line}
		if err := kjson.Unmarshal(raw, &doc.value); err != nil {
			return nil, false
		}
		docs = append(docs, doc)
	}
}

// checkOneObject catches two objects with no "---" between them, which would
// otherwise read as the second alone.
func checkOneObject(file string, root *yaml.Node) error {
	if root.Kind != yaml.MappingNode {
		return nil
	}
	lines := map[string][]int{}
	for entry := range slices.Chunk(root.Content, 2) {
		lines[entry[0].Value] = append(lines[entry[0].Value], entry[0].Line)
	}
	if len(lines["metadata"]) > 1 && len(lines["kind"]) > 1 {
		return Problem{File: file, Line: lines["kind"][1], Message: `kind and metadata appear twice in one document; is a "---" missing?`}
	}
	return nil
}

func (d document) resemblesObject() bool {
	fields, _ := d.value.(map[string]any)
	has := func(key string) bool { _, ok := fields[key]; return ok }
	return has("kind") || (has("apiVersion") && has("metadata"))
}

func appendObjects(objects []Object, file string, docs []document) ([]Object, error) {
	for _, d := range docs {
		fields, _ := d.value.(map[string]any)
		o := Object{Unstructured: &unstructured.Unstructured{Object: fields}, File: file, Line: d.line}
		if o.GetKind() == "" {
			return nil, o.Problemf("the document has no kind")
		}
		if !isList(o) {
			if err := validate(o); err != nil {
				return nil, err
			}
			objects = append(objects, o)
			continue
		}
		items, err := d.items(o)
		if err != nil {
			return nil, err
		}
		if objects, err = appendObjects(objects, file, items); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// isList tells a ConfigMapList from a custom kind such as AllowList, which
// has a name.
func isList(o Object) bool {
	_, hasItems := o.Object["items"]
	return o.GetKind() == "List" || (hasItems && strings.HasSuffix(o.GetKind(), "List") && o.GetName() == "")
}

func (d document) items(list Object) ([]document, error) {
	field, present := list.Object["items"]
	values, ok := field.([]any)
	if !present || (!ok && field != nil) {
		return nil, list.Problemf("%s needs a list under items", list.GetKind())
	}
	var nodes []*yaml.Node
	if d.node != nil {
		pairs, err := Pairs(list.File, Resolve(d.node))
		if err != nil {
			return nil, err
		}
		for _, p := range pairs {
			if p.Key.Value == "items" {
				nodes = p.Value.Content
			}
		}
	}
	items := make([]document, len(values))
	for i, value := range values {
		items[i] = document{value: value, line: d.line}
		if len(nodes) == len(values) {
			items[i].node, items[i].line = nodes[i], nodes[i].Line
		}
		// The API server leaves the type out of a typed list's items.
		if fields, ok := value.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["kind"] = strings.TrimSuffix(list.GetKind(), "List")
			fields["apiVersion"] = list.GetAPIVersion()
		}
	}
	return items, nil
}

// validate checks the fields that are read through Unstructured's getters,
// which take a value of the wrong type for an absent one.
func validate(o Object) error {
	if o.GetAPIVersion() == "" {
		return o.Problemf("%s has no apiVersion", o.GetKind())
	}
	if gv, err := schema.ParseGroupVersion(o.GetAPIVersion()); err != nil || gv.Version == "" {
		return o.Problemf("%s has the malformed apiVersion %q", o.GetKind(), o.GetAPIVersion())
	}
	metadata, _ := o.Object["metadata"].(map[string]any)
	for _, key := range []string{"name", "namespace"} {
		if !isText(metadata[key]) {
			return o.Problemf("%s: metadata.%s must be text; quote it", o.GetKind(), key)
		}
	}
	if o.DisplayName() == "" {
		return o.Problemf("%s has no metadata.name", o.GetKind())
	}
	for _, key := range []string{"labels", "annotations"} {
		entries, ok := metadata[key].(map[string]any)
		if !ok && metadata[key] != nil {
			return o.Problemf("%s %s: metadata.%s must be a map", o.GetKind(), o.DisplayName(), key)
		}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			if !isText(entries[name]) {
				return o.Problemf("%s %s: the value of %q in metadata.%s must be text; quote it", o.GetKind(), o.DisplayName(), name, key)
			}
		}
	}
	if !o.IsHook() {
		return o.CheckNamed()
	}
	return nil
}

func isText(value any) bool {
	_, ok := value.(string)
	return ok || value == nil
}
