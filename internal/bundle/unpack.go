package bundle

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/memory"
)

// Budget counts what charts expand to, through all levels of subcharts, up to MaxFiles files.
type Budget struct {
	// MaxSize and MaxFileSize are in bytes. Zero stands for a bundle's limit.
	MaxSize, MaxFileSize int64
	// Meter, if set, counts the files that are unpacked.
	Meter *memory.Meter

	size, files int64
	streamed    int64 // of tar archives, with headers and padding
}

func (b *Budget) maxSize() int64 { return cmp.Or(b.MaxSize, MaxBundleSize) }

func (b *Budget) tooLarge() error {
	return fmt.Errorf("the chart expands past the limit of %d MiB", b.maxSize()>>20)
}

// Spend counts one file.
func (b *Budget) Spend(size int64) error {
	b.files++
	if b.files > MaxFiles {
		return fmt.Errorf("the chart has more than the limit of %d files", MaxFiles)
	}
	if size < 0 || size > b.maxSize()-b.size {
		return b.tooLarge()
	}
	b.size += size
	return nil
}

// ErrNotArchive means that data is in no format that Unpack reads.
var ErrNotArchive = errors.New("it is not a tgz, tar, tar.bz2 or zip archive")

// Unpack returns an archive's files, by their paths in it. It knows the format
// by the content, since URLs often lack an extension.
func (b *Budget) Unpack(data []byte) (Files, error) {
	u := unpacker{budget: b, files: Files{}}
	if err := u.unpack(data); err != nil {
		return nil, err
	}
	return u.files, nil
}

type unpacker struct {
	budget *Budget
	files  Files
}

const (
	zipStart   = "PK"
	bzip2Start = "BZh"
	gzipStart  = "\x1f\x8b"
)

// IsArchive reports whether data starts like an archive that Unpack reads.
func IsArchive(data []byte) bool {
	starts := func(text string) bool { return bytes.HasPrefix(data, []byte(text)) }
	isTar := bytes.HasPrefix(data[min(len(data), 257):], []byte("ustar"))
	return isTar || slices.ContainsFunc([]string{zipStart, bzip2Start, gzipStart}, starts)
}

func (u *unpacker) unpack(data []byte) error {
	var stream io.Reader = bytes.NewReader(data)
	switch {
	case !IsArchive(data):
		return ErrNotArchive
	case bytes.HasPrefix(data, []byte(zipStart)):
		return u.zip(data)
	case bytes.HasPrefix(data, []byte(bzip2Start)):
		stream = bzip2.NewReader(stream)
	case bytes.HasPrefix(data, []byte(gzipStart)):
		plain, err := gzip.NewReader(stream)
		if err != nil {
			return damaged(err)
		}
		stream = plain
	}
	// The stream has a limit too, for an archive that hides its bulk in headers and padding.
	room := u.budget.maxSize() + MaxFiles*4096 - u.budget.streamed
	limited := &io.LimitedReader{R: stream, N: room}
	err := u.tar(limited)
	u.budget.streamed += room - limited.N
	if limited.N == 0 {
		return u.budget.tooLarge()
	}
	return err
}

func damaged(err error) error { return fmt.Errorf("the archive is damaged: %w", err) }

func (u *unpacker) tar(stream io.Reader) error {
	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return verifyChecksum(stream)
		}
		if err != nil {
			return damaged(err)
		}
		mode := fs.ModeIrregular
		switch header.Typeflag {
		case tar.TypeXGlobalHeader:
			continue
		case tar.TypeReg:
			mode = 0
		case tar.TypeDir:
			mode = fs.ModeDir
		}
		if err := u.add(header.Name, mode, header.Size, archive); err != nil {
			return err
		}
	}
}

// verifyChecksum reads the rest of a stream, since the compressor's checksum comes last.
func verifyChecksum(stream io.Reader) error {
	_, err := io.Copy(io.Discard, stream)
	// Bytes after the checksum, such as a newline, read as a bad or short header, and do no harm.
	if err == nil || errors.Is(err, gzip.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return damaged(err)
}

func (u *unpacker) zip(data []byte) error {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return damaged(err)
	}
	for _, file := range archive.File {
		content, err := file.Open()
		if err != nil {
			return damaged(err)
		}
		err = u.add(file.Name, file.Mode(), file.FileInfo().Size(), content)
		if err = errors.Join(err, content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) add(written string, mode fs.FileMode, size int64, content io.Reader) error {
	// Archives made on Windows may have backslashes.
	name := strings.ReplaceAll(written, `\`, "/")
	limit := cmp.Or(u.budget.MaxFileSize, MaxFileSize)
	hasDriveLetter := strings.Index(name, ":/") == 1
	switch {
	case path.IsAbs(name) || hasDriveLetter || slices.Contains(strings.Split(name, "/"), ".."):
		return fmt.Errorf("the archive's entry %.200q leaves the chart", written)
	case !mode.IsRegular() && !mode.IsDir():
		return fmt.Errorf("the archive's entry %.200q is a link or a special file, which is refused", written)
	case size < 0 || size > limit:
		return fmt.Errorf("the archive's entry %.200q is larger than the limit of %d MiB", written, limit>>20)
	}
	if err := u.budget.Spend(size + int64(len(name))); err != nil {
		return err
	}
	// Files named ._* are macOS's metadata, and would be read as templates.
	if mode.IsDir() || strings.HasPrefix(path.Base(name), "._") {
		return nil
	}
	if err := u.budget.Meter.Add(size); err != nil {
		return err
	}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(content, size+1)); err != nil {
		return damaged(err)
	}
	u.files[path.Clean(name)] = data.Bytes()
	return nil
}
