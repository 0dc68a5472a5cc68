package server

import (
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"net/http"
	"sort"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

// API is the port that serves status.
type API struct {
	Base
	Config  *config.Live
	Queue   *queue.Queue
	Store   *state.Store
	Metrics prometheus.Gatherer
	// Gathered is as for config.Snapshot.WebhookSecrets.
	Gathered model.Name
	// Token may do everything, and ReadToken may read everything. Reviewer, if
	// set, admits Kubernetes' tokens. On Loopback, with neither token, no login is needed.
	Token, ReadToken string
	Reviewer         *Reviewer
	Loopback         bool
}

// Handler returns the routes.
func (a *API) Handler() http.Handler {
	e := a.Monitor(a.Metrics)
	e.Use(a.authorize)
	e.GET("/api/v1/repos", a.listRepos)
	e.GET("/api/v1/repos/:namespace/:name", a.getRepo)
	e.GET("/api/v1/repos/:namespace/:name/deployments", a.listDeployments)
	e.GET("/api/v1/repos/:namespace/:name/history", a.listHistory)
	e.GET("/api/v1/repos/:namespace/:name/removals", a.listRemovals)
	e.POST("/api/v1/repos/:namespace/:name/removals", a.remove)
	e.POST("/api/v1/repos/:namespace/:name/approve", a.approve)
	e.GET("/api/v1/orphans", a.listOrphans)
	e.GET("/api/v1/repos/:namespace/:name/commits/:hash", answer(func(c echo.Context) (status.Commit, error) {
		return a.repoCommit(c.Request().Context(), repoName(c), c.Param("hash"))
	}))
	e.GET("/api/v1/commits/:hash", answer(func(c echo.Context) (status.Whereabouts, error) { return a.whereabouts(c, c.Param("hash")) }))
	e.GET("/api/v1/clusters", answer(a.clusterPage))
	e.GET("/api/v1/deliveries", answer(a.deliveryPage))
	e.GET("/api/v1/queue", answer(a.queueStatus))
	e.POST("/api/v1/queue/retry", a.postRetry)
	e.GET("/api/v1/openapi.json", getOpenAPI)
	a.controlRoutes(e)
	a.previewRoutes(e)
	return e
}

func (a *API) listRepos(c echo.Context) error {
	snapshot := a.Config.Current()
	all, err := visible(c, snapshot.RepoNames(), namespaceOf)
	if err != nil {
		return err
	}
	warnings, err := visible(c, snapshot.Warnings, func(string) string { return "" })
	if err != nil {
		return err
	}
	names, err := paginate(c, all, nameKey)
	if err != nil {
		return err
	}
	page := status.Page[status.Repo]{Items: []status.Repo{}, Next: names.Next}
	err = status.Each(c.Request().Context(), a.Store, names.Items, func(v status.View) {
		page.Items = append(page.Items, a.repo(snapshot, v))
	})
	if err != nil {
		return err
	}
	for _, w := range warnings {
		page.Warnings = append(page.Warnings, a.Secrets.Text(w))
	}
	return c.JSON(http.StatusOK, page)
}

func (a *API) repo(snapshot *config.Snapshot, v status.View) status.Repo {
	return v.Repo(snapshot.Repo(v.Name), snapshot.WebhookSecrets(a.Gathered))
}

func (a *API) getRepo(c echo.Context) error {
	snapshot := a.Config.Current()
	v, err := a.view(c, snapshot)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, a.repo(snapshot, v))
}

func (a *API) listDeployments(c echo.Context) error {
	v, err := a.view(c, a.Config.Current())
	if err != nil {
		return err
	}
	deployments, err := filterDeployments(c, v.Deployments())
	if err != nil {
		return err
	}
	page, err := paginate(c, deployments, func(d status.Deployment) string { return d.Bundle + " " + d.Cluster })
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, page)
}

// answer makes a handler of a method that returns the body of a reply.
func answer[T any](body func(echo.Context) (T, error)) echo.HandlerFunc {
	return func(c echo.Context) error {
		value, err := body(c)
		if err != nil {
			return err
		}
		return c.JSON(http.StatusOK, value)
	}
}

func (a *API) listHistory(c echo.Context) error {
	name := repoName(c)
	if a.Config.Current().Repo(name) == nil {
		return noSuchRepo(name)
	}
	events, err := a.Store.Events(c.Request().Context(), name)
	if err != nil {
		return err
	}
	page, err := paginate(c, status.Timelines(events), func(t status.Timeline) string { return newestFirst(t.Seen) })
	if err != nil {
		return err
	}
	history := status.History{Page: page}
	if c.QueryParam("next") == "" {
		history.Actions = status.Actions(events)
	}
	return c.JSON(http.StatusOK, history)
}

func noSuchRepo(name model.Name) error {
	return echo.NewHTTPError(http.StatusNotFound, fmt.Sprintf("there is no GitRepo %q", name.String()))
}

func repoName(c echo.Context) model.Name {
	return model.Name{Namespace: c.Param("namespace"), Name: c.Param("name")}
}

// view reads the state of the GitRepo that the path names.
func (a *API) view(c echo.Context, snapshot *config.Snapshot) (v status.View, err error) {
	name := repoName(c)
	if snapshot.Repo(name) == nil {
		return v, noSuchRepo(name)
	}
	return a.read(c.Request().Context(), name)
}

func (a *API) read(ctx context.Context, name model.Name) (v status.View, err error) {
	err = status.Each(ctx, a.Store, []model.Name{name}, func(found status.View) { v = found })
	return v, err
}

const (
	defaultLimit = 500
	maxLimit     = 5000
)

// paginate cuts a page from items, which must be sorted by key. A cursor is a
// key, so that changes between two pages neither repeat nor skip an item.
func paginate[T any](c echo.Context, items []T, key func(T) string) (status.Page[T], error) {
	limit := defaultLimit
	if text := c.QueryParam("limit"); text != "" {
		var err error
		if limit, err = strconv.Atoi(text); err != nil || limit < 1 || limit > maxLimit {
			return status.Page[T]{}, echo.NewHTTPError(http.StatusBadRequest, fmt.Sprintf("limit must be a number from 1 to %d", maxLimit))
		}
	}
	after, err := cursors.DecodeString(c.QueryParam("next"))
	if err != nil {
		return status.Page[T]{}, echo.NewHTTPError(http.StatusBadRequest, "next must be the value that the previous page gave")
	}
	start := sort.Search(len(items), func(i int) bool { return key(items[i]) > string(after) })
	end := min(start+limit, len(items))
	page := status.Page[T]{Items: append([]T{}, items[start:end]...)}
	if end < len(items) {
		page.Next = cursors.EncodeToString([]byte(key(items[end-1])))
	}
	return page, nil
}

var cursors = base64.RawURLEncoding

// newestFirst is a key that sorts later times before earlier ones.
func newestFirst(t time.Time) string { return fmt.Sprintf("%019d", math.MaxInt64-t.UnixNano()) }
