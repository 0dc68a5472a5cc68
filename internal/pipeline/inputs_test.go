package pipeline

import (
	"slices"
	"testing"
)

func TestEveryDocumentOfValuesFromIsRedacted(t *testing.T) {
	t.Parallel()
	c := &converging{deploying: &deploying{}}
	c.noteValuesIn([]byte("a: first\n---\npassword: hunter22\n...\npin: 12345678\n"))
	for _, want := range []string{"first", "hunter22", "12345678"} {
		if !slices.Contains(c.secrets, want) {
			t.Errorf("%q is not among %q", want, c.secrets)
		}
	}
}
