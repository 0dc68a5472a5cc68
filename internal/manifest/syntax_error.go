package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
)

var (
	errorText = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	// quotedValue finds where the library's errors quote the file, as they do for a password that starts with * or !!.
	quotedValue = regexp.MustCompile("(?s)(anchor) '.*'|( !!\\w+) `.*`")
)

// splitError takes apart an error of the YAML library, which has its line only as
// text. The line is 0 if the library gives none. Values are left out of the
// message, because any file may hold a Secret.
func splitError(err error) (line int, message string) {
	m := errorText.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(m[1])
	return line, quotedValue.ReplaceAllString(m[2], "$1$2")
}

// syntaxProblem is the parser's error as a Problem. For a fault of indentation,
// the parser gives a line at the start of the enclosing block.
func syntaxProblem(file string, text []byte, err error) Problem {
	line, message := splitError(err)
	return Problem{File: file, Line: line, Message: "invalid YAML: " + message + pastingHint(text, line)}
}

// pastingHint names what editors and web pages leave on or next to a line,
// where the parser's message does not.
func pastingHint(text []byte, near int) (hint string) {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		switch {
		case number > near+1:
			return hint
		case number < near-1:
		case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
			hint = "; indent with spaces, not tabs"
		case bytes.HasPrefix(line, []byte("```")):
			hint = "; remove the Markdown fence"
		case bytes.Contains(line, []byte("\u00A0")):
			hint = fmt.Sprintf("; line %d has a no-break space", number)
		}
	}
	return hint
}
