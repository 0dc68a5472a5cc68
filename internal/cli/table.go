package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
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

// tinted are the headings of the columns that hold a state.
var tinted = []string{"STATE", "OUTCOME", "RESULT", "PHASE", "STEP"}

// printTable aligns rows, of which the first is the header.
func printTable(out io.Writer, rows [][]string) error {
	var widths []int
	for _, row := range rows {
		for i := range row {
			if row[i] = cmp.Or(plain(row[i]), "-"); i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], columns(row[i]))
		}
	}
	var text strings.Builder
	ink := inkFor(out)
	for n, row := range rows {
		for i, cell := range row {
			switch {
			case n == 0:
				text.WriteString(ink.bold(cell))
			case i < len(rows[0]) && slices.Contains(tinted, rows[0][i]):
				text.WriteString(ink.state(cell))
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

func printJSON[T any](out io.Writer, value T) error { return encodeJSON(out, value, "  ") }

// encodeJSON also escapes the control characters that JSON allows, such as those that reorder text.
func encodeJSON[T any](out io.Writer, value T, indent string) error {
	var raw, safe bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range raw.String() {
		if r == '\n' || unicode.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(out)
	return err
}

// output is the value of --output.
type output string

func (o *output) flag(cmd *cobra.Command) {
	*o = "table"
	cmd.Flags().VarP(o, "output", "o", "table or json")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"table", "json"}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

func (o *output) json() bool     { return *o == "json" }
func (o *output) String() string { return string(*o) }
func (o *output) Type() string   { return "format" }

// Set takes text for table, as other commands call it, so that one PUSHBOAT_OUTPUT suits all.
func (o *output) Set(value string) error {
	if value != "table" && value != "text" && value != "json" {
		return errors.New("it is not table or json")
	}
	*o = output(value)
	return nil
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
	switch d = max(d, 0); {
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
