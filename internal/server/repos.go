package server

import (
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

func (a *API) listRepos(c echo.Context) (page status.Page[status.Repo], err error) {
	snapshot := a.Config.Current()
	all, err := visible(c, snapshot.RepoNames(), namespaceOf)
	if err != nil {
		return page, err
	}
	warnings, err := visible(c, snapshot.Warnings, func(string) string { return "" })
	if err != nil {
		return page, err
	}
	deleting, err := visible(c, snapshot.DeletingNames(), namespaceOf)
	if err != nil {
		return page, err
	}
	names, err := paginate(c, all, nameKey)
	if err != nil {
		return page, err
	}
	page = status.Page[status.Repo]{Items: []status.Repo{}, Next: names.Next}
	for _, w := range warnings {
		page.Warnings = append(page.Warnings, a.Secrets.Text(w))
	}
	for _, name := range slices.SortedFunc(slices.Values(deleting), model.Name.Compare) {
		page.Warnings = append(page.Warnings, beingDeleted(name))
	}
	refusals, err := a.Refusals(c.Request().Context(), callerOf(c), names.Items...)
	if err != nil {
		return page, err
	}
	err = status.Each(c.Request().Context(), a.Store, names.Items, func(v status.View) {
		repo := a.RepoStatus(snapshot, v)
		repo.RefusedWebhooks = refusals[v.Name]
		page.Items = append(page.Items, repo)
	})
	return page, err
}

// RepoStatus sums up a GitRepo of the snapshot.
func (a *API) RepoStatus(snapshot *config.Snapshot, v status.View) status.Repo {
	return v.Repo(snapshot.Repo(v.Name), snapshot.WebhookSecrets(a.Gathered))
}

func (a *API) getRepo(c echo.Context) (status.Repo, error) {
	snapshot := a.Config.Current()
	v, err := a.view(c, snapshot)
	if err != nil {
		return status.Repo{}, err
	}
	repo := a.RepoStatus(snapshot, v)
	refusals, err := a.Refusals(c.Request().Context(), callerOf(c), v.Name)
	repo.RefusedWebhooks = refusals[v.Name]
	return repo, err
}

func (a *API) listDeployments(c echo.Context) (page status.Page[status.Deployment], err error) {
	v, err := a.view(c, a.Config.Current())
	if err != nil {
		return page, err
	}
	unwanted, err := deploymentFilter(c)
	if err != nil {
		return page, err
	}
	return paginateWithout(c, v.Deployments(), func(d status.Deployment) string { return d.Bundle + " " + d.Cluster }, unwanted)
}

func (a *API) listHistory(c echo.Context) (history status.History, err error) {
	name := repoName(c)
	if a.Config.Current().Repo(name) == nil {
		return history, a.noSuchRepo(name)
	}
	events, err := a.Store.Events(c.Request().Context(), name)
	if err != nil {
		return history, err
	}
	if c.QueryParam("next") == "" {
		history.Actions = status.Actions(events)
	}
	history.Page, err = paginate(c, status.Timelines(events), func(t status.Timeline) string { return newestFirst(t.Seen) })
	return history, err
}

// view reads the state of the GitRepo that the path names.
func (a *API) view(c echo.Context, snapshot *config.Snapshot) (v status.View, err error) {
	name := repoName(c)
	if snapshot.Repo(name) == nil {
		return v, a.noSuchRepo(name)
	}
	return status.Read(c.Request().Context(), a.Store, name)
}

// listParam returns the values of a query parameter, which may be repeated or be a list with commas.
func listParam(c echo.Context, param string) []string {
	return strings.FieldsFunc(strings.Join(c.QueryParams()[param], ","), func(r rune) bool { return r == ',' })
}

// allows reports whether a filter lets a value through. An empty one lets all through.
func allows(filter []string, value string) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}

// deploymentFilter returns a test for the deployments that the query's state, bundle and cluster leave out.
func deploymentFilter(c echo.Context) (unwanted func(status.Deployment) bool, err error) {
	states, bundles, clusters := listParam(c, "state"), listParam(c, "bundle"), listParam(c, "cluster")
	for i, text := range states {
		known := slices.IndexFunc(model.States(), func(s model.State) bool { return strings.EqualFold(string(s), text) })
		if known < 0 {
			return nil, refuse(http.StatusBadRequest, "there is no state %q; the states are %v", text, model.States())
		}
		states[i] = string(model.States()[known])
	}
	return func(d status.Deployment) bool {
		return !allows(states, string(d.State)) || !allows(bundles, d.Bundle) || !allows(clusters, d.Cluster)
	}, nil
}
