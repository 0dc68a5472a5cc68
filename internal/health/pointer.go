package health

import (
	"slices"
	"strconv"
	"strings"
)

var (
	escape   = strings.NewReplacer("/", "~1", "~", "~0")
	unescape = strings.NewReplacer("~1", "/", "~0", "~")
)

// Steps splits a JSON pointer into its keys.
func Steps(pointer string) []string {
	steps := strings.Split(strings.TrimPrefix(pointer, "/"), "/")
	for i, step := range steps {
		steps[i] = unescape.Replace(step)
	}
	return steps
}

// Below adds a key to a JSON pointer.
func Below(pointer, key string) string { return pointer + "/" + escape.Replace(key) }

// without removes what a JSON pointer names, if it is there.
func without(value any, path []string) any {
	key := path[0]
	switch node := value.(type) {
	case map[string]any:
		if child, ok := node[key]; ok && len(path) > 1 {
			node[key] = without(child, path[1:])
		} else {
			delete(node, key)
		}
	case []any:
		i, err := strconv.Atoi(key)
		switch {
		case err != nil || i < 0 || i >= len(node):
			return value
		case len(path) == 1:
			return slices.Delete(node, i, i+1)
		default:
			node[i] = without(node[i], path[1:])
		}
	}
	return value
}
