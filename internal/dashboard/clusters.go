package dashboard

import (
	"maps"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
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
	all := tally{}
	for _, c := range clusters {
		const maxTags = 8
		labels := labelsOf(c)
		all[c.State]++
		if matches(append([]string{c.Namespace + "/" + c.Name, c.Message}, labels...)...) {
			row := clusterRow{Cluster: c}
			row.Tags, row.MoreTags = first(labels, maxTags)
			p.Items = append(p.Items, row)
		}
	}
	if len(clusters) > 0 {
		p.Headline = headline(all, "cluster")
	}
	p.list = listOf(v, "Clusters", "Filter by name or label", p.Items, func(c clusterRow) model.State { return c.State })
	return page{Title: "Clusters", Section: "/clusters", template: "clusters", Data: p}, nil
}

// labelsOf lists a Cluster's labels as "key=value".
func labelsOf(c status.Cluster) (labels []string) {
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		labels = append(labels, key+"="+c.Labels[key])
	}
	return labels
}

// findClusters lists the Clusters whose name and labels match a search, worst first.
func (d *dashboard) findClusters(v *visit) ([]status.Cluster, error) {
	if v.Param("q") == "" {
		return nil, nil
	}
	clusters, err := callAll[status.Cluster](d, v, "/clusters")
	matches := v.matcher()
	clusters = slices.DeleteFunc(clusters, func(c status.Cluster) bool { return !matches(append(labelsOf(c), c.Namespace+"/"+c.Name)...) })
	slices.SortStableFunc(clusters, func(a, b status.Cluster) int { return worstFirst(a.State, b.State) })
	return clusters, err
}
