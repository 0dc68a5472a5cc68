package templating

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
)

// partialCapabilities is .Capabilities for a cluster where discovery fails for some API versions.
type partialCapabilities struct {
	*chartutil.Capabilities
	APIVersions partialAPIs
}

// partialAPIs is Helm's list of APIs, with "group/version/?" for each version whose kinds are unknown.
type partialAPIs []string

const unknownKind = "?"

// Has fails the template that asks for a kind of an unknown version. To answer false could delete its objects.
func (a partialAPIs) Has(api string) (bool, error) {
	if slices.Contains(a, api) {
		return true, nil
	}
	if version := path.Dir(api); slices.Contains(a, path.Join(version, unknownKind)) {
		return false, unknownError(api, version)
	}
	return false, nil
}

func unknownError(api, version string) error {
	return fmt.Errorf("cannot tell whether the cluster serves %s, as discovery of %s fails; check its APIService", api, version)
}

// guardUnknown keeps a chart from taking the kinds of an unknown version for absent.
func guardUnknown(c *chart.Chart, values chartutil.Values, caps *chartutil.Capabilities, unknown []string) error {
	if len(unknown) == 0 {
		return nil
	}
	// A template that searches the list itself never calls Has, so only the chart's text can show what it asks for.
	text := templateText(c, values)
	searchesList := bytes.Count(text, []byte(".APIVersions")) > bytes.Count(text, []byte(".APIVersions.Has"))
	apis := partialAPIs(slices.Clone(caps.APIVersions))
	for _, version := range unknown {
		if searchesList && bytes.Contains(text, []byte(version+"/")) {
			return unknownError("a kind that the chart names", version)
		}
		apis = append(apis, path.Join(version, unknownKind))
	}
	values["Capabilities"] = partialCapabilities{Capabilities: caps, APIVersions: apis}
	return nil
}

// templateText joins a chart's templates and its values, which templates may run with tpl.
func templateText(c *chart.Chart, values chartutil.Values) []byte {
	text, _ := json.Marshal(values["Values"]) // they came from JSON
	return appendFiles(text, c, func(c *chart.Chart) []*chart.File { return c.Templates })
}

// appendFiles appends the chosen files of a chart and of its subcharts.
func appendFiles(text []byte, c *chart.Chart, chosen func(*chart.Chart) []*chart.File) []byte {
	for _, f := range chosen(c) {
		text = append(text, f.Data...)
	}
	for _, sub := range c.Dependencies() {
		text = appendFiles(text, sub, chosen)
	}
	return text
}
