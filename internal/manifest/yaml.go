package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

// Limits on the YAML in one file.
const (
	MaxDepth = 500
	// MaxAliasNodes and MaxAliasBytes bound what aliases add to a file.
	MaxAliasNodes = 1_000_000
	MaxAliasBytes = 32 << 20
	// MaxSeparators bounds the lines, commas and list items, and so the memory
	// that parsing takes.
	MaxSeparators = 3_000_000
)

// Documents returns the root of each YAML document that is not empty. The
// trees are within the limits above, so a caller may follow aliases freely.
// The error is a Problem.
func Documents(file string, data []byte) ([]*yaml.Node, error) {
	data = CleanYAML(data)
	if err := checkSeparators(file, data); err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var (
		roots []*yaml.Node
		added expansion
	)
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, discreetIfSecret(file, data, syntaxProblem(file, data, err))
		}
		if len(doc.Content) == 0 || doc.Content[0].ShortTag() == "!!null" {
			continue
		}
		root := doc.Content[0]
		if err := added.check(root, 0, false); err != nil {
			return nil, Problem{File: file, Line: root.Line, Message: err.Error()}
		}
		roots = append(roots, root)
	}
}

func checkSeparators(file string, data []byte) error {
	count := 0
	for _, separator := range []string{"\n", ",", "[", "{", "- ", "? "} {
		count += bytes.Count(data, []byte(separator))
	}
	if count > MaxSeparators {
		return Problem{File: file, Message: fmt.Sprintf("the file has more than the limit of %d lines and list items", MaxSeparators)}
	}
	return nil
}

// expansion counts what aliases add.
type expansion struct{ nodes, bytes int }

func (e *expansion) check(n *yaml.Node, depth int, aliased bool) error {
	if aliased {
		e.nodes++
		e.bytes += len(n.Value)
	}
	switch {
	case depth > MaxDepth:
		return fmt.Errorf("YAML is nested deeper than the limit of %d levels", MaxDepth)
	case e.nodes > MaxAliasNodes || e.bytes > MaxAliasBytes:
		return fmt.Errorf("YAML aliases expand past the limit of %d values or %d MiB", MaxAliasNodes, MaxAliasBytes>>20)
	case n.Kind == yaml.AliasNode:
		return e.check(n.Alias, depth+1, true)
	}
	for _, child := range n.Content {
		if err := e.check(child, depth+1, aliased); err != nil {
			return err
		}
	}
	return nil
}

var (
	errorText     = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	badCharacter  = regexp.MustCompile(`[\x00-\x08\x0B\x0C\x0E-\x1F\x7F-\x{84}\x{86}-\x{9F}` + string(utf8.RuneError) + `]`)
)

// syntaxProblem works out the line to show. The parser's own is often not it:
// it counts from 0 for grammar errors, and names the start of the enclosing
// block, where version 2 of the library names the offending token.
func syntaxProblem(file string, data []byte, err error) Problem {
	line, message := splitError(err)
	lineAt := func(offset int) int { return 1 + bytes.Count(data[:max(offset, 0)], []byte("\n")) }
	switch {
	case message == "did not find expected key", message == "did not find expected '-' indicator":
		line = tokenLine(data) + 1
	case strings.Contains(message, "tab character"), strings.Contains(message, "escape"):
		line = tokenLine(data)
	case strings.HasPrefix(message, "did not find expected ','"),
		message == "did not find expected node content",
		message == "did not find expected <document start>":
		line++
	case unknownAnchor.MatchString(message):
		line = lineAt(bytes.Index(data, []byte("*"+unknownAnchor.FindStringSubmatch(message)[1])))
	case line == 0:
		if at := badCharacter.FindIndex(data); at != nil {
			line = lineAt(at[0])
		}
	}
	line = min(max(line, 1), lineAt(len(data)-1))
	return Problem{File: file, Line: line, Message: "invalid YAML: " + message + pastingHint(data, line)}
}

// pastingHint names what editors and web pages leave on or just above a line,
// where the parser's message does not.
func pastingHint(data []byte, line int) (hint string) {
	number := 0
	for text := range bytes.Lines(data) {
		switch number++; {
		case number > line:
			return hint
		case number < line-1:
		case bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte("\t")):
			hint = "; indent with spaces, not tabs"
		case bytes.HasPrefix(text, []byte("```")):
			hint = "; remove the Markdown fence"
		case bytes.Contains(text, []byte("\u00A0")):
			hint = fmt.Sprintf("; line %d has a no-break space", number)
		}
	}
	return hint
}

func splitError(err error) (line int, message string) {
	m := errorText.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(m[1])
	return line, m[2]
}

// ignored lets a document be parsed without being decoded.
type ignored struct{}

func (*ignored) UnmarshalYAML(func(any) error) error { return nil }

func tokenLine(data []byte) int {
	decoder := yamlv2.NewDecoder(bytes.NewReader(data))
	for {
		if err := decoder.Decode(&ignored{}); err != nil {
			line, _ := splitError(err)
			return line
		}
	}
}
