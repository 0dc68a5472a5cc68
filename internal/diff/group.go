package diff

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/pushboat/pushboat/internal/model"
)

const (
	// maxDiff bounds one object's diff, and maxHeld all that a Collector holds.
	maxDiff = 64 << 10
	maxHeld = 64 << 20
	cutMark = "@@ the rest is left out @@\n"
)

// Collector groups the changes of many clusters. It is safe for concurrent use.
type Collector struct {
	mu        sync.Mutex
	exact     map[string]*collected // by a hash of the whole change
	held      int
	truncated bool
}

// collected is a change that some clusters share letter for letter.
type collected struct {
	change     Change
	namespaces map[string]string // each cluster's default
	// first is the default namespace of the first cluster that had the change.
	first string
	// general is a hash of the change with DefaultNamespace in place of first.
	general string
}

// Add notes a change on a cluster whose default namespace is given. It takes over the change's slices.
func (c *Collector) Add(cluster, namespace string, change Change) {
	if !change.differs() && len(change.Errors) == 0 && change.Step != Leave {
		return
	}
	slices.SortStableFunc(change.Objects, func(a, b Object) int {
		return cmp.Or(slices.Index(actions, a.Action)-slices.Index(actions, b.Action), cmp.Compare(a.Kind, b.Kind),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Group, b.Group))
	})
	slices.Sort(change.Errors)
	// Both hashes come before any cut, or changes that differ further down would pass for the same.
	exact := model.Hash(change)
	general := exact
	if replaced, ok := generalize(change, namespace); ok {
		general = model.Hash(replaced)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exact == nil {
		c.exact = map[string]*collected{}
	}
	if c.exact[exact] == nil {
		for i, o := range change.Objects {
			if limit := min(maxDiff, max(maxHeld-c.held, 0)); len(o.Diff) > limit {
				change.Objects[i].Diff = cut(o.Diff, limit)
				c.truncated = true
			}
			c.held += len(change.Objects[i].Diff)
		}
		c.exact[exact] = &collected{change: change, namespaces: map[string]string{}, general: general, first: namespace}
	}
	c.exact[exact].namespaces[cluster] = namespace
}

// cut keeps the whole lines among a diff's first bytes.
func cut(diff string, limit int) string {
	return diff[:strings.LastIndexByte(diff[:limit], '\n')+1] + cutMark
}

// generalize puts DefaultNamespace wherever a change names the namespace. It
// reports whether putting the namespace back would give exactly the change.
func generalize(change Change, namespace string) (general Change, faithful bool) {
	faithful = true
	replace := func(text *string) {
		faithful = faithful && !strings.Contains(*text, DefaultNamespace)
		*text = replaceWord(*text, namespace, DefaultNamespace)
	}
	general = change
	general.Objects, general.Errors, general.Notes = slices.Clone(change.Objects), slices.Clone(change.Errors), slices.Clone(change.Notes)
	for i := range general.Objects {
		o := &general.Objects[i]
		for _, text := range []*string{&o.Namespace, &o.Name, &o.Note, &o.Diff} {
			replace(text)
		}
	}
	for _, texts := range [][]string{general.Errors, general.Notes} {
		for i := range texts {
			replace(&texts[i])
		}
	}
	return general, faithful
}

func (c *Collector) groups() []Group {
	alike := map[string][]*collected{}
	for exact, found := range c.exact {
		key := found.general
		// A change that clusters with different namespaces share does not depend on theirs.
		if slices.ContainsFunc(slices.Collect(maps.Values(found.namespaces)), func(n string) bool { return n != found.first }) {
			key = "exactly " + exact
		}
		alike[key] = append(alike[key], found)
	}
	var groups []Group
	for _, all := range alike {
		namespaces := map[string]string{}
		for _, found := range all {
			maps.Copy(namespaces, found.namespaces)
		}
		g := Group{Clusters: slices.Sorted(maps.Keys(namespaces)), Change: all[0].change}
		if len(all) > 1 {
			g.Change, _ = generalize(g.Change, all[0].first)
			g.Namespaces = namespaces
		}
		groups = append(groups, g)
	}
	rank := func(g Group) int {
		switch {
		case g.drops():
			return 0
		case len(g.Errors) > 0:
			return 1
		}
		return 2
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Bundle, b.Bundle), slices.Compare(a.Clusters, b.Clusters))
	})
	return groups
}

// Conclude gives a result its groups, summary and outcomes, within MaxAnswer.
// Those of its Clusters that have an outcome keep it.
func (c *Collector) Conclude(r *Result) {
	r.Groups = c.groups()
	r.Truncated = c.truncated
	r.Summary = map[Action]int{}
	changed, failed := map[string]bool{}, map[string]bool{}
	for _, g := range r.Groups {
		for _, o := range g.Objects {
			r.Summary[o.Action] += len(g.Clusters)
		}
		for _, cluster := range g.Clusters {
			changed[cluster] = changed[cluster] || g.differs()
			failed[cluster] = failed[cluster] || len(g.Errors) > 0
		}
	}
	anyChanged, anyFailed := false, len(r.Errors) > 0
	for i, cluster := range r.Clusters {
		r.Clusters[i].Outcome = cmp.Or(cluster.Outcome, outcomeOf(changed[cluster.Name], failed[cluster.Name]))
		anyChanged = anyChanged || changed[cluster.Name]
		anyFailed = anyFailed || failed[cluster.Name] || cluster.Error != ""
	}
	r.Outcome = outcomeOf(anyChanged, anyFailed)
	r.fit()
}

func outcomeOf(changed, failed bool) Outcome {
	switch {
	case failed:
		return Failed
	case changed:
		return Changed
	}
	return Unchanged
}

// fit shortens the diffs, and as a last resort leaves out groups, deletions last.
func (r *Result) fit() {
	fits := func() bool {
		data, _ := json.Marshal(r) // it is plain data
		return len(data) <= MaxAnswer
	}
	for _, limit := range []int{8 << 10, 1 << 10, 0} {
		if fits() {
			return
		}
		r.Truncated = true
		for _, g := range r.Groups {
			for i, o := range g.Objects {
				if len(o.Diff) > limit {
					g.Objects[i].Diff = cut(o.Diff, limit)
				}
			}
		}
	}
	if !fits() {
		r.Outcome = Failed
		r.Errors = append(r.Errors, fmt.Sprintf("the preview is past the limit of %d MiB, so changes are left out: narrow it with --cluster", MaxAnswer>>20))
	}
	for len(r.Groups) > 0 && !fits() {
		r.Groups = r.Groups[:len(r.Groups)/2]
	}
}
