package dashboard

import (
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/webhook"
)

const deliveryRows = 30

type deliveryRow struct {
	webhook.Delivery
	State       model.State
	MoreMatches int
}

// deliveryStates gives each result of a delivery its icon and colour.
var deliveryStates = map[string]model.State{
	webhook.ResultFailed: model.Failed, webhook.ResultRefused: model.Failed, webhook.ResultIgnored: model.Pending,
	webhook.ResultDuplicate: model.Pending, webhook.ResultQueued: model.Ready,
}

func (d *dashboard) deliveries(v *visit) (page, error) {
	deliveries, err := callAll[webhook.Delivery](d, v, "/deliveries")
	if err != nil {
		return page{}, err
	}
	p := list[deliveryRow]{Hint: "Filter by URL, ref or commit"}
	matches := v.matcher()
	chosen := v.Param("state")
	found := map[string]int{}
	total := 0
	for _, delivery := range deliveries {
		texts := slices.Concat([]string{delivery.URL, delivery.Provider, delivery.ID, delivery.Reason}, delivery.Refs, delivery.Commits(""))
		for _, m := range delivery.Matches {
			texts = append(texts, m.Repo)
		}
		if !matches(texts...) {
			continue
		}
		total++
		found[delivery.Result]++
		if chosen == "" || chosen == delivery.Result {
			const maxMatches = 20
			row := deliveryRow{Delivery: delivery, State: deliveryStates[delivery.Result]}
			row.Matches, row.MoreMatches = first(delivery.Matches, maxMatches)
			p.Items = append(p.Items, row)
		}
	}
	p.Chips = []chip{{Label: "All", URL: v.With("state", ""), Count: total, On: chosen == ""}}
	for _, result := range []string{webhook.ResultFailed, webhook.ResultRefused, webhook.ResultIgnored, webhook.ResultDuplicate, webhook.ResultQueued} {
		if found[result] > 0 || result == chosen {
			p.Chips = append(p.Chips, chip{sentence(result), v.With("state", result), deliveryStates[result], found[result], result == chosen})
		}
	}
	p.Items, p.Pager = paged(v, "page", "Deliveries", p.Items, deliveryRows)
	return page{Title: "Deliveries", Section: "/deliveries", template: "deliveries", Data: p}, nil
}

// pathOf is the page of a GitRepo given as "namespace/name".
func pathOf(repo string) string {
	namespace, name, _ := strings.Cut(repo, "/")
	return repoPath(namespace, name)
}
