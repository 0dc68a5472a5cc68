package dashboard

import (
	"fmt"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

const listRows = 50

// list is what the pages that filter a long list have in common.
type list[T any] struct {
	Hint  string
	Chips []chip
	Items []T
	Pager pager
}

type overviewPage struct {
	list[status.Repo]
	Headline           string
	Repos, Deployments tally
	Warnings           []string
}

// firstRun is shown in place of an empty overview.
type firstRun struct {
	// Restricted means that there may be GitRepos which the visitor cannot see.
	Restricted, Kubernetes bool
	Clusters               []model.Name
	Namespace              string
	Warnings               []string
}

func (d *dashboard) overview(v *visit) (page, error) {
	names, err := v.Readable(v.ctx, v.config.RepoNames())
	if err != nil {
		return page{}, err
	}
	seesAll, err := v.MayRead(v.ctx, "")
	if err != nil {
		return page{}, err
	}
	p := overviewPage{Repos: tally{}, Deployments: tally{}}
	if seesAll {
		p.Warnings = d.warnings(v.config.Warnings)
	}
	if len(names) == 0 {
		start := firstRun{Restricted: !seesAll, Kubernetes: d.Reviewer != nil, Clusters: v.config.ClusterNames(), Namespace: "default", Warnings: p.Warnings}
		if len(start.Clusters) > 0 {
			start.Namespace = start.Clusters[0].Namespace
		}
		return page{Title: "Welcome", Section: "/", template: "welcome", Data: start}, nil
	}

	matches, found := v.matcher(), tally{}
	err = status.Each(v.ctx, d.Store, names, func(view status.View) {
		r := d.RepoStatus(v.config, view)
		p.Repos[r.State]++
		for s, n := range r.Deployments.States {
			p.Deployments[s] += n
		}
		if matches(view.Name.String(), r.URL, r.Ref, r.Commit, r.Message, string(r.State)) {
			found[r.State]++
			if v.shows(r.State) {
				p.Items = append(p.Items, r)
			}
		}
	})
	slices.SortStableFunc(p.Items, func(a, b status.Repo) int { return worstFirst(a.State, b.State) })
	p.Items, p.Pager = paged(v, "page", "GitRepos", p.Items, listRows)
	p.Hint = "Filter by name, URL or error"
	p.Chips = chips(v, found)
	p.Headline = headline(p.Repos, "GitRepo")
	return page{Title: p.Headline, Section: "/", template: "overview", Data: p}, err
}

// warnings bounds a list, and masks secrets in it.
func (d *dashboard) warnings(all []string) []string {
	const maxWarnings = 50
	kept, more := first(all, maxWarnings)
	var masked []string
	for _, w := range kept {
		masked = append(masked, d.Secrets.Text(w))
	}
	if more > 0 {
		masked = append(masked, fmt.Sprintf("and %d more", more))
	}
	return masked
}

// headline says in a few words how things stand.
func headline(t tally, noun string) string {
	troubled := 0
	for s, n := range t {
		if broken(s) {
			troubled += n
		}
	}
	switch all := count(t.Total(), noun); {
	case troubled == 1:
		return "1 of " + all + " needs attention"
	case troubled > 1:
		return number(troubled) + " of " + all + " need attention"
	case t.Ready() < t.Total():
		return number(t.Ready()) + " of " + all + " ready"
	case t.Total() == 1:
		return "Your " + noun + " is ready"
	default:
		return "All " + all + " are ready"
	}
}
