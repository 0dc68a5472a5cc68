package source

import (
	"bufio"
	"bytes"
	"compress/flate"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/pushboat/pushboat/internal/lru"
)

// Below this size, deflating an object costs more time than the space is worth.
const deflateFrom = 2 << 10

// A builder writes a new snapshot from downloaded objects and those of a
// previous snapshot. Nothing of it is visible before publish succeeds.
type builder struct {
	cache    *diskCache
	trees    *lru.Cache[plumbing.Hash, *tree]
	previous *snapshot // may be nil

	file      *os.File
	out       *bufio.Writer
	written   int64
	trimmedAt int64
	records   map[plumbing.Hash]record
	deflater  *flate.Writer
	deflated  bytes.Buffer
}

func newBuilder(cache *diskCache, trees *lru.Cache[plumbing.Hash, *tree], previous *snapshot) (*builder, error) {
	deflater, _ := flate.NewWriter(nil, flate.BestSpeed) // It fails only for an unknown level.
	file, err := cache.createTemp()
	if err != nil {
		return nil, fmt.Errorf("write to the git cache: %w", err)
	}
	return &builder{
		cache: cache, trees: trees, previous: previous,
		file: file, out: bufio.NewWriterSize(file, 256<<10),
		records: map[plumbing.Hash]record{}, deflater: deflater,
	}, nil
}

// close removes the file unless it was published.
func (b *builder) close() {
	_ = b.file.Close()
	_ = os.Remove(b.file.Name())
}

func (b *builder) add(kind plumbing.ObjectType, data []byte) (plumbing.Hash, error) {
	r := record{id: plumbing.ComputeHash(kind, data), kind: kind, size: uint32(len(data))}
	if _, ok := b.records[r.id]; ok {
		return r.id, nil
	}
	if len(data) >= deflateFrom && kind != plumbing.TreeObject { // A tree is mostly hashes.
		b.deflated.Reset()
		b.deflater.Reset(&b.deflated)
		_, err := b.deflater.Write(data)
		if errors.Join(err, b.deflater.Close()) == nil && b.deflated.Len() < len(data) {
			data = b.deflated.Bytes()
		}
	}
	return r.id, b.store(r, data)
}

// addLargeBlob is add for a file whose content send writes, and that is never held whole.
func (b *builder) addLargeBlob(size int64, send func(io.Writer) error) (plumbing.Hash, error) {
	start, hasher := b.written, plumbing.NewHasher(plumbing.BlobObject, size)
	b.deflater.Reset(builderWriter{b})
	err := send(io.MultiWriter(hasher, b.deflater))
	if err == nil {
		err = b.deflater.Close()
	}
	if err == nil && b.written-start == size {
		err = b.write([]byte{0}) // Equal lengths would mean that it is not deflated.
	}
	id := hasher.Sum()
	b.records[id] = record{id: id, kind: plumbing.BlobObject, file: b.file, offset: start, stored: uint32(b.written - start), size: uint32(size)}
	return id, err
}

// builderWriter appends to a builder's file.
type builderWriter struct{ to *builder }

func (w builderWriter) Write(data []byte) (int, error) { return len(data), w.to.write(data) }

func (b *builder) store(r record, stored []byte) error {
	r.file, r.offset, r.stored = b.file, b.written, uint32(len(stored))
	b.records[r.id] = r
	return b.write(stored)
}

func (b *builder) write(data []byte) error {
	b.written += int64(len(data))
	if b.written > b.cache.maxBytes {
		return tooLarge("its size in the git cache", b.cache.maxBytes)
	}
	if _, err := b.out.Write(data); err != nil {
		return fmt.Errorf("write to the git cache: %w", err)
	}
	// Make room while the file grows, rather than only at the end.
	if b.written-b.trimmedAt > b.cache.maxBytes/16 {
		b.trimmedAt = b.written
		b.cache.trim()
	}
	return nil
}

func (b *builder) flush() error {
	if err := b.out.Flush(); err != nil {
		return fmt.Errorf("write to the git cache: %w", err)
	}
	return nil
}

func (b *builder) find(id plumbing.Hash) (record, bool) {
	if r, ok := b.records[id]; ok || b.previous == nil {
		return r, ok
	}
	return b.previous.find(id)
}

func (b *builder) read(id plumbing.Hash) (plumbing.ObjectType, []byte, error) {
	r, ok := b.records[id]
	if !ok && b.previous != nil {
		return b.previous.read(id)
	}
	if !ok {
		return plumbing.InvalidObject, nil, fmt.Errorf("%w: %s", errIncomplete, id)
	}
	if r.offset+int64(r.stored) > b.written-int64(b.out.Buffered()) {
		if err := b.flush(); err != nil {
			return plumbing.InvalidObject, nil, err
		}
	}
	data, err := r.read()
	return r.kind, data, err
}

// publish checks that the commit is whole, and puts it in the cache.
func (b *builder) publish(ctx context.Context, id snapshotID, ref string) error {
	name := cacheFile{id: id, ref: refTag(ref)}
	needed, err := b.overBase(ctx, id.commit)
	if len(needed) > 0 {
		name.base = b.previous.baseCommit
	} else if err == nil {
		needed, err = b.reachable(ctx, id.commit, nil)
	}
	if err != nil {
		return err
	}
	for i, r := range needed {
		if r.file == b.file {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		stored, err := r.readStored()
		if err != nil && b.previous != nil {
			return b.previous.fail(damaged(err))
		}
		if err != nil {
			return damaged(err)
		}
		if err := b.store(r, stored); err != nil {
			return err
		}
		needed[i] = b.records[r.id]
	}
	if err := b.writeIndex(needed); err != nil {
		return err
	}
	return b.cache.publish(b.file, name)
}

// publishAlone is publish for a builder that holds many commits: it copies out one.
func (b *builder) publishAlone(ctx context.Context, id snapshotID, ref string) error {
	if err := b.flush(); err != nil {
		return err
	}
	alone, err := newBuilder(b.cache, b.trees, nil)
	if err != nil {
		return err
	}
	defer alone.close()
	alone.records = b.records
	return alone.publish(ctx, id, ref)
}

// overBase returns the objects that the previous snapshot's base lacks, if they
// are few enough for a layer of their own. Otherwise it returns none.
func (b *builder) overBase(ctx context.Context, commit plumbing.Hash) ([]record, error) {
	if b.previous == nil {
		return nil, nil
	}
	base := b.previous.layers[len(b.previous.layers)-1]
	own, err := b.reachable(ctx, commit, base)
	size := b.written + trailerBytes
	for _, r := range own {
		size += recordBytes
		if r.file != b.file {
			size += int64(r.stored)
		}
	}
	small := size <= base.size/4
	withinLimits := size+base.size <= b.cache.maxBytes && len(own)+len(base.index)/recordBytes <= maxObjects
	if !small || !withinLimits {
		return nil, err
	}
	return own, err
}

// reachable lists the commit and the objects of its tree, each once. It leaves out
// those of base, which may be nil: a base holds all that lies under its trees.
func (b *builder) reachable(ctx context.Context, commitID plumbing.Hash, base *layer) ([]record, error) {
	found := make([]record, 0, len(b.records))
	seen := make(map[plumbing.Hash]plumbing.ObjectType, len(b.records))
	need := func(id plumbing.Hash, kind plumbing.ObjectType) error {
		if seen[id] == kind {
			return nil
		}
		r, ok := b.find(id)
		switch {
		case !ok:
			return fmt.Errorf("%w: %s %s", errIncomplete, kind, id)
		case r.kind != kind:
			return fmt.Errorf("%s is a %s, not a %s", id, r.kind, kind)
		case base != nil && r.file == base.file:
			return nil
		case len(found) == maxObjects:
			return &limitError{"the number of files and folders", fmt.Sprint(maxObjects)}
		}
		seen[id] = kind
		found = append(found, r)
		return nil
	}
	if err := need(commitID, plumbing.CommitObject); err != nil {
		return nil, err
	}
	commit, err := readCommit(b, commitID)
	if err != nil {
		return nil, err
	}
	if commit.TreeHash == emptyTree { // Servers need not send it.
		if _, err := b.add(plumbing.TreeObject, nil); err != nil {
			return nil, err
		}
	}
	if err := need(commit.TreeHash, plumbing.TreeObject); err != nil {
		return nil, err
	}
	for i := 0; i < len(found); i++ { //nolint:intrange // The list grows as it is walked.
		if found[i].kind != plumbing.TreeObject {
			continue
		}
		t, err := readTree(b, b.trees, found[i].id)
		if err != nil {
			return nil, err
		}
		for _, entry := range t.entries {
			switch entry.Mode {
			case filemode.Submodule: // Its commit is in another repository.
			case filemode.Dir:
				err = need(entry.Hash, plumbing.TreeObject)
			default:
				err = need(entry.Hash, plumbing.BlobObject)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return found, ctx.Err()
}

func (b *builder) writeIndex(records []record) error {
	slices.SortFunc(records, func(x, y record) int { return bytes.Compare(x.id[:], y.id[:]) })
	index := make([]byte, 0, len(records)*recordBytes+trailerBytes)
	for _, r := range records {
		index = r.appendTo(index)
	}
	sum := crc32.ChecksumIEEE(index)
	index = binary.BigEndian.AppendUint32(index, uint32(len(records)))
	if err := b.write(binary.BigEndian.AppendUint32(index, sum)); err != nil {
		return err
	}
	return b.flush()
}
