package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

const maxRequestBody = 16 << 20

func (a *API) configured(cluster model.Name) bool { return a.Config.Current().Cluster(cluster) != nil }

func removalPage(c echo.Context, removals []status.Removal) error {
	page, err := paginate(c, removals, func(r status.Removal) string {
		return strings.Join([]string{r.Namespace, r.Name, r.Bundle, r.Cluster}, " ")
	})
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, page)
}

func (a *API) listOrphans(c echo.Context) error {
	names, err := a.Store.Known(c.Request().Context())
	if err == nil {
		names, err = visible(c, names, namespaceOf)
	}
	if err != nil {
		return err
	}
	var orphans []status.Removal
	err = status.Each(c.Request().Context(), a.Store, names, func(v status.View) {
		orphans = append(orphans, slices.DeleteFunc(v.Removals(a.configured), func(r status.Removal) bool {
			// The removal of a vanished GitRepo has no other place to show that it fails.
			return r.Action != model.Orphan && a.Config.Current().Repo(v.Name) != nil
		})...)
	})
	if err != nil {
		return err
	}
	return removalPage(c, orphans)
}

// remains reads the state of the GitRepo that the path names, which may have vanished.
func (a *API) remains(c echo.Context) (status.View, error) {
	name := repoName(c)
	v, err := status.Read(c.Request().Context(), a.Store, name)
	if err == nil && len(v.State.Desired) == 0 && a.Config.Current().Repo(name) == nil {
		err = echo.NewHTTPError(http.StatusNotFound, fmt.Sprintf("there is no GitRepo %q, and no orphan of one", name.String()))
	}
	return v, err
}

func (a *API) listRemovals(c echo.Context) error {
	v, err := a.remains(c)
	if err != nil {
		return err
	}
	return removalPage(c, v.Removals(a.configured))
}

// remove accepts all of the request or none of it.
func (a *API) remove(c echo.Context) error {
	var request status.RemovalRequest
	if err := json.NewDecoder(http.MaxBytesReader(c.Response(), c.Request().Body, maxRequestBody)).Decode(&request); err != nil || len(request.Items) == 0 {
		return echo.NewHTTPError(http.StatusBadRequest, `the body must be at most 16 MiB of {"items": [{"bundle", "cluster", "generation"}]}, with at least one item`)
	}
	v, err := a.remains(c)
	if err != nil {
		return err
	}
	offered := map[model.Slot]status.Removal{}
	for _, r := range v.Removals(a.configured) {
		offered[model.Slot{Cluster: r.Cluster, Bundle: r.Bundle}] = r
	}
	for i, item := range request.Items {
		r, ok := offered[model.Slot{Cluster: item.Cluster, Bundle: item.Bundle}]
		if !ok || r.Generation != item.Generation {
			return echo.NewHTTPError(http.StatusConflict, fmt.Sprintf(
				"bundle %q on cluster %q is still wanted, is gone, or has changed since it was shown; nothing was removed", item.Bundle, item.Cluster))
		}
		request.Items[i] = r
	}
	if err := a.release(c, v.State.Plan.Commit, request.Items); err != nil {
		return err
	}
	return c.JSON(http.StatusAccepted, status.Page[status.Removal]{Items: request.Items})
}
