package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/confirm"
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
	if err == nil && v.State.Desired.Len() == 0 && a.Config.Current().Repo(name) == nil {
		err = refuse(http.StatusNotFound, "there is no %s %q, and no orphan of one", name.RepoKind(), name.Object().String())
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

// unwanted returns the deployments that a person may have removed, of one bundle or cluster if that is given.
func (a *API) unwanted(v status.View, bundle, cluster string) (awaiting, error) {
	w := awaiting{repo: v.Name, commit: v.State.Plan.Commit}
	w.removals = slices.DeleteFunc(v.Removals(a.configured), func(r status.Removal) bool {
		return (bundle != "" && r.Bundle != bundle) || (cluster != "" && r.Cluster != cluster)
	})
	if len(w.removals) == 0 {
		return w, refuse(http.StatusConflict, "%s has no such deployment left over; one that is still wanted must first leave git or the configuration", v.Name.RepoTitle())
	}
	w.notes = confirm.WindowNotes(a.Config.Current(), v.Name, w.removals, time.Now())
	return w, nil
}

func (a *API) removalQuestion(c echo.Context) (confirm.Question, error) {
	v, err := a.viewWithOrphans(c)
	if err != nil {
		return confirm.Question{}, err
	}
	w, err := a.unwanted(v, c.QueryParam("bundle"), c.QueryParam("cluster"))
	return w.question(), err
}

// remove accepts all of the request or none of it.
func (a *API) remove(c echo.Context) (status.Approval, error) {
	// A GitRepo that is not found may have gone with this very removal, so the request is read all the same.
	v, refusal := a.viewWithOrphans(c)
	request, err := readRemovalRequest(c, v.Removals(a.configured))
	if err != nil {
		return status.Approval{}, cmp.Or(refusal, badRequest(err,
			`a body of at most 16 MiB of either {"items": [{"bundle", "cluster", "generation"}]} or {"expect", "bundle", "cluster"}`))
	}
	w := awaiting{repo: v.Name, commit: v.State.Plan.Commit, removals: request.Items}
	if refusal == nil && request.Expect != "" {
		w, refusal = a.unwanted(v, request.Bundle, request.Cluster)
	}
	return a.grant(c, request.Expect, w, refusal)
}

// listedRemoval is an item of a request. It may be as it was listed, but its objects are not decoded.
type listedRemoval struct {
	status.Removal
	Objects json.RawMessage `json:"objects"`
}

// readRemovalRequest also takes a whole page of a list. The Items that it returns are those of offered that the request names.
func readRemovalRequest(c echo.Context, offered []status.Removal) (status.RemovalRequest, error) {
	var requested []status.Removal
	index := map[model.Slot]int{}
	named := make([]bool, len(offered))
	for i, r := range offered {
		index[model.Slot{Cluster: r.Cluster, Bundle: r.Bundle}] = i
	}
	var request struct {
		status.RemovalRequest
		Items each[listedRemoval] `json:"items"`
		Next  string              `json:"next"`
	}
	request.Items = func(item listedRemoval) error {
		refuseItem := func(code int, why string) error {
			return refuse(code, "bundle %.253q on cluster %.253q %s; nothing was removed by this request", item.Bundle, item.Cluster, why)
		}
		i, ok := index[model.Slot{Cluster: item.Cluster, Bundle: item.Bundle}]
		switch {
		case ok && offered[i].Approved && offered[i].Generation != item.Generation:
			return refuseItem(http.StatusConflict, "is already approved for removal")
		case !ok || offered[i].Generation != item.Generation:
			return refuseItem(http.StatusConflict, "is still wanted, is gone, or has changed since it was shown")
		case named[i]:
			return refuseItem(http.StatusBadRequest, "is named twice")
		}
		named[i] = true
		requested = append(requested, offered[i])
		return nil
	}
	err := decode(c, maxRemovalBody, &request)
	read := request.RemovalRequest
	read.Items = requested
	switch {
	case err != nil:
	case len(requested) > 0 && read.Expect+read.Bundle+read.Cluster != "":
		err = errors.New("it has items and other fields")
	case len(requested) == 0 && read.Expect == "":
		err = errors.New("it has no item")
	}
	return read, err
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
