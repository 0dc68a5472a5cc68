package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/width"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/pushboat/pushboat/internal/model"
)

// plain makes other people's text safe for a terminal, and one line long.
func plain(text string) string { return model.Printable(text) }

// columns is how many cells of a terminal plain text takes.
func columns(text string) int {
	n := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

// stateColumns are the headings of the columns that hold a state.
var stateColumns = []string{"STATE", "OUTCOME", "RESULT", "PHASE", "STEP"}

// printTable aligns rows, of which the first is the header.
func printTable(out io.Writer, rows [][]string) error {
	var widths []int
	for _, row := range rows {
		for i := range row {
			row[i] = cmp.Or(plain(row[i]), "-")
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], columns(row[i]))
		}
	}
	var text strings.Builder
	colours := coloursFor(out)
	for n, row := range rows {
		for i, cell := range row {
			switch {
			case n == 0:
				text.WriteString(colours.bold(cell))
			case i < len(rows[0]) && slices.Contains(stateColumns, rows[0][i]):
				text.WriteString(colours.state(cell))
			default:
				text.WriteString(cell)
			}
			if i < len(row)-1 {
				text.WriteString(strings.Repeat(" ", widths[i]-columns(cell)+2))
			}
		}
		text.WriteByte('\n')
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func ago(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(time.Since(t), 0)) + " ago"
}

// due says how far away a time is that may have come.
func due(t time.Time) string {
	if time.Until(t) < time.Second {
		return "now"
	}
	return "in " + duration.HumanDuration(time.Until(t))
}

// span rounds a duration to what a reader cares about.
func span(d time.Duration) string {
	d = max(d, 0)
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return duration.HumanDuration(d)
}

func printMore(out io.Writer, n int) {
	if n > 0 {
		fmt.Fprintf(out, "and %d more\n", n)
	}
}

// shorten keeps one long cell from pushing the later columns off the screen.
func shorten(text string, length int) string {
	if runes := []rune(text); len(runes) > length {
		return string(runes[:length-1]) + "…"
	}
	return text
}
