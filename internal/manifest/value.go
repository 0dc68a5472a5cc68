package manifest

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Pair is one entry of a YAML mapping.
type Pair struct{ Key, Value *yaml.Node }

// Resolve returns the node that an alias stands for, and any other as it is.
func Resolve(n *yaml.Node) *yaml.Node {
	for n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return n
}

// Pairs returns a mapping's entries with merges ("<<") spelt out. Of two with
// one key the later counts, as it does for kubectl and Helm.
func Pairs(file string, mapping *yaml.Node) ([]Pair, error) {
	pairs := make([]Pair, 0, len(mapping.Content)/2)
	for entry := range slices.Chunk(mapping.Content, 2) {
		key, value := Resolve(entry[0]), Resolve(entry[1])
		if key.ShortTag() != "!!merge" {
			pairs = append(pairs, Pair{key, value})
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for _, source := range slices.Backward(sources) {
			source = Resolve(source)
			if source.Kind != yaml.MappingNode {
				return nil, Problem{File: file, Line: key.Line, Message: "<< needs a map or a list of maps"}
			}
			merged, err := Pairs(file, source)
			if err != nil {
				return nil, err
			}
			pairs = append(pairs, merged...)
		}
	}
	return pairs, nil
}

// Value converts a node from Documents to JSON's types as Kubernetes does:
// by YAML 1.1, where an unquoted yes is true, and with whole numbers as int64.
func Value(file string, n *yaml.Node) (any, error) {
	n = Resolve(n)
	switch n.Kind {
	case yaml.MappingNode:
		return mapValue(file, n)
	case yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			var err error
			if list[i], err = Value(file, item); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return scalarValue(file, n)
	}
}

func mapValue(file string, n *yaml.Node) (any, error) {
	pairs, err := Pairs(file, n)
	if err != nil {
		return nil, err
	}
	out := make(map[string]any, len(pairs))
	for _, p := range pairs {
		key, err := Value(file, p.Key)
		if err != nil {
			return nil, err
		}
		var name string
		switch key := key.(type) {
		case string:
			name = key
		case bool, int64:
			name = fmt.Sprint(key)
		case float64:
			name = strconv.FormatFloat(key, 'g', -1, 32)
		default:
			return nil, Problem{File: file, Line: p.Key.Line, Message: "a key must be text; is this an unquoted {{ template }}?"}
		}
		if out[name], err = Value(file, p.Value); err != nil {
			return nil, err
		}
	}
	return out, nil
}

var yaml11Booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func scalarValue(file string, n *yaml.Node) (any, error) {
	tag := n.ShortTag()
	if b, ok := yaml11Booleans[n.Value]; ok && (n.Style == 0 || tag == "!!bool") {
		return b, nil
	}
	if tag == "!!str" || tag == "!!timestamp" {
		return n.Value, nil
	}
	if tag == "!!int" { // The usual spelling needs no decoder, which is slow.
		if number, err := strconv.ParseInt(n.Value, 10, 64); err == nil && strconv.FormatInt(number, 10) == n.Value {
			return number, nil
		}
	}
	var value any
	if err := n.Decode(&value); err != nil {
		_, message := splitError(err)
		return nil, Problem{File: file, Line: n.Line, Message: message}
	}
	switch v := value.(type) {
	case int:
		return int64(v), nil
	case uint64:
		return float64(v), nil
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil, Problem{File: file, Line: n.Line, Message: n.Value + " is not a number that JSON can hold; quote it"}
		}
		if v == math.Trunc(v) && math.Abs(v) < 1<<63 {
			return int64(v), nil
		}
	}
	return value, nil
}
