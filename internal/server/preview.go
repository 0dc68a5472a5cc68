package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// maxDiffBody holds the largest checkout in base64, and the other fields.
	maxDiffBody  = diff.MaxCheckout/3*4 + 1<<20
	maxRefLength = 255
	// diffBudget bounds the MiB of requests that one receiver has waiting in Redis. Each counts as at least one.
	diffBudget = 256
)

func (a *API) previewRoutes(e *echo.Echo) {
	budget := rate.NewLimiter(rate.Every(diff.MaxWait/diffBudget), diffBudget)
	e.GET("/api/v1/repos/:namespace/:name/paths", a.getPaths)
	e.POST("/api/v1/repos/:namespace/:name/diffs", func(c echo.Context) error { return a.startDiff(c, budget) })
	e.GET("/api/v1/repos/:namespace/:name/diffs/:id", a.getDiff)
}

// getPaths says where a GitRepo's bundles are looked for, so that only those files need be uploaded.
func (a *API) getPaths(c echo.Context) error {
	repo := a.Config.Current().Repo(repoName(c))
	if repo == nil {
		return noSuchRepo(repoName(c))
	}
	return c.JSON(http.StatusOK, plan.ScanSpec(repo))
}

func (a *API) startDiff(c echo.Context, budget *rate.Limiter) error {
	name, snapshot := repoName(c), a.Config.Current()
	if snapshot.Repo(name) == nil {
		return noSuchRepo(name)
	}
	request, err := diffRequest(c)
	if err != nil {
		return err
	}
	for _, cluster := range request.Clusters {
		if snapshot.Cluster(model.Name{Namespace: name.Namespace, Name: cluster}) == nil {
			return echo.NewHTTPError(http.StatusBadRequest, fmt.Sprintf("there is no Cluster %.100q in namespace %s", cluster, name.Namespace))
		}
	}
	if !budget.AllowN(time.Now(), 1+len(request.Checkout)>>20) {
		c.Response().Header().Set("Retry-After", "60")
		return echo.NewHTTPError(http.StatusTooManyRequests, "too many previews have been asked for: try again in a minute")
	}
	errand := state.NewErrand(state.PreviewJob, name)
	pending := diff.Result{ID: errand.ID, Namespace: name.Namespace, Name: name.Name, Outcome: diff.Pending}
	var tx queue.Tx
	state.PutAnswer(&tx, errand, pending, diff.MaxWait+diff.MaxWork) // first, as it deletes the request
	state.PutRequest(&tx, queue.Bulk, errand, request, diff.MaxWait)
	if err := a.Queue.Commit(c.Request().Context(), &tx); err != nil {
		return err
	}
	a.Log.Info("preview asked for", "gitrepo", name.String(), "ref", request.Ref, "by", callerOf(c).name)
	c.Response().Header().Set("Location", "/api/v1/repos/"+name.String()+"/diffs/"+errand.ID)
	return c.JSON(http.StatusAccepted, pending)
}

func diffRequest(c echo.Context) (request diff.Request, err error) {
	decoder := json.NewDecoder(http.MaxBytesReader(c.Response(), c.Request().Body, maxDiffBody))
	decoder.DisallowUnknownFields()
	var problem string
	switch err := decoder.Decode(&request); {
	case errors.As(err, new(*http.MaxBytesError)) || len(request.Checkout) > diff.MaxCheckout:
		return request, echo.NewHTTPError(http.StatusRequestEntityTooLarge, diff.ErrCheckoutSize.Error())
	case err != nil:
		problem = fmt.Sprintf(`the body must be {"ref", "checkout", "clusters"}, each of them optional: %.200v`, err)
	case request.Ref != "" && len(request.Checkout) > 0:
		problem = "give a ref or a checkout, not both"
	case len(request.Ref) > maxRefLength || strings.ContainsFunc(request.Ref, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
		problem = fmt.Sprintf("%.100q is not the name of a branch, tag or commit", request.Ref)
	default:
		return request, nil
	}
	return request, echo.NewHTTPError(http.StatusBadRequest, problem)
}

// getDiff needs the right to act, as a preview shows what a chart of the asker's choosing has looked up.
func (a *API) getDiff(c echo.Context) error {
	name, ctx := repoName(c), c.Request().Context()
	if ok, err := callerOf(c).may(ctx, act, name.Namespace); err != nil {
		return err
	} else if !ok {
		return echo.NewHTTPError(http.StatusForbidden, fmt.Sprintf("this token may not %s GitRepos in namespace %q, which a preview needs", act, name.Namespace))
	}
	result, found, err := state.Answer[diff.Result](ctx, a.Store, state.Errand{Kind: state.PreviewJob, Subject: name, ID: c.Param("id")})
	if err != nil {
		return err
	}
	if !found {
		return echo.NewHTTPError(http.StatusNotFound, "there is no such preview: it has expired, or Redis has lost it; ask for it again")
	}
	return c.JSON(http.StatusOK, result)
}
