package cli

import (
	"os"
	"strings"
	"testing"
)

func TestTablesAlignAndHaveColourOnlyOnATerminal(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	t.Setenv("TERM", "xterm")
	const bare = "NAME    STATE   MESSAGE\n日本語  Failed  a\ufffd[2J b\ufffd\nx       Ready   -\n"
	coloured := strings.NewReplacer(
		"NAME", "\x1b[1mNAME\x1b[0m", "STATE", "\x1b[1mSTATE\x1b[0m", "MESSAGE", "\x1b[1mMESSAGE\x1b[0m", "Failed", "\x1b[31mFailed\x1b[0m", "Ready", "\x1b[32mReady\x1b[0m",
	).Replace(bare)
	for _, c := range []struct {
		out           *frame
		noColor, want string
	}{
		{&frame{screen: new(strings.Builder)}, "", bare},
		{&frame{screen: terminal}, "1", bare},
		{&frame{screen: terminal}, "", coloured},
	} {
		t.Setenv("NO_COLOR", c.noColor)
		err := printTable(c.out, [][]string{{"NAME", "STATE", "MESSAGE"}, {"日本語", "Failed", "a\x1b[2J\nb\u202e"}, {"x", "Ready", ""}})
		if err != nil || c.out.String() != c.want {
			t.Errorf("want %q, have %q (%v)", c.want, c.out.String(), err)
		}
	}
}
