package redact

import (
	"regexp"
	"strings"
)

// Strictly masks values of any length, in a text that is known to be about them.
// One that is too short for a Redactor is masked where it stands as a word.
func Strictly(text string, values []string) string {
	var r Redactor
	r.Set(values)
	text = r.Text(text)
	for _, v := range values {
		v = strings.ToValidUTF8(strings.TrimSpace(v), "")
		if v != "" && len(v) < minLength {
			word := regexp.MustCompile(`(^|[^\pL\pN])` + regexp.QuoteMeta(v) + `($|[^\pL\pN])`)
			// Twice, as two matches cannot share the character between them.
			for range 2 {
				text = word.ReplaceAllString(text, "${1}"+Mask+"${2}")
			}
		}
	}
	return text
}
