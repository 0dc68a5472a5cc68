package manifest

import (
	"bytes"
	"regexp"

	"golang.org/x/text/encoding/unicode"
)

var (
	documentEnd      = regexp.MustCompile(`(?m)^\.\.\.([ \t]|$)`)
	versionDirective = regexp.MustCompile(`(?m)^%YAML[ \t].*$`)
)

// Text returns data as UTF-8 with Unix line ends and no byte order marks.
// Every line keeps its number, and data itself is not changed.
func Text(data []byte) []byte {
	if len(data) >= 2 {
		switch {
		case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
			data = fromUTF16(data, unicode.LittleEndian)
		case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
			data = fromUTF16(data, unicode.BigEndian)
		}
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	// Files that were joined together have marks in the middle.
	for _, old := range []string{"\r\n", "\r", "\n\uFEFF"} {
		if bytes.Contains(data, []byte(old)) {
			data = bytes.ReplaceAll(data, []byte(old), []byte("\n"))
		}
	}
	return data
}

func fromUTF16(data []byte, order unicode.Endianness) []byte {
	text, err := unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data)
	if err != nil {
		return data // The parser will say what is wrong with it.
	}
	return text
}

// CleanYAML is Text, with "---" as the only document marker. Go's parsers
// refuse "%YAML 1.2", and refuse or drop a document that follows "...".
func CleanYAML(data []byte) []byte {
	data = Text(data)
	if bytes.Contains(data, []byte("\n...")) || bytes.HasPrefix(data, []byte("...")) {
		data = documentEnd.ReplaceAll(data, []byte("---$1"))
	}
	if bytes.Contains(data, []byte("%YAML")) {
		data = versionDirective.ReplaceAll(data, nil)
	}
	return data
}
