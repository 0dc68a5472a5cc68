package bundle

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// MaxChartDepth limits how deeply charts may lie within charts.
const MaxChartDepth = 16

var errChartDepth = fmt.Errorf("charts are nested deeper than the limit of %d levels", MaxChartDepth)

// unpackChart returns a chart archive's files, from the chart's root. As in
// Helm, that is whatever folder an entry starts with.
func (b *Budget) unpackChart(data []byte) (Files, error) {
	entries, err := b.Unpack(data)
	if err != nil {
		return nil, err
	}
	files := Files{}
	for _, entry := range slices.Sorted(maps.Keys(entries)) {
		if _, name, ok := strings.Cut(entry, "/"); ok {
			files[name] = entries[entry]
		}
	}
	if _, ok := files[ChartFile]; !ok {
		return nil, errors.New("the archive has no " + ChartFile)
	}
	return files, nil
}

// CheckArchives refuses a chart, given from its root, whose packed subcharts
// are damaged or together expand past a bundle's limits.
func (f Files) CheckArchives() error { return new(Budget).checkArchives(f, 0) }

func (b *Budget) checkArchives(chart Files, depth int) error {
	if depth > MaxChartDepth {
		return errChartDepth
	}
	for _, name := range slices.Sorted(maps.Keys(chart)) {
		if !isPackedSubchart(name) {
			continue
		}
		files, err := b.unpackChart(chart[name])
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
		if !ok || isHiddenSubchart(rest) {
			return false
		}
		_, inSubchart, isFolder := strings.Cut(rest, "/")
		if !isFolder {
			return path.Ext(rest) == ".tgz"
		}
		name = inSubchart
	}
}

// isHiddenSubchart reports whether Helm passes over an entry of a chart's charts/ folder.
func isHiddenSubchart(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_")
}
