package manifest

import (
	"bytes"
	"math"
)

// About how many bytes of memory the parts of a parsed file take.
const (
	nodeBytes  = 200 // a node of the parser's tree, and the value that is made from it
	valueBytes = 24
	entryBytes = 24 // a map's entry, besides its key and value
	mapBytes   = 250
	// textCopies is how often the parser holds a file's text at once.
	textCopies = 4
)

// Size is about how many bytes of memory a tree of JSON values takes.
func Size(tree any) int64 {
	size := int64(valueBytes)
	switch tree := tree.(type) {
	case string:
		size += int64(len(tree))
	case []any:
		for _, value := range tree {
			size += Size(value)
		}
	case map[string]any:
		size += mapBytes
		for key, value := range tree {
			size += entryBytes + int64(len(key)) + Size(value)
		}
	}
	return size
}

// ParseCost is about the most memory that it takes to decode a YAML or JSON file. It does not
// parse the file, and so counts whatever may start a value or an alias, even within a text.
func ParseCost(data []byte) int64 {
	cost, anchors, aliases := PlainParseCost(data), countNames(data, '&'), countNames(data, '*')
	if anchors == 0 {
		return cost
	}
	// Each anchor multiplies the file by at most one more than the number of its aliases.
	growth := math.Pow(1+float64(aliases)/float64(anchors), float64(anchors)) - 1
	return cost + int64(min(float64(cost)*growth, MaxAliasNodes*nodeBytes))
}

// PlainParseCost is ParseCost for a reader that follows no aliases.
func PlainParseCost(data []byte) int64 {
	nodes := 0
	for _, c := range []byte("\n\r,[{-?:") {
		nodes += bytes.Count(data, []byte{c})
	}
	return int64(nodes)*nodeBytes + textCopies*int64(len(data))
}

// countNames counts the places where a mark may be followed by the name of an anchor, in UTF-8 or UTF-16.
func countNames(data []byte, mark byte) (count int) {
	for {
		_, rest, found := bytes.Cut(data, []byte{mark})
		if !found {
			return count
		}
		if len(rest) > 0 && (rest[0] == 0 || isAnchorByte(rest[0])) {
			count++
		}
		data = rest
	}
}

func isAnchorByte(c byte) bool {
	return c == '_' || c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
