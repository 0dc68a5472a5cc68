package bundle

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (o *optionsFile) warnUnknown(prefix string, key, value *yaml.Node, known []string) {
	if o.foreign || len(o.warnings) > maxProblems {
		return
	}
	nearest := nearestKey(prefix, key.Value, known)
	warning := Problem{File: o.file, Line: key.Line, Message: fmt.Sprintf("unknown key %q is ignored; the nearest known key is %q", prefix+key.Value, nearest)}
	o.warnings = append(o.warnings, warning)
	namesChart := func(n *yaml.Node) bool { return n.Value == "chart" || n.Value == "repo" }
	if strings.HasSuffix(nearest, "helm.chart") || strings.HasSuffix(nearest, "helm.repo") || slices.ContainsFunc(value.Content, namesChart) {
		o.mistypedChart = &warning
	}
}

// nearestKey prefers a key that is spelt right but belongs under helm.
func nearestKey(prefix, unknown string, known []string) string {
	if _, ok := fieldsOf(reflect.TypeFor[Helm]())[unknown]; ok && slices.Contains(known, "helm") {
		return prefix + "helm." + unknown
	}
	unknown = strings.ToLower(unknown[:min(len(unknown), 64)])
	return prefix + slices.MinFunc(known, func(a, b string) int {
		return editDistance(unknown, strings.ToLower(a)) - editDistance(unknown, strings.ToLower(b))
	})
}

// editDistance counts insertions and deletions.
func editDistance(a, b string) int {
	common := make([]int, len(b)+1)
	for i := range len(a) {
		diagonal := 0
		for j := range len(b) {
			above := common[j+1]
			if a[i] == b[j] {
				common[j+1] = diagonal + 1
			} else {
				common[j+1] = max(common[j], above)
			}
			diagonal = above
		}
	}
	return len(a) + len(b) - 2*common[len(b)]
}
