package source

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/pushboat/pushboat/internal/memory"
)

// Limits on a download, which bound the memory that it takes.
const (
	maxObjectBytes = 256 << 20
	maxObjects     = 2_000_000
)

const (
	// streamFrom is the size from which a file goes to the cache without being held in memory.
	streamFrom = 1 << 20
	// indexBytes is about what the unpacker and the builder keep in memory of each object.
	indexBytes = 300
	// objectCopies is how often an object may be in memory at once: as it came, deflated, and parsed if it is a tree.
	objectCopies = 3
)

// unpacker resolves a pack's deltas as it streams in, holding one object and
// its base in memory at a time.
type unpacker struct {
	into     *builder
	meter    *memory.Meter
	atOffset map[int64]plumbing.Hash
	// Deltas that came before their bases, which the format allows.
	waiting      map[deltaBase][]delta
	waitingBytes int
}

// deltaBase names an object by its id or by its offset in the pack.
type deltaBase struct {
	id     plumbing.Hash
	offset int64
}

type delta struct {
	offset int64
	data   []byte
}

func unpack(ctx context.Context, pack io.Reader, into *builder) error {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return fmt.Errorf("read the pack: %w", err)
	}
	if count > maxObjects {
		return &limitError{"the number of files and folders", fmt.Sprint(maxObjects)}
	}
	meter := memory.NewMeter(ctx, "pack")
	u := unpacker{into: into, meter: meter, atOffset: map[int64]plumbing.Hash{}, waiting: map[deltaBase][]delta{}}
	var content boundedBuffer
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return fmt.Errorf("read the pack: %w", err)
		}
		if header.Length > maxObjectBytes {
			return tooLarge("a file in the commit", maxObjectBytes)
		}
		if err := meter.Add(indexBytes); err != nil {
			return err
		}
		if header.Type == plumbing.BlobObject && header.Length >= streamFrom {
			if err := u.stream(ctx, header, scanner); err != nil {
				return err
			}
			continue
		}
		if err := meter.Briefly(objectCopies * header.Length); err != nil {
			return err
		}
		content.data, content.limit = slices.Grow(content.data[:0], int(header.Length)), header.Length
		if _, _, err := scanner.NextObject(&content); err != nil {
			return fmt.Errorf("read the pack: %w", err)
		}
		if err := u.accept(ctx, header, content.data); err != nil {
			return err
		}
	}
	if _, err := scanner.Checksum(); err != nil {
		return fmt.Errorf("read the pack: %w", err)
	}
	// Reading to the end frees the connection for the next request.
	_, _ = io.CopyN(io.Discard, pack, 1<<10)
	return nil
}

func (u *unpacker) stream(ctx context.Context, header *packfile.ObjectHeader, scanner *packfile.Scanner) error {
	id, err := u.into.addLargeBlob(header.Length, func(w io.Writer) error {
		size, _, err := scanner.NextObject(w)
		if err == nil && size != header.Length {
			err = errors.New("an object is not as long as its header says")
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("read the pack: %w", err)
	}
	return u.arrived(ctx, id, header.Offset)
}

func (u *unpacker) accept(ctx context.Context, header *packfile.ObjectHeader, data []byte) error {
	if !header.Type.IsDelta() {
		id, err := u.into.add(header.Type, data)
		if err != nil {
			return err
		}
		return u.arrived(ctx, id, header.Offset)
	}
	base := deltaBase{id: header.Reference}
	if header.Type == plumbing.OFSDeltaObject {
		base = deltaBase{offset: header.OffsetReference}
		if id, ok := u.atOffset[base.offset]; ok {
			base = deltaBase{id: id}
		}
	}
	if _, ok := u.into.find(base.id); !ok {
		u.waitingBytes += len(data)
		if u.waitingBytes > maxObjectBytes {
			return tooLarge("the pack's unresolved data", maxObjectBytes)
		}
		if err := u.meter.Add(int64(len(data))); err != nil {
			return err
		}
		u.waiting[base] = append(u.waiting[base], delta{header.Offset, bytes.Clone(data)})
		return nil
	}
	id, err := u.patch(base.id, data)
	if err != nil {
		return err
	}
	return u.arrived(ctx, id, header.Offset)
}

// arrived records an object, and resolves the deltas that waited for it.
func (u *unpacker) arrived(ctx context.Context, id plumbing.Hash, offset int64) error {
	u.atOffset[offset] = id
	for queue := []int64{offset}; len(queue) > 0; queue = queue[1:] {
		if err := ctx.Err(); err != nil {
			return err
		}
		baseID := u.atOffset[queue[0]]
		for _, base := range []deltaBase{{id: baseID}, {offset: queue[0]}} {
			for _, d := range u.waiting[base] {
				id, err := u.patch(baseID, d.data)
				if err != nil {
					return err
				}
				u.atOffset[d.offset] = id
				u.waitingBytes -= len(d.data)
				queue = append(queue, d.offset)
			}
			delete(u.waiting, base)
		}
	}
	return nil
}

func (u *unpacker) patch(baseID plumbing.Hash, delta []byte) (plumbing.Hash, error) {
	// A delta opens with the sizes of its base and of its result.
	_, n := binary.Uvarint(delta)
	size, _ := binary.Uvarint(delta[max(n, 0):])
	if size > maxObjectBytes {
		return plumbing.ZeroHash, tooLarge("a file in the commit", maxObjectBytes)
	}
	stored, _ := u.into.find(baseID)
	if err := u.meter.Briefly(int64(stored.size) + int64(size) + int64(max(stored.stored, uint32(len(delta))))); err != nil {
		return plumbing.ZeroHash, err
	}
	kind, base, err := u.into.read(baseID)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	data, err := packfile.PatchDelta(base, delta)
	if err != nil {
		return plumbing.ZeroHash, fmt.Errorf("read the pack: %w", err)
	}
	return u.into.add(kind, data)
}

type boundedBuffer struct {
	data  []byte
	limit int64
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if int64(len(b.data)+len(p)) > b.limit {
		return 0, errors.New("an object is longer than its header says")
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
