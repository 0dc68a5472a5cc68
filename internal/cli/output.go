package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
)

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
