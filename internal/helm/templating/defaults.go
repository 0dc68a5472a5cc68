package templating

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/pushboat/pushboat/internal/bundle"
)

// mergeValuesDocuments gives a chart and its subcharts the defaults of all the documents
// in their values.yaml, as Helm 4 and so Fleet do. Helm 3 has read only the first.
func mergeValuesDocuments(c *chart.Chart) {
	if later, err := laterValues(c); err == nil {
		c.Values = bundle.MergeValues(c.Values, later)
	}
	for _, sub := range c.Dependencies() {
		mergeValuesDocuments(sub)
	}
}

// describeValuesDocuments tells of each chart whose values.yaml Helm 3 and Helm 4 read differently.
func describeValuesDocuments(c *chart.Chart) (messages []string) {
	switch later, err := laterValues(c); {
	case err != nil:
		messages = append(messages, fmt.Sprintf("only the first document in the values.yaml of %s is read, since a later one is not a YAML map", c.Name()))
	case len(later) > 0:
		messages = append(messages, fmt.Sprintf("the values.yaml of %s has several documents, which are merged; Helm 3 would read only the first", c.Name()))
	}
	for _, sub := range c.Dependencies() {
		messages = append(messages, describeValuesDocuments(sub)...)
	}
	return messages
}

// laterValues merges the documents of a chart's values.yaml that Helm 3 has not read.
func laterValues(c *chart.Chart) (merged map[string]any, err error) {
	i := slices.IndexFunc(c.Raw, func(f *chart.File) bool { return f.Name == chartutil.ValuesfileName })
	if i < 0 || !bytes.Contains(c.Raw[i].Data, []byte("\n---")) {
		return nil, nil
	}
	// The reader can lose a last line that has no end.
	reader := utilyaml.NewYAMLReader(bufio.NewReader(io.MultiReader(bytes.NewReader(c.Raw[i].Data), bytes.NewReader([]byte("\n")))))
	first, _ := chartutil.ReadValues(c.Raw[i].Data) // the loader has read it
	passedFirst := len(first) == 0
	for {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return merged, nil
		}
		if err != nil {
			return nil, err
		}
		values, err := chartutil.ReadValues(text)
		if err != nil {
			return nil, err
		}
		if passedFirst {
			merged = bundle.MergeValues(merged, values)
		}
		passedFirst = passedFirst || len(values) > 0
	}
}
