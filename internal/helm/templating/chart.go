package templating

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
)

func init() {
	// Helm's own limits would refuse a packed subchart with a large file of CRDs.
	loader.MaxDecompressedFileSize = bundle.MaxFileSize
	loader.MaxDecompressedChartSize = bundle.MaxBundleSize
}

// LoadChart builds a chart from its files, keyed by path from the chart's
// root. Helm changes a chart as it renders it, so each use needs its own.
func LoadChart(files map[string][]byte) (*chart.Chart, error) {
	files = bundle.Files(files).WithoutIgnored()
	buffered := make([]*loader.BufferedFile, 0, len(files))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		buffered = append(buffered, &loader.BufferedFile{Name: name, Data: contentOf(name, files[name])})
	}
	c, err := loader.LoadFiles(buffered)
	if err != nil {
		return nil, err
	}
	mergeValuesDocuments(c)
	return c, nil
}

// contentOf decodes a chart's settings and templates. A template that is not text goes to Helm as it is, and
// fails if the bytes at fault reach an object. Other files are data, which may be binary.
func contentOf(name string, data []byte) []byte {
	if settingsFile.MatchString(name) || templateFile.MatchString(name) {
		if text, err := manifest.DecodeText(name, data); err == nil {
			return text
		}
	}
	// Helm's folder loader makes this one change to data, and LoadFiles does not.
	return bytes.TrimPrefix(data, []byte("\uFEFF"))
}

var (
	// settingsFile matches the files that say what a chart or a subchart makes.
	settingsFile = regexp.MustCompile(`^(charts/[^/_.][^/]*/)*(Chart|values|requirements)\.yaml$`)
	templateFile = regexp.MustCompile(`^(charts/[^/_.][^/]*/)*templates/`)
)

// checkIntact refuses a chart whose settings have been replaced by other text, which Helm may read as no settings.
func checkIntact(dir string, files map[string][]byte) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !settingsFile.MatchString(name) {
			continue
		}
		if err := manifest.CheckIntact(path.Join(dir, name), files[name]); err != nil {
			return err
		}
	}
	return nil
}

// checkInstallable makes the checks with which `helm install` starts.
func checkInstallable(c *chart.Chart) error {
	if kind := c.Metadata.Type; kind != "" && kind != "application" {
		return fmt.Errorf("%s is a %s chart, which cannot be installed", c.Name(), kind)
	}
	if missing := missingDependencies(c); len(missing) > 0 {
		return fmt.Errorf("charts/ lacks the dependencies %s: run `helm dependency build` and commit the result", strings.Join(missing, ", "))
	}
	return nil
}

func missingDependencies(c *chart.Chart) (missing []string) {
	for _, want := range c.Metadata.Dependencies {
		if !slices.ContainsFunc(c.Dependencies(), func(d *chart.Chart) bool { return d.Name() == want.Name }) {
			missing = append(missing, want.Name)
		}
	}
	return missing
}

// incompleteSubcharts describes the subcharts that lack dependencies of their
// own, which Helm leaves out without a word.
func incompleteSubcharts(c *chart.Chart) (messages []string) {
	for _, sub := range c.Dependencies() {
		if missing := missingDependencies(sub); len(missing) > 0 {
			messages = append(messages, fmt.Sprintf("the subchart %s lacks its dependencies %s, which are not deployed", sub.Name(), strings.Join(missing, ", ")))
		}
		messages = append(messages, incompleteSubcharts(sub)...)
	}
	return messages
}
