package server

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

// approve lets the stages that wait go ahead, or else a mass removal, for the
// GitRepo that the path names. One approval never covers both.
func (a *API) approve(c echo.Context) (status.Approval, error) {
	var request status.ApprovalRequest
	if err := decode(c, smallBody, &request); err != nil {
		return status.Approval{}, badRequest(err, `a body that is empty or at most 4 KiB of {"bundle", "stage", "commit", "removals"}`)
	}
	v, err := a.viewWithOrphans(c)
	if err != nil {
		return status.Approval{}, err
	}
	conflict := func(format string, args ...any) (status.Approval, error) {
		return status.Approval{}, refuse(http.StatusConflict, format, args...)
	}
	out := status.Approval{Page: status.Page[status.Removal]{Items: []status.Removal{}}, Commit: v.State.Plan.Commit}
	removals, asked := v.HeldRemovals(a.configured), v.Asked()
	stages := slices.DeleteFunc(slices.Clone(asked), func(s status.Asked) bool {
		return (request.Bundle != "" && s.Bundle != request.Bundle) || (request.Stage != "" && s.Stage != request.Stage)
	})
	narrowed := request.Bundle != "" || request.Stage != ""
	ambiguous := !narrowed && !request.Removals && len(removals) > 0 && len(stages) > 0
	switch {
	case request.Removals && narrowed:
		return out, echo.NewHTTPError(http.StatusBadRequest, "approve either removals or a stage, not both")
	case !strings.HasPrefix(out.Commit, strings.ToLower(request.Commit)):
		return conflict("GitRepo %s is at commit %s, not %q; nothing was approved", v.Name, model.Short(out.Commit), request.Commit)
	case ambiguous:
		return conflict("both %s and the removal of %d deployments await approval: say which, with --stage or --removals", describeAsked(stages), len(removals))
	case !narrowed && len(removals) > 0:
		out.Items = abridged(removals)
		return out, a.approveRemovals(c, out.Commit, removals)
	case !request.Removals && len(stages) > 0:
		out.Stages = stages
		return out, a.approveStages(c, out.Commit, stages)
	case len(asked) > 0:
		return conflict("that does not await approval; what does is %s", describeAsked(asked))
	}
	return conflict("nothing of GitRepo %s that the request covers awaits approval", v.Name)
}

func describeAsked(stages []status.Asked) string {
	text := fmt.Sprintf("stage %s of bundle %s", stages[0].Stage, stages[0].Bundle)
	if len(stages) > 1 {
		text += fmt.Sprintf(", and %d more", len(stages)-1)
	}
	return text
}

func (a *API) approveStages(c echo.Context, commit string, stages []status.Asked) error {
	var tx queue.Tx
	for _, s := range stages {
		for cluster, generation := range s.Generations {
			state.Approve(&tx, model.Deployment{Repo: repoName(c), Slot: model.Slot{Cluster: cluster, Bundle: s.Bundle}}, generation)
		}
	}
	return a.commitApproval(c, &tx, commit, describeAsked(stages))
}

func (a *API) approveRemovals(c echo.Context, commit string, removals []status.Removal) error {
	var tx queue.Tx
	for _, r := range removals {
		state.Approve(&tx, model.Deployment{Repo: repoName(c), Slot: model.Slot{Cluster: r.Cluster, Bundle: r.Bundle}}, r.Generation)
	}
	return a.commitApproval(c, &tx, commit, fmt.Sprintf("the removal of %d deployments", len(removals)))
}

func (a *API) commitApproval(c echo.Context, tx *queue.Tx, commit, what string) error {
	name, by := repoName(c), callerOf(c).Name
	state.PutEvent(tx, name, model.Event{Time: time.Now(), Commit: commit, Step: model.WasApproved, Message: what, By: by})
	tx.Add(queue.Changes, state.PlanKey(name))
	if err := a.Queue.Commit(c.Request().Context(), tx); err != nil {
		return err
	}
	a.Log.Info("approved", "gitrepo", name.String(), "what", what, "by", by, "from", c.Request().RemoteAddr)
	return nil
}
