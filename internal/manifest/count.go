package manifest

import (
	"bytes"
	"slices"

	"go.yaml.in/yaml/v3"
)

// leastValues counts the keys and list items of a YAML or JSON text without parsing it, which is some
// hundred times faster. It counts none within a string or a comment, and follows no alias.
func leastValues(text []byte) int {
	if slices.ContainsFunc([]string{"\u0085", "\u2028", "\u2029"}, func(lineEnd string) bool { return bytes.Contains(text, []byte(lineEnd)) }) {
		return 0
	}
	c := counter{text: text, parent: -1, node: -1}
	for c.at < len(text) {
		c.blockToken()
	}
	return c.count
}

// aliasedValues counts the keys and list items of a text that is quick to parse and that aliases may make large. For any other it returns 0.
func aliasedValues(file string, text []byte) (count int) {
	const small, large = 8 << 20, 32 << 20
	if PlainParseCost(text) > small || ParseCost(text) < large {
		return 0
	}
	docs, _ := parseYAML(file, text) // It gives none if aliases pass the limit for one file.
	for _, doc := range docs {
		count += entriesOf(doc)
	}
	return count
}

func entriesOf(n *yaml.Node) (count int) {
	n = Resolve(n)
	count = len(n.Content)
	if n.Kind == yaml.MappingNode {
		count /= 2
	}
	for _, child := range n.Content {
		count += entriesOf(child)
	}
	return count
}

// counter reads a text from left to right.
type counter struct {
	text      []byte
	at, count int
	lineStart int
	// parent is the column of the last key or dash. Lines that are indented further continue its string.
	parent int
	// node is the column at which the node in hand began, or -1.
	node int
}

// peek returns a line end past the end of the text.
func (c *counter) peek(ahead int) byte {
	if c.at+ahead >= len(c.text) {
		return '\n'
	}
	return c.text[c.at+ahead]
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' || c == '\n' }

func (c *counter) atIndicator(mark byte) bool { return c.peek(0) == mark && isBlank(c.peek(1)) }

func (c *counter) atComment() bool { return isBlank(c.peek(0)) && c.peek(1) == '#' }

func (c *counter) atDocumentStart() bool {
	return c.at == c.lineStart && bytes.HasPrefix(c.text[c.at:], []byte("---")) && isBlank(c.peek(3))
}

func (c *counter) skipUntil(found func() bool) {
	for c.at < len(c.text) && !found() {
		c.at++
	}
}

func (c *counter) skipLine() { c.skipUntil(func() bool { return c.peek(0) == '\n' }) }

func (c *counter) blockToken() {
	first, column := c.peek(0), c.at-c.lineStart
	if c.node < 0 && !isBlank(first) {
		c.node = column
	}
	switch {
	case first == '\n':
		c.at++
		c.lineStart, c.node = c.at, -1
	case isBlank(first):
		c.at++
	case first == '#':
		c.skipLine()
	case c.atDocumentStart():
		c.at += len("---")
		c.parent, c.node = -1, -1
	case c.atIndicator('-'), c.atIndicator(':'), c.atIndicator('?'):
		if first != '?' {
			c.count++
		}
		c.at++
		c.parent, c.node = c.node, -1
	case first == '[' || first == '{':
		c.flow()
	case first == '|' || first == '>':
		c.skipContinuation()
	case !c.skipQuoteOrProperty():
		c.skipUntil(func() bool { return c.peek(0) == '\n' || c.atIndicator(':') || c.atComment() })
		if !c.atIndicator(':') {
			c.skipContinuation()
		}
	}
}

// skipContinuation passes over the rest of the line, and the lines that belong to its string.
func (c *counter) skipContinuation() {
	for c.skipLine(); c.at < len(c.text); c.skipLine() {
		c.at++
		c.lineStart, c.node = c.at, -1
		if c.atDocumentStart() {
			return
		}
		c.skipUntil(func() bool { return c.peek(0) != ' ' && c.peek(0) != '\t' })
		if c.peek(0) != '\n' && c.at-c.lineStart <= c.parent {
			return
		}
	}
}

// skipQuoteOrProperty passes over a quoted string, a tag, an anchor or an alias, and reports whether there was one.
func (c *counter) skipQuoteOrProperty() bool {
	switch first := c.peek(0); first {
	case '"', '\'':
		for c.at++; c.at < len(c.text) && c.peek(0) != first; c.at++ {
			if first == '"' && c.peek(0) == '\\' {
				c.at++
			}
		}
		c.at++
	case '!':
		c.skipUntil(func() bool { return isBlank(c.peek(0)) })
	case '&', '*':
		c.at++
		c.skipUntil(func() bool { return !isAnchorByte(c.peek(0)) })
	default:
		return false
	}
	return true
}

func isFlowMark(c byte) bool {
	return c == ',' || c == '[' || c == ']' || c == '{' || c == '}' || c == '?'
}

// flow counts the commas of a collection in brackets or braces.
func (c *counter) flow() {
	for depth := 0; c.at < len(c.text); {
		first := c.peek(0)
		switch {
		case first == '#':
			c.skipLine()
			continue
		case c.skipQuoteOrProperty():
			continue
		case !isFlowMark(first) && !isBlank(first) && first != ':':
			c.skipUntil(func() bool { return isFlowMark(c.peek(0)) || c.atIndicator(':') || c.atComment() })
			continue
		}
		c.at++
		switch first {
		case ',':
			c.count++
		case '[', '{':
			depth++
		case ']', '}':
			if depth--; depth == 0 {
				return
			}
		}
	}
}
