package bundle

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
)

// Limits on one bundle, with whatever it uses from outside its folder.
const (
	MaxFileSize   = 32 << 20
	MaxBundleSize = 128 << 20
	MaxFiles      = 20_000
)

const (
	encodingVersion = 1
	// partialVersion is followed by a hash, and then by encoded files that stand for those with that hash.
	partialVersion = 2
	// maxEncodedSize leaves room for names beside MaxBundleSize of content.
	maxEncodedSize = 2 * MaxBundleSize
)

// Files maps slash-separated paths from the repository's root to contents.
type Files map[string][]byte

// Under returns the files beneath dir, by their paths from dir. The contents
// are shared with f.
func (f Files) Under(dir string) Files {
	out := Files{}
	for name, data := range f {
		if rel, ok := relative(dir, name); ok {
			out[rel] = data
		}
	}
	return out
}

// Size is about how many bytes of memory the files take.
func (f Files) Size() (size int64) {
	for name, data := range f {
		size += int64(100 + len(name) + len(data))
	}
	return size
}

// Dirs returns the folders that hold the files, up to the root.
func (f Files) Dirs() map[string]bool {
	dirs := map[string]bool{}
	for name := range f {
		for dir := path.Dir(name); !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	return dirs
}

// Hash returns the hex SHA-256 of the names and contents. It does not depend
// on how Encode compresses them.
func (f Files) Hash() string {
	h := sha256.New()
	f.write(h)
	return hex.EncodeToString(h.Sum(nil))
}

// compressors are reused, as making one takes far longer than compressing a small bundle.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Encode returns a version byte and the compressed files. Equal files give
// equal bytes.
func (f Files) Encode() []byte {
	buf := bytes.NewBuffer([]byte{encodingVersion})
	zw := compressors.Get().(*gzip.Writer)
	defer compressors.Put(zw)
	zw.Reset(buf)
	f.write(zw)
	_ = zw.Close()
	return buf.Bytes()
}

// EncodeInPlaceOf is Encode for files that deploy just as those with the given hash do, and are stored under it.
func (f Files) EncodeInPlaceOf(hash string) []byte {
	return slices.Concat([]byte{partialVersion}, []byte(hash), f.Encode())
}

// DecodeContent reverses Encode or EncodeInPlaceOf, and reports whether the data is intact and belongs under hash.
func DecodeContent(data []byte, hash string) (_ Files, intact bool) {
	data, isPartial := bytes.CutPrefix(data, append([]byte{partialVersion}, hash...))
	files, err := DecodeFiles(data) // It verifies gzip's checksum.
	if err != nil || !isPartial && files.Hash() != hash {
		return nil, false
	}
	return files, true
}

// write sends each name and content, after its length, to a writer in memory,
// which cannot fail.
func (f Files) write(w io.Writer) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		for _, field := range [][]byte{[]byte(name), f[name]} {
			_, _ = w.Write(binary.AppendUvarint(nil, uint64(len(field))))
			_, _ = w.Write(field)
		}
	}
}

// DecodedSize is how many bytes of memory DecodeFiles takes for data that is not damaged. gzip ends with that number.
func DecodedSize(data []byte) int64 {
	if len(data) < 4 {
		return 0
	}
	return min(int64(binary.LittleEndian.Uint32(data[len(data)-4:])), maxEncodedSize)
}

// DecodeFiles reverses Encode. Damaged data is an error, never fewer files.
func DecodeFiles(data []byte) (Files, error) {
	if len(data) == 0 || data[0] != encodingVersion {
		return nil, fmt.Errorf("bundle files are not in format version %d", encodingVersion)
	}
	zr, err := gzip.NewReader(bytes.NewReader(data[1:]))
	if err != nil {
		return nil, fmt.Errorf("bundle files are damaged: %w", err)
	}
	plain := bytes.NewBuffer(make([]byte, 0, DecodedSize(data)+bytes.MinRead))
	if _, err := plain.ReadFrom(io.LimitReader(zr, maxEncodedSize+1)); err != nil {
		return nil, fmt.Errorf("bundle files are damaged: %w", err)
	}
	rest := plain.Bytes()
	if len(rest) > maxEncodedSize {
		return nil, fmt.Errorf("bundle files expand past the limit of %d MiB", maxEncodedSize>>20)
	}
	files := Files{}
	for len(rest) > 0 {
		var fields [2][]byte
		for i := range fields {
			size, n := binary.Uvarint(rest)
			if n <= 0 || size > uint64(len(rest[n:])) {
				return nil, errors.New("bundle files are damaged: an entry is cut short")
			}
			rest = rest[n:]
			fields[i] = rest[:size:size]
			rest = rest[size:]
		}
		files[string(fields[0])] = fields[1]
	}
	return files, nil
}

// relative returns name's path from dir, if it lies beneath dir.
func relative(dir, name string) (string, bool) {
	if dir == "." || dir == "" {
		return name, true
	}
	return strings.CutPrefix(name, dir+"/")
}

// within reports whether name is dir or lies beneath it.
func within(dir, name string) bool {
	_, ok := relative(dir, name)
	return ok || name == dir
}
