package manifest

import (
	"bytes"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// FollowMark converts text that starts with a byte order mark to UTF-8 without one. Other bytes
// stay as they are. It is for files that another program reads, and judges.
func FollowMark(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it writes U+FFFD for what it cannot read, and never fails
	return text
}

// DecodeText turns a file's bytes into UTF-8 text. A file is UTF-8, unless a byte
// order mark says that it is UTF-16. Anything else is a Problem, and is never
// guessed at: a misread manifest would deploy wrong values, or prune its objects.
func DecodeText(file string, data []byte) ([]byte, error) {
	text := FollowMark(data)
	switch {
	case bytes.IndexByte(text, 0) >= 0:
		return nil, Problem{File: file, Message: "the file has NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8"}
	case !utf8.Valid(text):
		return nil, Problem{File: file, Line: firstInvalidLine(text), Message: "the file is not valid UTF-8; save it as UTF-8"}
	case !utf8.Valid(data) && bytes.Contains(text, []byte("\uFFFD")):
		return nil, Problem{File: file, Message: "the file is not valid UTF-16; save it as UTF-8"}
	}
	return text, nil
}

func firstInvalidLine(text []byte) int {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) {
			break
		}
	}
	return number
}

// Text is DecodeText with Unix line ends. Every line keeps its number.
func Text(file string, data []byte) ([]byte, error) {
	text, err := DecodeText(file, data)
	if err != nil {
		return nil, err
	}
	// Files that were joined together have a byte order mark at the start of a later line.
	for _, lineEnd := range []string{"\r\n", "\r", "\n\uFEFF"} {
		if bytes.Contains(text, []byte(lineEnd)) {
			text = bytes.ReplaceAll(text, []byte(lineEnd), []byte("\n"))
		}
	}
	return text, nil
}

var (
	documentEnd      = regexp.MustCompile(`(?m)^\.\.\.([ \t]|$)`)
	versionDirective = regexp.MustCompile(`(?m)^%YAML[ \t].*$`)
)

// CleanYAML is Text, with "---" as the only document marker. Go's parsers
// refuse "%YAML 1.2", and refuse or drop a document that follows "...".
func CleanYAML(file string, data []byte) ([]byte, error) {
	text, err := Text(file, data)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(text, []byte("\n...")) || bytes.HasPrefix(text, []byte("...")) {
		text = documentEnd.ReplaceAll(text, []byte("---$1"))
	}
	if bytes.Contains(text, []byte("%YAML")) {
		text = versionDirective.ReplaceAll(text, nil)
	}
	return text, nil
}
