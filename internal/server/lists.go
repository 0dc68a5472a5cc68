package server

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/webhook"
)

func namespaceOf(n model.Name) string { return n.Namespace }
func nameKey(n model.Name) string     { return n.Namespace + " " + n.Name }

// chosen is visible, and also leaves out what the query parameter namespace does not name.
func chosen(c echo.Context, names []model.Name) ([]model.Name, error) {
	return visible(c, slices.DeleteFunc(slices.Clone(names), func(n model.Name) bool { return unasked(c, n.Namespace) }), namespaceOf)
}

func unasked(c echo.Context, namespace string) bool {
	asked := c.QueryParam("namespace")
	return asked != "" && asked != namespace
}

// clusterStatuses lists by name the Clusters that the caller may read.
func (a *API) clusterStatuses(c echo.Context) ([]status.Cluster, error) {
	ctx, snapshot := c.Request().Context(), a.Config.Current()
	names, err := chosen(c, snapshot.ClusterNames())
	if err != nil {
		return nil, err
	}
	checks, err := a.Store.Checks(ctx)
	if err != nil {
		return nil, err
	}
	counts, err := a.Store.HostedCounts(ctx, names)
	clusters := make([]status.Cluster, len(names))
	for i, name := range names {
		clusters[i] = status.ClusterOf(snapshot.Cluster(name), checks[name], counts[i])
	}
	return clusters, err
}

func (a *API) clusterPage(c echo.Context) (status.Page[status.Cluster], error) {
	clusters, err := a.clusterStatuses(c)
	if err != nil {
		return status.Page[status.Cluster]{}, err
	}
	return paginate(c, clusters, func(c status.Cluster) string { return c.Namespace + " " + c.Name })
}

// visibleDeliveries lists the log, newest first. A caller who may not read every namespace
// gets the deliveries that concerned their GitRepos, told as if there were no others.
func (a *API) visibleDeliveries(c echo.Context) ([]webhook.Delivery, error) {
	deliveries, err := a.Store.Deliveries(c.Request().Context())
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(deliveries, func(a, b webhook.Delivery) int { return b.Time.Compare(a.Time) })
	if all, err := callerOf(c).may(c.Request().Context(), read, ""); all || err != nil {
		return deliveries, err
	}
	var own []webhook.Delivery
	for _, d := range deliveries {
		matches, err := visible(c, d.Matches, matchNamespace)
		if err != nil {
			return nil, err
		}
		if len(matches) > 0 {
			own = append(own, d.Only(matches))
		}
	}
	return own, nil
}

func matchNamespace(m webhook.Match) string {
	name, _ := model.ParseName(m.Repo)
	return name.Namespace
}

func (a *API) deliveryPage(c echo.Context) (status.Page[webhook.Delivery], error) {
	deliveries, err := a.visibleDeliveries(c)
	if err != nil {
		return status.Page[webhook.Delivery]{}, err
	}
	if repo := c.QueryParam("repo"); repo != "" || c.QueryParam("namespace") != "" {
		asked := func(m webhook.Match) bool { return (repo == "" || m.Repo == repo) && !unasked(c, matchNamespace(m)) }
		deliveries = slices.DeleteFunc(deliveries, func(d webhook.Delivery) bool { return !slices.ContainsFunc(d.Matches, asked) })
	}
	return paginate(c, deliveries, func(d webhook.Delivery) string { return newestFirst(d.Time) })
}

// filterDeployments keeps those that the query's state, bundle and cluster allow. Each may be a list with commas.
func filterDeployments(c echo.Context, all []status.Deployment) ([]status.Deployment, error) {
	wanted := func(param string) []string {
		return strings.FieldsFunc(strings.Join(c.QueryParams()[param], ","), func(r rune) bool { return r == ',' })
	}
	states, bundles, clusters := wanted("state"), wanted("bundle"), wanted("cluster")
	for i, text := range states {
		known := slices.IndexFunc(model.States(), func(s model.State) bool { return strings.EqualFold(string(s), text) })
		if known < 0 {
			return nil, echo.NewHTTPError(http.StatusBadRequest, fmt.Sprintf("there is no state %q; the states are %v", text, model.States()))
		}
		states[i] = string(model.States()[known])
	}
	allows := func(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
	var kept []status.Deployment
	for _, d := range all {
		if allows(states, string(d.State)) && allows(bundles, d.Bundle) && allows(clusters, d.Cluster) {
			kept = append(kept, d)
		}
	}
	return kept, nil
}
