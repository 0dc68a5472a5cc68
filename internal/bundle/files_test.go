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

func TestContentOpensOnlyUnderItsOwnHash(t *testing.T) {
	whole, other := Files{"a": []byte("1"), "b": []byte("2")}, Files{}.Hash()
	for _, data := range [][]byte{whole.Encode(), Files{"a": []byte("1"), "b": {}}.EncodeInPlaceOf(whole.Hash())} {
		if got, intact := DecodeContent(data, whole.Hash()); !intact || len(got) != 2 {
			t.Errorf("got %v", got)
		}
		_, underOther := DecodeContent(data, other)
		if _, cutShort := DecodeContent(data[:len(data)-1], whole.Hash()); underOther || cutShort {
			t.Errorf("it opens under another hash: %t, and cut short: %t", underOther, cutShort)
		}
	}
}
