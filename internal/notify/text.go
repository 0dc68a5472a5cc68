package notify

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/pushboat/pushboat/internal/model"
)

// maxText bounds a text for which its reader states no limit.
const maxText = 1000

// clip makes one line of at most limit characters. Those of four bytes count
// twice, as they do for servers written in Java.
func clip(text string, limit int) string {
	text = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
	}), " ")
	length, fits := 0, 0
	for i, r := range text {
		if length < limit {
			fits = i
		}
		length += utf16.RuneLen(r)
		if length > limit {
			return text[:fits] + "…"
		}
	}
	return text
}

// shortName cuts a name to the limit, and keeps it distinct from others.
func shortName(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	return name[:limit-9] + "-" + model.Hash(name)[:8]
}

// whole returns nothing for a value that is too long, and of no use in part.
func whole(value string, limit int) string {
	if len(value) > limit {
		return ""
	}
	return value
}

func escapePath(parts ...string) string {
	escaped := make([]string, len(parts))
	for i, part := range parts {
		escaped[i] = url.PathEscape(part)
	}
	return strings.Join(escaped, "/")
}

func encode[T any](body T) []byte {
	data, err := json.Marshal(body)
	if err != nil {
		panic(fmt.Sprintf("a body is plain data: %v", err))
	}
	return data
}
