package differential

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// An object is a Kubernetes object, or a map within one, as JSON decodes it.
type object = map[string]any

// parse reads one of the test's own YAML literals.
func parse(text string) any {
	var wrapper object
	if err := utilyaml.Unmarshal([]byte("value:\n "+strings.ReplaceAll(text, "\n", "\n ")), &wrapper); err != nil {
		panic(fmt.Sprintf("%v in: %s", err, text))
	}
	return wrapper["value"]
}

func show(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func clone[T any](value T) T {
	copied, _ := runtime.DeepCopyJSONValue(value).(T)
	return copied
}

func asMap(value any) object {
	m, _ := value.(object)
	return m
}

func asList(value any) []any {
	l, _ := value.([]any)
	return l
}

// get follows a path such as "spec.containers.0.env". It returns nil if nothing is there.
func get(value any, path string) any {
	for name := range strings.SplitSeq(path, ".") {
		if i, err := strconv.Atoi(name); err == nil && i < len(asList(value)) {
			value = asList(value)[i]
		} else {
			value = asMap(value)[name]
		}
	}
	return value
}

// parentOf returns the map that holds a path's last name, and that name. The map is nil if it is missing.
func parentOf(o object, path string) (parent object, name string) {
	dot := strings.LastIndex(path, ".")
	if dot < 0 {
		return o, path
	}
	return asMap(get(o, path[:dot])), path[dot+1:]
}

// set adds the maps that are missing on the way. It does nothing if a list's item is missing.
func set(o object, path string, value any) {
	parent, name := parentOf(o, path)
	if _, err := strconv.Atoi(name); err == nil {
		return
	}
	if parent == nil {
		set(o, strings.TrimSuffix(path, "."+name), object{name: value})
		return
	}
	parent[name] = value
}

func unset(o object, path string) {
	parent, name := parentOf(o, path)
	delete(parent, name)
}

// keyOf returns what tells a list's item from the others.
func keyOf(item any) string {
	fields := asMap(item)
	if port := cmp.Or(fields["containerPort"], fields["port"]); port != nil {
		return fmt.Sprint(port, "/", cmp.Or(fields["protocol"], "TCP"))
	}
	if key := cmp.Or(fields["mountPath"], fields["ip"], fields["name"]); key != nil {
		return fmt.Sprint(key)
	}
	return show(item)
}

func keysOf(items []any) []string {
	keys := make([]string, len(items))
	for i, item := range items {
		keys[i] = keyOf(item)
	}
	return keys
}

// itemOf returns the first item of a list that has the key, or nil.
func itemOf(list any, key string) any {
	if i := slices.Index(keysOf(asList(list)), key); i >= 0 {
		return asList(list)[i]
	}
	return nil
}

func hasRepeats(keys []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(keys)))) < len(keys)
}
