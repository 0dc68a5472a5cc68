package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// terminalSize reports whether out is a terminal that takes escape sequences. Its height is zero if it does not say.
func terminalSize(out io.Writer) (height int, ok bool) {
	if f, buffered := out.(*frame); buffered {
		out = f.screen
	}
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return 0, false
	}
	_, height, _ = term.GetSize(int(file.Fd()))
	return height, true
}

// colours says whether text is to be coloured.
type colours bool

func coloursFor(out io.Writer) colours {
	_, ok := terminalSize(out)
	return colours(ok && os.Getenv("NO_COLOR") == "")
}

func (c colours) with(code, text string) string {
	if !c || code == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

func (c colours) bold(text string) string { return c.with("1", text) }

// state colours a word for a state, an outcome, a step or a phase.
func (c colours) state(word string) string {
	switch strings.ToLower(word) {
	case "ready", "succeeded", "done", "queued", "alive":
		return c.with("32", word)
	case "failed", "unreachable", "refused", "halted", "rolled back", "reverted", "silent":
		return c.with("31", word)
	case "drifted", "waiting", "paused", "held", "pending", "progressing", "awaiting approval", "updating", "soaking":
		return c.with("33", word)
	}
	return word
}

// frame collects what is then drawn on a screen in one write.
type frame struct {
	bytes.Buffer
	screen io.Writer
}

// Long lines are cut while wrapping is off, so that the number of rows is known.
const (
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
	toTop           = "\x1b[H"
	clearLine       = "\x1b[2K"
	clearBelow      = "\x1b[J"
)

// draw replaces what the terminal shows.
func (f *frame) draw(height int) {
	lines := strings.Split(strings.TrimSuffix(f.String(), "\n"), "\n")
	if room := height - 2; room > 0 && len(lines) > room+1 {
		lines = append(lines[:room], fmt.Sprintf("and %d more lines", len(lines)-room))
	}
	fmt.Fprint(f.screen, toTop+wrapOff+clearLine+strings.Join(lines, "\n"+clearLine)+"\n"+clearBelow+wrapOn)
}
