package source

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1" //nolint:gosec // The pack format's checksum.
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// Stock git sends bases first, so this pack is written out here.
func TestDeltaMayComeBeforeItsBase(t *testing.T) {
	versions := []string{"third", "second", "first"}
	pack := bytes.NewBufferString("PACK\x00\x00\x00\x02\x00\x00\x00\x03")
	for i, version := range versions {
		kind, data, baseID := plumbing.BlobObject, []byte(version), []byte(nil)
		if i+1 < len(versions) {
			id := plumbing.ComputeHash(plumbing.BlobObject, []byte(versions[i+1]))
			kind, data, baseID = plumbing.REFDeltaObject, packfile.DiffDelta([]byte(versions[i+1]), data), id[:]
		}
		pack.WriteByte(byte(kind)<<4 | byte(len(data)))
		pack.Write(baseID)
		deflater := zlib.NewWriter(pack)
		_, err := deflater.Write(data)
		check(t, err)
		check(t, deflater.Close())
	}
	sum := sha1.Sum(pack.Bytes()) //nolint:gosec // As above.
	pack.Write(sum[:])

	g := newGit(t, GitOptions{})
	b, err := newBuilder(g.cache, g.trees, nil)
	check(t, err)
	defer b.close()
	check(t, unpack(t.Context(), pack, b))
	for _, version := range versions {
		if _, data, err := b.read(plumbing.ComputeHash(plumbing.BlobObject, []byte(version))); string(data) != version {
			t.Errorf("read %q, %v; want %q", data, err, version)
		}
	}
}
