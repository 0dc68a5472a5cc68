package server

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

const (
	maxRemovalBody = 16 << 20
	// maxObjectsListed bounds the objects that the reply to an approval or a removal names.
	maxObjectsListed = 10_000
)

func (a *API) configured(cluster model.Name) bool { return a.Config.Current().Cluster(cluster) != nil }

func removalKey(r status.Removal) string {
	return strings.Join([]string{r.Namespace, r.Name, r.Bundle, r.Cluster}, " ")
}

func (a *API) listOrphans(c echo.Context) (page status.Page[status.Removal], err error) {
	names, err := a.Store.Known(c.Request().Context())
	if err == nil {
		names, err = visible(c, names, namespaceOf)
	}
	if err != nil {
		return page, err
	}
	var orphans []status.Removal
	err = status.Each(c.Request().Context(), a.Store, names, func(v status.View) {
		orphans = append(orphans, slices.DeleteFunc(v.Removals(a.configured), func(r status.Removal) bool {
			// The removal of a vanished GitRepo has no other place to show that it fails.
			return r.Action != model.Orphan && a.Config.Current().Repo(v.Name) != nil
		})...)
	})
	if err != nil {
		return page, err
	}
	return paginate(c, orphans, removalKey)
}

// viewWithOrphans reads the state of the GitRepo that the path names, which may have vanished.
func (a *API) viewWithOrphans(c echo.Context) (status.View, error) {
	name := repoName(c)
	v, err := status.Read(c.Request().Context(), a.Store, name)
	if err == nil && len(v.State.Desired) == 0 && a.Config.Current().Repo(name) == nil {
		err = refuse(http.StatusNotFound, "there is no GitRepo %q, and no orphan of one", name.String())
	}
	return v, err
}

func (a *API) listRemovals(c echo.Context) (page status.Page[status.Removal], err error) {
	v, err := a.viewWithOrphans(c)
	if err != nil {
		return page, err
	}
	return paginate(c, v.Removals(a.configured), removalKey)
}

// remove accepts all of the request or none of it.
func (a *API) remove(c echo.Context) (page status.Page[status.Removal], err error) {
	v, err := a.viewWithOrphans(c)
	if err != nil {
		return page, err
	}
	removals, err := requestedRemovals(c, v.Removals(a.configured))
	if err != nil {
		return page, badRequest(err, `a body of at most 16 MiB of {"items": [{"bundle", "cluster", "generation"}]}`)
	}
	page.Items = abridged(removals)
	return page, a.approveRemovals(c, v.State.Plan.Commit, removals)
}

// listedRemoval is an item of a request. It may be as it was listed, but its objects are not decoded.
type listedRemoval struct {
	status.Removal
	Objects json.RawMessage `json:"objects"`
}

// requestedRemovals reads a status.RemovalRequest, or a whole page of a list, and
// returns those of offered that it names.
func requestedRemovals(c echo.Context, offered []status.Removal) (requested []status.Removal, err error) {
	index := map[model.Slot]int{}
	named := make([]bool, len(offered))
	for i, r := range offered {
		index[model.Slot{Cluster: r.Cluster, Bundle: r.Bundle}] = i
	}
	var request struct {
		Items each[listedRemoval] `json:"items"`
		Next  string              `json:"next"`
	}
	request.Items = func(item listedRemoval) error {
		refuseItem := func(code int, why string) error {
			return refuse(code, "bundle %.253q on cluster %.253q %s; nothing was removed", item.Bundle, item.Cluster, why)
		}
		i, ok := index[model.Slot{Cluster: item.Cluster, Bundle: item.Bundle}]
		switch {
		case !ok || offered[i].Generation != item.Generation:
			return refuseItem(http.StatusConflict, "is still wanted, is gone, or has changed since it was shown")
		case named[i]:
			return refuseItem(http.StatusBadRequest, "is named twice")
		}
		named[i] = true
		requested = append(requested, offered[i])
		return nil
	}
	err = decode(c, maxRemovalBody, &request)
	if err == nil && len(requested) == 0 {
		err = errors.New("it has no item")
	}
	return requested, err
}

// abridged keeps every removal, but only counts the objects past the first maxObjectsListed.
func abridged(removals []status.Removal) []status.Removal {
	removals = slices.Clone(removals)
	room := maxObjectsListed
	for i := range removals {
		r := &removals[i]
		n := min(len(r.Objects), room)
		r.MoreObjects += len(r.Objects) - n
		r.Objects = r.Objects[:n]
		room -= n
	}
	return removals
}
