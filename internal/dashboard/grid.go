package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

const (
	gridRows    = 25
	gridColumns = 30
	// With up to fewColumns clusters each cell has room for a word, and with up to someColumns their names are not turned on their side.
	fewColumns  = 4
	someColumns = 10
	// The labels of rows and columns are kept to about this many characters.
	rowLabel    = 32
	columnLabel = 20
)

// grid is a window on bundles by clusters, with the worst of both first.
type grid struct {
	Columns               []line
	Rows                  []gridRow
	RowPager, ColumnPager pager
	Few, Some             bool
	// matching counts the deployments that match the search, whatever their state.
	matching tally
}

// line is a bundle or a cluster, summed up over the whole grid and not just the window.
type line struct {
	Name string
	// Label is Name, or what tells a long one from the others.
	Label string
	Tally tally
}

type gridRow struct {
	line
	// Cells has a nil where the cluster is not to have the bundle.
	Cells []*status.Deployment
}

// Note is the reason of the row's worst cell.
func (r gridRow) Note() string {
	for _, d := range r.Cells {
		if d != nil && d.State == r.Tally.Worst() {
			return fmt.Sprintf("%.200s", d.Detail)
		}
	}
	return ""
}

// newGrid keeps the bundles and clusters that have a deployment which the filters let through.
func newGrid(v *visit, all []status.Deployment) grid {
	matches, state := v.matcher(), model.State(v.Param("state"))
	bundles, clusters := map[string]tally{}, map[string]tally{}
	add := func(lines map[string]tally, name string, s model.State) {
		if lines[name] == nil {
			lines[name] = tally{}
		}
		lines[name][s]++
	}
	g := grid{matching: tally{}}
	allBundles, allClusters := sets.New[string](), sets.New[string]()
	for i := range all {
		d := &all[i]
		allBundles.Insert(d.Bundle)
		allClusters.Insert(d.Cluster)
		if matches(d.Bundle, d.Cluster) {
			g.matching[d.State]++
			add(bundles, d.Bundle, d.State)
			add(clusters, d.Cluster, d.State)
		}
	}
	var rows []line
	rows, g.RowPager = paged(v, "page", "Bundles", ranked(bundles, state), gridRows)
	g.Columns, g.ColumnPager = paged(v, "columns", "Clusters", ranked(clusters, state), gridColumns)
	label(rows, allBundles, rowLabel)
	label(g.Columns, allClusters, columnLabel)
	g.Few = g.ColumnPager.Total <= fewColumns
	g.Some = g.ColumnPager.Total <= someColumns

	column, cells := map[string]int{}, map[string][]*status.Deployment{}
	for i, c := range g.Columns {
		column[c.Name] = i
	}
	for _, r := range rows {
		cells[r.Name] = make([]*status.Deployment, len(g.Columns))
		g.Rows = append(g.Rows, gridRow{r, cells[r.Name]})
	}
	for i := range all {
		if at, ok := column[all[i].Cluster]; ok && cells[all[i].Bundle] != nil {
			cells[all[i].Bundle][at] = &all[i]
		}
	}
	return g
}

// label compares the lines' names with all, so that a label stays the same on any page and under any filter.
func label(lines []line, all sets.Set[string], width int) {
	shown := make([]string, len(lines))
	for i, l := range lines {
		shown[i] = l.Name
	}
	for i, text := range abbreviate(shown, all.UnsortedList(), width) {
		lines[i].Label = text
	}
}

// ranked sorts lines worst first. With a state, it keeps only those that have it.
func ranked(tallies map[string]tally, state model.State) []line {
	var lines []line
	for name, t := range tallies {
		if state == "" || t[state] > 0 {
			lines = append(lines, line{Name: name, Tally: t})
		}
	}
	slices.SortFunc(lines, func(a, b line) int { return cmp.Or(a.Tally.compare(b.Tally), cmp.Compare(a.Name, b.Name)) })
	return lines
}

// cause is the deployments that share a state and its reason.
type cause struct {
	model.Condition
	// ID stays the same while the cause does, so that the browser can keep it open.
	ID                string
	Count, Failures   int
	NextRetry         time.Time
	Bundles, Clusters names
	// Headline is set for a problem of a workload. Example then names the cluster whose message is shown, if others have another.
	Headline, Example string
	// Shown is the deployment whose message is shown.
	Shown model.Slot
}

// names is the start of a sorted list.
type names struct {
	Noun        string
	First       []string
	More, Total int
}

const maxNames = 40

func namesOf(noun string, set sets.Set[string]) names {
	n := names{Noun: noun, Total: len(set)}
	n.First, n.More = first(sets.List(set), maxNames)
	return n
}

// causes groups the deployments that are not ready or merely queued, worst and then largest first.
// It names the bundles and clusters of the first few, and counts the other causes.
// It leaves out those on offline clusters, which are one cause whatever their messages: status.Offline.
func causes(all []status.Deployment, limit int) (shown []*cause, more int) {
	members := map[status.Cause][]*status.Deployment{}
	for i := range all {
		if d := &all[i]; d.State != model.Ready && d.State != model.Pending && d.State != model.Unreachable {
			members[d.Cause()] = append(members[d.Cause()], d)
		}
	}
	keys, more := first(slices.SortedFunc(maps.Keys(members), func(a, b status.Cause) int {
		// Reasons are compared backwards, so that a group without one comes after those of its size that have one.
		return cmp.Or(worstFirst(a.State, b.State), len(members[b])-len(members[a]), cmp.Compare(b.Reason, a.Reason),
			cmp.Compare(members[a][0].Detail, members[b][0].Detail), cmp.Compare(a.Bundle, b.Bundle))
	}), limit)
	for _, key := range keys {
		example := members[key][0]
		c := &cause{Condition: model.Condition{State: key.State, Message: example.Detail}, ID: model.Short(model.Hash(key)), Count: len(members[key])}
		c.Shown = model.Slot{Cluster: example.Cluster, Bundle: example.Bundle}
		if key.Reason != "" {
			c.Headline = status.ProblemCount{Reason: key.Reason, Clusters: c.Count}.Headline()
		}
		bundles, clusters := sets.New[string](), sets.New[string]()
		for _, d := range members[key] {
			if d.Detail != example.Detail {
				c.Example = example.Cluster
			}
			bundles.Insert(d.Bundle)
			clusters.Insert(d.Cluster)
			c.Failures = max(c.Failures, d.Failures)
			if !d.NextRetry.IsZero() && (c.NextRetry.IsZero() || d.NextRetry.Before(c.NextRetry)) {
				c.NextRetry = d.NextRetry
			}
		}
		c.Bundles, c.Clusters = namesOf("bundle", bundles), namesOf("cluster", clusters)
		shown = append(shown, c)
	}
	return shown, more
}
