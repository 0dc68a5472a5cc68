package bundle

import (
	"bytes"
	"maps"
	"testing"
)

func TestFilesSurviveEncodingAndDamageIsNoticed(t *testing.T) {
	want := Files{"a/b.yaml": []byte("a: 1"), "empty": nil, "binary": {0, 255}}
	data := want.Encode()
	if got, err := DecodeFiles(data); err != nil || !maps.EqualFunc(got, want, bytes.Equal) || !bytes.Equal(got.Encode(), data) {
		t.Errorf("got %q, %v", got, err)
	}
	for n := range data {
		if got, err := DecodeFiles(data[:n]); err == nil {
			t.Errorf("the first %d bytes decoded as %q", n, got)
		}
	}
}

func TestHashTellsNamesFromContents(t *testing.T) {
	if (Files{"ab": []byte("c")}).Hash() == (Files{"a": []byte("bc")}).Hash() {
		t.Error("different files have one hash")
	}
}
