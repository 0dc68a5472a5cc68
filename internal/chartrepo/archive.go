package chartrepo

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/bundle"
)

// maxTarSize leaves room for headers and padding. It stops an archive that
// hides its bulk in them.
const maxTarSize = MaxExpandedSize + MaxFiles*4096

// openArchive unpacks a chart. It is in the folder that matches subdir, or
// else at the top or in the one folder there.
func openArchive(data []byte, subdir string) (folder, error) {
	u := &unpacker{files: bundle.Files{}}
	if err := u.unpack(data); err != nil {
		return folder{}, err
	}
	patterns := []string{".", "*"}
	if subdir != "" {
		patterns = []string{subdir}
	}
	names := slices.Sorted(maps.Keys(u.files))
	for _, pattern := range patterns {
		var found []string
		for _, name := range names {
			if ok, _ := path.Match(path.Join(pattern, bundle.ChartFile), name); ok {
				found = append(found, path.Dir(name))
			}
		}
		if len(found) > 1 {
			return folder{}, fmt.Errorf("the archive holds several charts, such as %q and %q: choose one with //folder", found[0], found[1])
		}
		if len(found) == 1 {
			return folder{tree: u.files, dir: found[0], packaged: subdir == ""}, nil
		}
	}
	return folder{}, fmt.Errorf("the archive has no %s", path.Join(subdir, bundle.ChartFile))
}

type unpacker struct {
	files  bundle.Files
	budget budget
}

// unpack knows the format by the content, since URLs often lack an extension.
func (u *unpacker) unpack(data []byte) error {
	var stream io.Reader = bytes.NewReader(data)
	switch {
	case bytes.HasPrefix(data, []byte("PK")):
		return u.zip(data)
	case bytes.HasPrefix(data, []byte("BZh")):
		stream = bzip2.NewReader(stream)
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		plain, err := gzip.NewReader(stream)
		if err != nil {
			return damaged(err)
		}
		stream = plain
	case !bytes.HasPrefix(data[min(len(data), 257):], []byte("ustar")):
		return errors.New("it is not a tgz, tar, tar.bz2 or zip archive: check the URL and the credentials, as this may be a sign-in page")
	}
	limited := &io.LimitedReader{R: stream, N: maxTarSize}
	err := u.tar(limited)
	if limited.N == 0 {
		return tooLarge("the unpacked chart", MaxExpandedSize)
	}
	return err
}

func damaged(err error) error { return fmt.Errorf("the archive is damaged: %w", err) }

func (u *unpacker) tar(stream io.Reader) error {
	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// The compressor's checksum comes last.
			if _, err := io.Copy(io.Discard, stream); err != nil && !errors.Is(err, gzip.ErrHeader) {
				return damaged(err)
			}
			return nil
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
	if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") || strings.Index(name, ":/") == 1 {
		return fmt.Errorf("the archive's entry %.200q leaves the chart", written)
	}
	if !mode.IsRegular() && !mode.IsDir() {
		return fmt.Errorf("the archive's entry %.200q is a link or a special file, which is refused", written)
	}
	if err := u.budget.spend(size); err != nil {
		return err
	}
	// Files named ._* are macOS's metadata, and would be read as templates.
	if mode.IsDir() || strings.HasPrefix(path.Base(name), "._") {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(content, size+1))
	if err != nil {
		return damaged(err)
	}
	u.files[path.Clean(name)] = data
	return nil
}
