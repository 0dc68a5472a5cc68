package model

import (
	"fmt"
	"strings"
	"unicode"
)

// Printable makes other people's text safe for a terminal, and one line long.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Plural writes a number with its noun, as in "1 cluster" and "2 clusters".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
