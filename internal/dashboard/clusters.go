package dashboard

import (
	"maps"
	"slices"

	"github.com/pushboat/pushboat/internal/status"
)

type clustersPage struct {
	list[clusterRow]
	Headline string
}

type clusterRow struct {
	status.Cluster
	Tags     []string
	MoreTags int
}

func (d *dashboard) clusters(v *visit) (page, error) {
	clusters, err := callAll[status.Cluster](d, v, "/clusters")
	if err != nil {
		return page{}, err
	}
	p := clustersPage{Headline: "No clusters yet"}
	matches := v.matcher()
	all, found := tally{}, tally{}
	for _, c := range clusters {
		const maxTags = 8
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
			labels = append(labels, key+"="+c.Labels[key])
		}
		all[c.State]++
		if !matches(append([]string{c.Namespace + "/" + c.Name, c.Message}, labels...)...) {
			continue
		}
		found[c.State]++
		if v.shows(c.State) {
			row := clusterRow{Cluster: c}
			row.Tags, row.MoreTags = first(labels, maxTags)
			p.Items = append(p.Items, row)
		}
	}
	if len(clusters) > 0 {
		p.Headline = headline(all, "cluster")
	}
	slices.SortStableFunc(p.Items, func(a, b clusterRow) int { return worstFirst(a.State, b.State) })
	p.Items, p.Pager = paged(v, "page", "Clusters", p.Items, listRows)
	p.Hint = "Filter by name or label"
	p.Chips = chips(v, found)
	return page{Title: "Clusters", Section: "/clusters", template: "clusters", Data: p}, nil
}
