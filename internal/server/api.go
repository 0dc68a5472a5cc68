package server

import (
	"net/http"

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
