package helm

import (
	"bytes"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/pushboat/pushboat/internal/helm/templating"
)

// unstoredInputs are the inputs of which Helm stores nothing, so that only the objects can show a change in one.
type unstoredInputs struct {
	// shared names one that may shape any object, or is empty.
	shared string
	// pinned holds each subchart, and whether the release shows that it is of the same published version.
	pinned map[string]bool
	// readsCluster means that the cluster may decide which objects the chart makes.
	readsCluster bool
}

// findUnstoredInputs takes the chart of a revision whose stored inputs are want's.
func findUnstoredInputs(stored *chart.Chart, want Revision) (unstoredInputs, error) {
	switch {
	case want.Origin == NoChart:
		return unstoredInputs{shared: "the bundle's files"}, nil
	case want.Kustomized:
		return unstoredInputs{shared: "the kustomization"}, nil
	}
	c, err := templating.LoadChart(want.Chart)
	if err != nil {
		return unstoredInputs{}, err
	}
	declared := declaredDependencies(c)
	if err := chartutil.ProcessDependenciesWithMerge(c, copyOf(want.Values)); err != nil {
		return unstoredInputs{}, err
	}
	values, _ := json.Marshal([]any{c.Values, want.Values}) // a template may run them with tpl
	u := unstoredInputs{pinned: map[string]bool{}, readsCluster: clusterQuestion.Match(append(templateText(c), values...))}
	for _, sub := range c.Dependencies() {
		name := sub.Name()
		u.pinned[name] = want.Origin == Published || isPinned(stored, want, declared[name], sub.Metadata.Version)
		if !u.pinned[name] && lendsTemplates(sub, c, values) {
			u.shared = "the subchart " + name
		}
	}
	if file := unmatchedFile(stored, c); file != "" {
		u.shared = "the chart's file " + file
	}
	return u, nil
}

// isPinned reports whether a dependency comes from a chart repository, at a version that the stored chart names too.
func isPinned(stored *chart.Chart, want Revision, d chart.Dependency, version string) bool {
	_, editable := want.Chart[path.Join("charts", d.Name, chartutil.ChartfileName)]
	published := d.Repository != "" && !strings.HasPrefix(d.Repository, "file://")
	return published && !editable && (d.Version == version || slices.Contains(lockedVersions(stored, d.Name), version))
}

var (
	clusterQuestion = regexp.MustCompile(`\.Capabilities\b|\blookup\s+[\\"$.(]`)
	definition      = regexp.MustCompile(`\bdefine\s+"([^"]+)"`)
	subchartFile    = regexp.MustCompile(`^[^/]+/charts/([^/]+)/`)
)

// lendsTemplates reports whether the rest of a chart, or its values, name a template that a subchart defines.
func lendsTemplates(sub, parent *chart.Chart, values []byte) bool {
	rest := slices.Concat(values, templateText(parent, sub))
	return slices.ContainsFunc(definition.FindAllSubmatch(templateText(sub), -1), func(match [][]byte) bool {
		return bytes.Contains(rest, match[1])
	})
}

// templateText joins the templates of a chart and of its subcharts, but for those to leave out.
func templateText(c *chart.Chart, without ...*chart.Chart) (text []byte) {
	for _, f := range c.Templates {
		text = append(text, f.Data...)
	}
	for _, sub := range c.Dependencies() {
		if !slices.Contains(without, sub) {
			text = append(text, templateText(sub)...)
		}
	}
	return text
}

// suspect names the input whose change would explain a mismatch. It returns "" if the
// release holds all of that object's inputs, so that Helm's version or the cluster is the cause.
func (u unstoredInputs) suspect(m mismatch) string {
	if u.shared != "" {
		return u.shared
	}
	if match := subchartFile.FindStringSubmatch(m.storedFile); match != nil && !u.pinned[match[1]] { // git may have dropped it
		return "the subchart " + match[1]
	}
	// Under Helm 3, Fleet stored its objects without the names of their templates.
	anyMayHaveMadeIt := m.renderedFile == "" && !strings.Contains(m.storedFile, "/templates/")
	for _, name := range slices.Sorted(maps.Keys(u.pinned)) {
		if !u.pinned[name] && (anyMayHaveMadeIt || strings.Contains("/"+m.renderedFile, "/charts/"+name+"/")) {
			return "the subchart " + name
		}
	}
	if m.strayObject && !u.readsCluster {
		return "the bundle's namespace or kustomization"
	}
	return ""
}
