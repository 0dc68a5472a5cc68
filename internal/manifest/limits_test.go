package manifest

import (
	"fmt"
	"strings"
	"testing"
)

// largeCRDs returns 100 CRDs of over 100 kB each, shaped like generated ones.
func largeCRDs() []byte {
	var text strings.Builder
	for i := range 100 {
		fmt.Fprintf(&text, "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: k%d.example.com\n"+
			"spec:\n  versions:\n  - name: v1\n    schema:\n      openAPIV3Schema:\n        properties:\n", i)
		for j := range 700 {
			fmt.Fprintf(&text, "          field%d:\n            description: How many there are, at most.\n"+
				"            maximum: 100\n            nullable: true\n            type: integer\n", j)
		}
	}
	return []byte(text.String())
}

func TestTenMegabytesOfCRDsAreWellWithinTheLimits(t *testing.T) {
	data := largeCRDs()
	objects, _, err := Parse("crds.yaml", data)
	if err != nil || len(objects) != 100 || len(data) < 10<<20 {
		t.Fatalf("got %d objects from %d bytes: %v", len(objects), len(data), err)
	}
	var tally Tally
	for range 10 {
		for _, o := range objects {
			if err := tally.Add(o.Object); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestAFileOfTinyValuesIsRefusedUnparsed(t *testing.T) {
	for _, text := range []string{"[" + strings.Repeat("1,", MaxSeparators) + "1]", strings.Repeat("-\n", MaxSeparators+1)} {
		if _, _, err := Parse("a.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), "limit of 3000000") {
			t.Errorf("got %v", err)
		}
	}
}

func BenchmarkParseTenMegabytesOfCRDs(b *testing.B) {
	data := largeCRDs()
	for b.Loop() {
		if _, _, err := Parse("crds.yaml", data); err != nil {
			b.Fatal(err)
		}
	}
}
