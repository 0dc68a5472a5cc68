package server

import (
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/webhook"
)

// visibleDeliveries lists the log, newest first. A caller who may not read every namespace
// gets the deliveries that concerned their GitRepos, told as if there were no others.
func (a *API) visibleDeliveries(c echo.Context) ([]webhook.Delivery, error) {
	deliveries, err := a.Store.Deliveries(c.Request().Context())
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(deliveries, func(a, b webhook.Delivery) int { return b.Time.Compare(a.Time) })
	if all, err := callerOf(c).MayRead(c.Request().Context(), ""); all || err != nil {
		return deliveries, err
	}
	var matches []webhook.Match
	for _, d := range deliveries {
		matches = append(matches, d.Matches...)
	}
	if matches, err = visible(c, matches, matchNamespace); err != nil {
		return nil, err
	}
	theirs := map[string]bool{}
	for _, m := range matches {
		theirs[m.Repo] = true
	}
	var own []webhook.Delivery
	for _, d := range deliveries {
		if kept := slices.DeleteFunc(slices.Clone(d.Matches), func(m webhook.Match) bool { return !theirs[m.Repo] }); len(kept) > 0 {
			own = append(own, d.Only(kept))
		}
	}
	return own, nil
}

func matchNamespace(m webhook.Match) string {
	name, _ := model.ParseName(m.Repo)
	return name.Namespace
}

func (a *API) listDeliveries(c echo.Context) (status.Page[webhook.Delivery], error) {
	deliveries, err := a.visibleDeliveries(c)
	if err != nil {
		return status.Page[webhook.Delivery]{}, err
	}
	if repo := c.QueryParam("repo"); repo != "" || c.QueryParam("namespace") != "" {
		asked := func(m webhook.Match) bool {
			return (repo == "" || m.Repo == repo) && !filteredOut(c, matchNamespace(m))
		}
		deliveries = slices.DeleteFunc(deliveries, func(d webhook.Delivery) bool { return !slices.ContainsFunc(d.Matches, asked) })
	}
	results := listParam(c, "result")
	deliveries = slices.DeleteFunc(deliveries, func(d webhook.Delivery) bool { return !allows(results, d.Result) })
	return paginate(c, deliveries, func(d webhook.Delivery) string { return newestFirst(d.Time) })
}
