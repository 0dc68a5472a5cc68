package source

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"sort"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
)

// A layer file holds, in order:
//
//	objects  each deflated, or as it is if that is no longer
//	index    sorted by id: id (20 bytes), type (1), offset (8), stored length (4), size (4)
//	trailer  number of objects (4), CRC-32 of the index (4)
const (
	idBytes      = 20
	recordBytes  = idBytes + 1 + 8 + 4 + 4
	trailerBytes = 8
)

// A record says where in a file an object lies.
type record struct {
	id     plumbing.Hash
	kind   plumbing.ObjectType
	file   *os.File
	offset int64
	stored uint32
	size   uint32
}

func (r record) appendTo(index []byte) []byte {
	index = append(append(index, r.id[:]...), byte(r.kind))
	index = binary.BigEndian.AppendUint64(index, uint64(r.offset))
	index = binary.BigEndian.AppendUint32(index, r.stored)
	return binary.BigEndian.AppendUint32(index, r.size)
}

func (r record) readStored() ([]byte, error) {
	data := make([]byte, r.stored)
	_, err := r.file.ReadAt(data, r.offset)
	return data, err
}

// read returns the object's content only if it matches the object's id.
func (r record) read() ([]byte, error) {
	data, err := r.readStored()
	if err == nil && r.stored != r.size {
		inflater := flate.NewReader(bytes.NewReader(data))
		data = make([]byte, r.size)
		_, err = io.ReadFull(inflater, data)
	}
	if err == nil && plumbing.ComputeHash(r.kind, data) != r.id {
		err = errors.New("the content does not match the id")
	}
	if err != nil {
		return nil, damaged(fmt.Errorf("object %s: %w", r.id, err))
	}
	return data, nil
}

type layer struct {
	file  *os.File
	size  int64
	index []byte
}

func (l *layer) loadIndex() error {
	info, err := l.file.Stat()
	if err != nil {
		return err
	}
	l.size = info.Size()
	var trailer [trailerBytes]byte
	if _, err := l.file.ReadAt(trailer[:], l.size-trailerBytes); err != nil {
		return err
	}
	count := int64(binary.BigEndian.Uint32(trailer[:]))
	start := l.size - trailerBytes - count*recordBytes
	if count == 0 || count > maxObjects || start < 0 {
		return errors.New("the index is missing")
	}
	l.index = make([]byte, count*recordBytes)
	if _, err := l.file.ReadAt(l.index, start); err != nil {
		return err
	}
	if crc32.ChecksumIEEE(l.index) != binary.BigEndian.Uint32(trailer[4:]) {
		return errors.New("the index does not match its checksum")
	}
	return nil
}

func (l *layer) find(id plumbing.Hash) (record, bool) {
	i, ok := sort.Find(len(l.index)/recordBytes, func(i int) int {
		return bytes.Compare(id[:], l.index[i*recordBytes:][:idBytes])
	})
	if !ok {
		return record{}, false
	}
	fields := l.index[i*recordBytes+idBytes:]
	return record{
		id:     id,
		kind:   plumbing.ObjectType(fields[0]),
		file:   l.file,
		offset: int64(binary.BigEndian.Uint64(fields[1:])),
		stored: binary.BigEndian.Uint32(fields[9:]),
		size:   binary.BigEndian.Uint32(fields[13:]),
	}, true
}

// snapshotID names a commit as one set of credentials fetched it.
type snapshotID struct {
	repo   string
	commit plumbing.Hash
}

// A snapshot holds a commit and every object in its tree: in one layer, or in
// a small layer over the only layer of an earlier commit. Its files stay open,
// so it outlives their eviction by another process.
type snapshot struct {
	id         snapshotID
	layers     []*layer      // its own, then its base
	baseCommit plumbing.Hash // whose the last layer is
	closed     atomic.Bool
	failure    atomic.Pointer[error]
}

func (s *snapshot) find(id plumbing.Hash) (record, bool) {
	for _, l := range s.layers {
		if r, ok := l.find(id); ok {
			return r, true
		}
	}
	return record{}, false
}

// record is find for an object that the commit is known to hold.
func (s *snapshot) record(id plumbing.Hash) (record, error) {
	r, ok := s.find(id)
	if !ok {
		return r, s.fail(damaged(fmt.Errorf("object %s is missing", id)))
	}
	return r, nil
}

func (s *snapshot) read(id plumbing.Hash) (plumbing.ObjectType, []byte, error) {
	if s.closed.Load() {
		return plumbing.InvalidObject, nil, fs.ErrClosed
	}
	r, err := s.record(id)
	if err != nil {
		return plumbing.InvalidObject, nil, err
	}
	data, err := r.read()
	if err != nil {
		return plumbing.InvalidObject, nil, s.fail(err)
	}
	return r.kind, data, nil
}

// fail remembers damage, in case the reader that met it does not pass it on.
func (s *snapshot) fail(err error) error {
	s.failure.CompareAndSwap(nil, &err)
	return err
}

func (s *snapshot) damage() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *snapshot) close() {
	s.closed.Store(true)
	for _, l := range s.layers {
		_ = l.file.Close()
	}
}
