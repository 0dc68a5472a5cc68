package redact

import (
	"regexp"
	"strings"
)

// MayStandFor reports whether masked could be what masking makes of text. It is for a caller who does not have the secrets.
func MayStandFor(masked, text string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(masked), regexp.QuoteMeta(Mask), ".+")
	matched, _ := regexp.MatchString("(?s)^"+pattern+"$", text) // a text that is no UTF-8 stands for nothing
	return matched
}
