package server

import (
	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/status"
)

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

func (a *API) listClusters(c echo.Context) (status.Page[status.Cluster], error) {
	clusters, err := a.clusterStatuses(c)
	if err != nil {
		return status.Page[status.Cluster]{}, err
	}
	return paginate(c, clusters, func(c status.Cluster) string { return c.Namespace + " " + c.Name })
}
