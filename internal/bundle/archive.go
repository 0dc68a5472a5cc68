package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// MaxChartDepth limits how deeply charts may lie within charts.
const MaxChartDepth = 16

var (
	errChartSize  = fmt.Errorf("the chart expands past the limit of %d MiB", MaxBundleSize>>20)
	errChartFiles = fmt.Errorf("the chart has more than the limit of %d files", MaxFiles)
	errChartDepth = fmt.Errorf("charts are nested deeper than the limit of %d levels", MaxChartDepth)
)

// budget counts what charts expand to, through all levels of subcharts.
type budget struct{ size, files int64 }

func (b *budget) spend(size int64) error {
	b.size, b.files = b.size+size, b.files+1
	switch {
	case b.size > MaxBundleSize:
		return errChartSize
	case b.files > MaxFiles:
		return errChartFiles
	}
	return nil
}

// unpack returns a chart archive's files, from the chart's root.
func (b *budget) unpack(data []byte) (Files, error) {
	zr, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("not a chart archive: %w", err)
	}
	// Headers have no size of their own, so the stream needs a limit too.
	stream := &io.LimitedReader{R: zr, N: maxEncodedSize}
	files, archive := Files{}, tar.NewReader(stream)
	for {
		header, err := archive.Next()
		switch {
		case stream.N <= 0:
			return nil, errChartSize
		case errors.Is(err, io.EOF) && files[ChartFile] == nil:
			return nil, errors.New("the archive has no " + ChartFile)
		case errors.Is(err, io.EOF):
			return files, nil
		case err != nil:
			return nil, fmt.Errorf("the archive is damaged: %w", err)
		case header.Size > MaxFileSize:
			return nil, fmt.Errorf("%.200q is larger than the limit of %d MiB", header.Name, MaxFileSize>>20)
		}
		if err := b.spend(max(header.Size, 0) + int64(len(header.Name))); err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		full := path.Clean(strings.ReplaceAll(header.Name, `\`, "/"))
		if !fs.ValidPath(full) || header.Typeflag != tar.TypeReg {
			return nil, fmt.Errorf("%.200q is not a regular file inside the archive", header.Name)
		}
		if _, name, ok := strings.Cut(full, "/"); ok {
			files[name] = make([]byte, header.Size)
			if _, err := io.ReadFull(archive, files[name]); err != nil {
				return nil, fmt.Errorf("the archive is damaged: %w", err)
			}
		}
	}
}

// CheckArchives refuses a chart, given from its root, whose packed subcharts
// are damaged or together expand past a bundle's limits.
func (f Files) CheckArchives() error { return new(budget).checkArchives(f, 0) }

func (b *budget) checkArchives(chart Files, depth int) error {
	if depth > MaxChartDepth {
		return errChartDepth
	}
	for _, name := range slices.Sorted(maps.Keys(chart)) {
		if !isPackedSubchart(name) {
			continue
		}
		files, err := b.unpack(chart[name])
		if err == nil {
			err = b.checkArchives(files, depth+1)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// isPackedSubchart reports whether Helm would unpack a chart's file.
func isPackedSubchart(name string) bool {
	for {
		rest, ok := strings.CutPrefix(name, "charts/")
		if !ok || strings.IndexAny(rest, "._") == 0 {
			return false
		}
		if _, name, ok = strings.Cut(rest, "/"); !ok {
			return path.Ext(rest) == ".tgz"
		}
	}
}
