package redact

import "testing"

func TestMaskedTextStandsOnlyForOneThatDiffersWhereItIsMasked(t *testing.T) {
	const masked = "cannot use " + Mask + " (1.5)"
	for text, want := range map[string]bool{
		"cannot use hunter22 (1.5)": true, masked: true,
		"cannot use hunter22 (1x5)": false, "cannot use hunter22 (1.5), nor hunter23": false, "cannot use  (1.5)": false,
	} {
		if MayStandFor(masked, text) != want {
			t.Errorf("%q: want %t", text, want)
		}
	}
}
