package chartrepo

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/memory"
)

func TestALargeIndexIsParsedInPartsUnlessAnAliasJoinsThem(t *testing.T) {
	const charts, versions = 20, 1000
	var text strings.Builder
	text.WriteString("apiVersion: v1\nentries:\n  first:\n  - version: &v 1.0.0\n")
	for i := range charts {
		fmt.Fprintf(&text, "  c%d:\n%s", i, strings.Repeat("  - annotations:\n      a: b\n    version: 1.0.0\n    urls:\n    - c.tgz\n", versions))
	}
	for last, needsWhole := range map[string]bool{"1.0.0": false, "*v": true} {
		data := []byte(text.String() + "  last:\n  - version: " + last + "\ngenerated: today\n")
		parsed, err := parseIndex(t.Context(), data)
		if err != nil || parsed.size() != charts*versions+2 || parsed.Entries["last"][0].Version != "1.0.0" {
			t.Fatalf("%s: got %v", last, err)
		}
		small := memory.NewPool(memory.Limits{Size: 32 << 20}).NewClaim()
		if _, err := parseIndex(memory.WithClaim(t.Context(), small), data); errors.As(err, new(*memory.LimitError)) != needsWhole {
			t.Errorf("%s: with little memory, got %v", last, err)
		}
	}
}
