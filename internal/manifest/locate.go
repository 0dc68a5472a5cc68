package manifest

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// LineOf follows a path such as "targets[0].helm" from a node of Documents, and
// compares keys with sameKey. Where the path leads nowhere, found is false and
// line is that of the last step that could be taken, or 0.
func LineOf(node *yaml.Node, path string, sameKey func(a, b string) bool) (line int, found bool) {
	for _, step := range strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		if node == nil {
			break
		}
		parent := Resolve(node)
		node = nil
		switch parent.Kind {
		case yaml.SequenceNode:
			if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(parent.Content) {
				node, line = parent.Content[i], parent.Content[i].Line
			}
		case yaml.MappingNode:
			pairs, _ := Pairs("", parent) // a bad merge leaves no key to find
			for _, pair := range pairs {
				if sameKey(pair.Key.Value, step) {
					node, line = pair.Value, pair.Key.Line
				}
			}
		}
	}
	return line, node != nil
}
