package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
)

// The formats of --output. Text and table are the same, so that one PUSHBOAT_OUTPUT suits all commands.
const (
	formatText     = "text"
	formatTable    = "table"
	formatJSON     = "json"
	formatMarkdown = "markdown"
)

func isFormat(word string) bool {
	return slices.Contains([]string{formatText, formatTable, formatJSON, formatMarkdown}, word)
}

// output is the value of --output.
type output struct {
	format   string
	accepted []string
}

// flag registers --output, with the formats that this command has beyond text and JSON.
func (o *output) flag(cmd *cobra.Command, more ...string) {
	o.format, o.accepted = formatText, append([]string{formatText, formatTable, formatJSON}, more...)
	cmd.Flags().VarP(o, "output", "o", o.choices())
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(o.accepted, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

func (o *output) choices() string { return "one of " + strings.Join(o.accepted, ", ") }
func (o *output) json() bool      { return o.format == formatJSON }
func (o *output) String() string  { return o.format }
func (o *output) Type() string    { return "format" }

func (o *output) Set(value string) error {
	if !slices.Contains(o.accepted, value) {
		return errors.New("it is not " + o.choices())
	}
	o.format = value
	return nil
}

func printJSON[T any](out io.Writer, value T) error { return encodeJSON(out, value, "  ") }

// encodeJSON also escapes the control characters that JSON allows, such as those that reorder text.
func encodeJSON[T any](out io.Writer, value T, indent string) error {
	var raw, safe bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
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
