package templating

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/pushboat/pushboat/internal/manifest"
)

// Input is a chart and the release to render it for.
type Input struct {
	// Files are keyed by path from the chart's root.
	Files map[string][]byte
	// Dir is the chart's folder, which starts the file names in the results.
	Dir         string
	ReleaseName string
	Namespace   string
	// Revision is 1 when left zero.
	Revision     int
	Upgrade      bool
	Values       map[string]any
	Capabilities Capabilities
	// EnableDNS makes getHostByName work.
	EnableDNS            bool
	SkipSchemaValidation bool
	Nulls                NullRule
	// ParsedCRDs is optional.
	ParsedCRDs ParsedCRDs
}

// Rendered is a chart's output.
type Rendered struct {
	// Objects holds the hooks too, in the order of their files. See SplitHooks.
	Objects []manifest.Object
	// CRDs come from the crds/ folders of the chart and its enabled subcharts.
	CRDs  []manifest.Object
	Notes string
	// Values is a copy of the input's values, as Helm stores them.
	Values   map[string]any
	Warnings []manifest.Problem
	// Skipped are the files in crds/ that are no manifests.
	Skipped []manifest.Skipped
}

// Template does all that `helm install` does before it talks to the cluster.
// It leaves its input unchanged. Errors are of type manifest.Problem.
func Template(in Input, lookup Lookup) (Rendered, error) {
	out, err := template(in, lookup)
	if err != nil {
		return Rendered{}, manifest.AsProblem(path.Join(in.Dir, chartutil.ChartfileName), err)
	}
	return out, nil
}

func template(in Input, lookup Lookup) (out Rendered, err error) {
	if err := checkIntact(in.Dir, in.Files); err != nil {
		return out, err
	}
	c, err := LoadChart(in.Files)
	if err != nil {
		return out, locateLoadError(in, err)
	}
	if err := checkInstallable(c); err != nil {
		return out, err
	}
	out.warn(in.Dir, slices.Concat(incompleteSubcharts(c), describeValuesDocuments(c)))
	out.Values, err = copyValues(in.Values)
	if err != nil {
		return out, err
	}
	if err := chartutil.ProcessDependenciesWithMerge(c, out.Values); err != nil {
		return out, err
	}
	if !in.SkipSchemaValidation {
		out.warn(in.Dir, dropExternalSchemas(c))
	}
	if err := out.addCRDs(in.Dir, c, in.ParsedCRDs); err != nil {
		return out, err
	}
	caps, err := in.Capabilities.forChart(c, out.CRDs)
	if err != nil {
		return out, err
	}
	in.Nulls.beforeMerge(c, out.Values)
	values, err := chartutil.ToRenderValuesWithSchemaValidation(c, out.Values, chartutil.ReleaseOptions{
		Name:      in.ReleaseName,
		Namespace: in.Namespace,
		Revision:  max(in.Revision, 1),
		IsInstall: !in.Upgrade,
		IsUpgrade: in.Upgrade,
	}, caps, in.SkipSchemaValidation)
	if err != nil {
		return out, manifest.Problem{File: in.Dir, Message: strings.TrimSpace(err.Error())}
	}
	in.Nulls.afterMerge(c, values)
	if err := guardUnknown(c, values, caps, in.Capabilities.Unknown); err != nil {
		return out, err
	}
	texts, err := runEngine(c, values, caps, lookup, in.EnableDNS)
	if err != nil {
		return out, locateTemplateError(in.Dir, explainHelm4Function(err))
	}
	if totalLength(texts) > manifest.MaxOutputSize { // It would take long to parse.
		return out, manifest.AsProblem(in.Dir, manifest.ErrOutputSize)
	}
	out.Notes = texts[path.Join(c.Name(), "templates", "NOTES.txt")]
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			continue
		}
		if err := out.addObjects(sourceFile(in.Dir, name), texts[name]); err != nil {
			return out, err
		}
	}
	return out, nil
}

func totalLength(texts map[string]string) (total int) {
	for _, text := range texts {
		total += len(text)
	}
	return total
}

// warn sorts the messages, since Helm loads subcharts in no fixed order.
func (r *Rendered) warn(dir string, messages []string) {
	for _, message := range slices.Sorted(slices.Values(messages)) {
		r.Warnings = append(r.Warnings, manifest.Problem{File: dir, Message: message})
	}
}

// copyValues goes through JSON, which makes every number a float64, as it is
// in a values file given to the Helm CLI.
func copyValues(values map[string]any) (map[string]any, error) {
	out := map[string]any{}
	if len(values) == 0 {
		return out, nil
	}
	data, err := json.Marshal(values)
	if err != nil {
		return nil, fmt.Errorf("values: %w", err)
	}
	return out, json.Unmarshal(data, &out)
}

func (r *Rendered) addCRDs(dir string, c *chart.Chart, known ParsedCRDs) error {
	files := c.CRDObjects()
	slices.SortFunc(files, func(a, b chart.CRD) int { return cmp.Compare(a.Filename, b.Filename) })
	for _, f := range files {
		parsed, err := known.parse(sourceFile(dir, f.Filename), f.File.Data)
		if err != nil {
			return err
		}
		r.Warnings = append(r.Warnings, parsed.warnings...)
		r.Skipped = append(r.Skipped, parsed.skipped...)
		for _, o := range parsed.objects {
			// A subchart used under two aliases brings its CRDs twice.
			if !slices.ContainsFunc(r.CRDs, func(seen manifest.Object) bool {
				return seen.GetName() == o.GetName() && reflect.DeepEqual(seen.Object, o.Object)
			}) {
				r.CRDs = append(r.CRDs, o)
			}
		}
	}
	return nil
}

// sourceFile turns Helm's name for a file, which starts with the chart's
// name, into a path in the repository.
func sourceFile(dir, name string) string {
	_, rest, _ := strings.Cut(name, "/")
	return path.Join(dir, rest)
}

// locateLoadError finds the file and line behind a YAML error from the loader.
func locateLoadError(in Input, err error) error {
	for _, name := range []string{chartutil.ChartfileName, chartutil.ValuesfileName} {
		if _, syntaxErr := manifest.Documents(path.Join(in.Dir, name), in.Files[name]); syntaxErr != nil {
			return syntaxErr
		}
	}
	return err
}

var templateError = regexp.MustCompile(`(?s)^(?:template: |(?:parse|execution) error at \()([^:]+):(\d+)(?::\d+)?\)?: (.*)`)

// locateTemplateError reads the place out of an error from Helm's engine,
// which gives it only as text.
func locateTemplateError(dir string, err error) error {
	m := templateError.FindStringSubmatch(err.Error())
	if m == nil {
		return manifest.Problem{File: dir, Message: err.Error()}
	}
	line, _ := strconv.Atoi(m[2])
	return manifest.Problem{File: sourceFile(dir, m[1]), Line: line, Message: m[3]}
}
