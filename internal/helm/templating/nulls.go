package templating

import (
	"maps"
	"slices"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
)

// NullRule says which nulls among a chart's default values reach its templates. Versions of Helm differ in
// that. Deploys use OwnNulls, and the others only tell what a release of such a version was rendered from.
type NullRule string

// The rules.
const (
	OwnNulls NullRule = ""
	// Helm4Nulls drops them, except from the table of a subchart that is given values.
	Helm4Nulls NullRule = "helm4"
	// EarlyHelm3Nulls drops those of subcharts, as Helm did up to 3.19.
	EarlyHelm3Nulls NullRule = "helm3.19"
)

// NullRules lists all rules, starting with OwnNulls.
var NullRules = []NullRule{OwnNulls, Helm4Nulls, EarlyHelm3Nulls}

// beforeMerge changes the defaults of a chart whose dependencies have been processed, and which is given values.
func (rule NullRule) beforeMerge(c *chart.Chart, given map[string]any) {
	if rule != Helm4Nulls {
		return
	}
	defaults := maps.Clone(c.Values)
	for key, value := range defaults {
		_, isGiven := given[key]
		switch {
		case value == nil && !isGiven:
			delete(defaults, key)
		case !isGiven || !hasSubchart(c, key):
			defaults[key] = withoutNulls(value)
		}
	}
	c.Values = defaults
	for _, sub := range c.Dependencies() {
		inherited := map[string]any{}
		for _, values := range []any{defaults[sub.Name()], given[sub.Name()]} {
			table, _ := values.(map[string]any)
			maps.Copy(inherited, table)
		}
		rule.beforeMerge(sub, inherited)
	}
}

// afterMerge changes the values that a chart's templates are about to get.
func (rule NullRule) afterMerge(c *chart.Chart, top chartutil.Values) {
	if rule != EarlyHelm3Nulls {
		return
	}
	values, _ := top["Values"].(chartutil.Values)
	dropSubchartNulls(c, values)
}

// dropSubchartNulls changes values in place. It spares globals, which come from the parent.
func dropSubchartNulls(c *chart.Chart, values map[string]any) {
	for _, sub := range c.Dependencies() {
		table, _ := values[sub.Name()].(map[string]any)
		for key, value := range table {
			switch {
			case value == nil:
				delete(table, key)
			case key != chartutil.GlobalKey && !hasSubchart(sub, key):
				table[key] = withoutNulls(value)
			}
		}
		dropSubchartNulls(sub, table)
	}
}

func hasSubchart(c *chart.Chart, name string) bool {
	return slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == name })
}

// withoutNulls copies tables, and leaves lists as they are.
func withoutNulls(value any) any {
	table, ok := value.(map[string]any)
	if !ok {
		return value
	}
	clean := map[string]any{}
	for key, item := range table {
		if item != nil {
			clean[key] = withoutNulls(item)
		}
	}
	return clean
}
