package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/labstack/echo/v4"
	"k8s.io/apimachinery/pkg/util/sets"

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

func matchNamespace(m webhook.Match) string { return repoNamespace(m.Repo) }

func repoNamespace(repo string) string {
	name, _ := model.ParseName(repo)
	return name.Namespace
}

func (a *API) listDeliveries(c echo.Context) (page status.Page[webhook.Delivery], err error) {
	results := listParam(c, "result")
	for _, result := range results {
		if !slices.Contains(webhook.Results(), result) {
			return page, refuse(http.StatusBadRequest, "there is no result %q; the results are %v", result, webhook.Results())
		}
	}
	deliveries, err := a.visibleDeliveries(c)
	if err != nil {
		return page, err
	}
	deliveries = slices.DeleteFunc(deliveries, func(d webhook.Delivery) bool { return !allows(results, d.Result) })
	if wanted := c.QueryParam("repo"); wanted != "" || c.QueryParam("namespace") != "" {
		asked := func(repo string) bool {
			return (wanted == "" || repo == wanted) && !filteredOut(c, repoNamespace(repo))
		}
		deliveries = slices.DeleteFunc(deliveries, func(d webhook.Delivery) bool { return !slices.ContainsFunc(d.Concerns(), asked) })
		if !slices.Equal(results, []string{webhook.ResultRefused}) {
			deliveries = withFewUnverified(deliveries)
		}
	}
	return paginate(c, deliveries, func(d webhook.Delivery) string { return newestFirst(d.Time) })
}

// withFewUnverified keeps only the first few that anyone may have sent, so that they cannot push a GitRepo's real ones off a page.
func withFewUnverified(deliveries []webhook.Delivery) (kept []webhook.Delivery) {
	const few = 10
	unverified := 0
	for _, d := range deliveries {
		if !d.Verified {
			unverified++
		}
		if d.Verified || unverified <= few {
			kept = append(kept, d)
		}
	}
	return kept
}

// Refusals returns the refused webhooks of each GitRepo that has any. Like the unverified
// deliveries themselves, they are only for a caller who may read every namespace.
func (a *API) Refusals(ctx context.Context, who *Caller, repos ...model.Name) (map[model.Name]*status.Refusals, error) {
	if all, err := who.MayRead(ctx, ""); !all || err != nil {
		return nil, err
	}
	deliveries, err := a.Store.ClaimingDeliveries(ctx)
	if len(deliveries) == 0 || err != nil {
		return nil, err
	}
	claimed := sets.New[string]()
	for _, d := range deliveries {
		claimed.Insert(d.Claims...)
	}
	repos = slices.DeleteFunc(slices.Clone(repos), func(repo model.Name) bool { return !claimed.Has(repo.String()) })
	heads, err := a.Store.Heads(ctx, repos)
	found := map[model.Name]*status.Refusals{}
	for i, head := range heads {
		if r := status.RefusalsOf(repos[i], head.HookAt, time.Now(), deliveries); r != nil {
			found[repos[i]] = r
		}
	}
	return found, err
}

// LatestRefusals is Refusals for the few GitRepos whose webhooks were refused last.
func (a *API) LatestRefusals(ctx context.Context, who *Caller) ([]status.Refusals, error) {
	const few = 5
	found, err := a.Refusals(ctx, who, a.Config.Current().RepoNames()...)
	var all []status.Refusals
	for _, r := range found {
		all = append(all, *r)
	}
	slices.SortFunc(all, func(a, b status.Refusals) int { return cmp.Or(b.Last.Compare(a.Last), cmp.Compare(a.Repo, b.Repo)) })
	return all[:min(len(all), few)], err
}
