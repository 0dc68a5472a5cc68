package diff

import (
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
)

const (
	contextLines = 3
	// maxPairs bounds the matcher's work, which grows with the product of both sides' lengths.
	maxPairs = 4 << 20
)

// unified compares two YAML documents. A hunk is headed by its place in the
// document, which unlike a line number is the same on most clusters.
func unified(before, after []string) string {
	same := 0
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	tail := 0
	for same+tail < min(len(before), len(after)) && before[len(before)-1-tail] == after[len(after)-1-tail] {
		tail++
	}
	start, cut := max(same-contextLines, 0), max(tail-contextLines, 0)
	a, b := before[start:len(before)-cut], after[start:len(after)-cut]
	hunks := [][]difflib.OpCode{{{Tag: 'r', I2: len(a), J2: len(b)}}}
	if len(a)*len(b) <= maxPairs {
		hunks = difflib.NewMatcher(a, b).GetGroupedOpCodes(contextLines)
	}
	var out strings.Builder
	write := func(sign string, lines []string) {
		for _, line := range lines {
			out.WriteString(sign + line + "\n")
		}
	}
	for i, hunk := range hunks {
		if place := placeOf(after, start+hunk[0].J1); place != "" || i > 0 {
			out.WriteString(strings.TrimSpace("@@ "+place) + " @@\n")
		}
		for _, op := range hunk {
			if op.Tag == 'e' {
				write(" ", a[op.I1:op.I2])
				continue
			}
			write("-", a[op.I1:op.I2])
			write("+", b[op.J1:op.J2])
		}
	}
	return out.String()
}

// placeOf joins the keys under which a line stands.
func placeOf(lines []string, at int) string {
	if at >= len(lines) {
		return ""
	}
	depth := func(line string) int { return len(line) - len(strings.TrimLeft(line, " -")) }
	var keys []string
	within := depth(lines[at])
	for _, line := range slices.Backward(lines[:at]) {
		if d := depth(line); d < within && d < len(line) {
			key, _, _ := strings.Cut(line[d:], ":")
			keys = append(keys, key)
			within = d
		}
	}
	slices.Reverse(keys)
	return strings.Join(keys, ".")
}
