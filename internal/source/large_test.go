package source

import (
	"bytes"
	"io"
	"testing"
)

func TestALargeFileIsReadBackAsItWasStreamed(t *testing.T) {
	g := newGit(t, GitOptions{})
	b, err := newBuilder(g.cache, g.trees, nil)
	check(t, err)
	defer b.close()
	for _, want := range [][]byte{make([]byte, 3*streamFrom), []byte(noise(streamFrom))} {
		id, err := b.addLargeBlob(int64(len(want)), func(w io.Writer) error {
			_, err := w.Write(want)
			return err
		})
		check(t, err)
		if _, got, err := b.read(id); err != nil || !bytes.Equal(got, want) {
			t.Errorf("got %d bytes and %v", len(got), err)
		}
	}
}
