package server

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// controlPatience is how long workers have to take a request on, and
	// controlGrace how much longer one that has done so may need.
	controlPatience = 20 * time.Second
	controlGrace    = 8 * time.Second
	controlPoll     = 25 * time.Millisecond
)

// RollbackRequest is the optional body of a rollback.
type RollbackRequest struct {
	// To is a commit, or the first digits of one in the history.
	To string `json:"to,omitempty"`
}

// ControlResponse is the body of a control's reply. Error repeats the message unless the status is 2xx.
type ControlResponse struct {
	model.ControlReply
	Error string `json:"error,omitempty"`
}

func (a *API) serveControl(kind model.Kind, action model.Control) echo.HandlerFunc {
	return func(c echo.Context) error {
		var request RollbackRequest
		body, want := any(&struct{}{}), "an empty body"
		if action == model.Rollback {
			body, want = &request, `a body that is empty or {"to": "COMMIT"}`
		}
		if err := decode(c, smallBody, body); err != nil {
			return badRequest(err, want)
		}
		reply, err := a.control(c.Request().Context(), callerOf(c), model.Subject{Kind: kind, Name: repoName(c)}, action, request.To)
		if err != nil {
			return err
		}
		switch reply.Result {
		case model.ControlDone, model.ControlUnchanged:
			return c.JSON(http.StatusOK, ControlResponse{ControlReply: reply})
		case model.ControlFailed:
			return c.JSON(http.StatusBadGateway, ControlResponse{reply, reply.Message})
		default:
			return c.JSON(http.StatusConflict, ControlResponse{reply, reply.Message})
		}
	}
}

var commitPrefix = regexp.MustCompile(`^[0-9a-f]{4,40}$`)

// control checks the caller's rights, and carries an action out. Only a rollback
// takes a commit. A refusal that a worker gives is a reply, and not an error.
func (a *API) control(ctx context.Context, who *Caller, subject model.Subject, action model.Control, to string) (reply model.ControlReply, err error) {
	v := act
	if subject.Kind == model.ClusterKind {
		v = actOnClusters
	}
	if ok, err := who.may(ctx, v, subject.Name.Namespace); err != nil {
		return reply, err
	} else if !ok {
		return reply, refuse(http.StatusForbidden, "%s may not update %ss in namespace %q", who.Name, subject.Kind, subject.Name.Namespace)
	}
	if _, ok := a.Config.Current().Controls(subject); !ok {
		return reply, refuse(http.StatusNotFound, "there is no %s %q", subject.Kind, subject.Name.String())
	}
	request := model.ControlRequest{Action: action, Kind: subject.Kind, To: strings.ToLower(strings.TrimSpace(to)), By: model.Clip(who.Name)}
	if to != "" && !commitPrefix.MatchString(request.To) {
		return reply, refuse(http.StatusBadRequest, "%.60q is not a commit: give 4 to 40 hexadecimal digits of its id", to)
	}
	switch {
	case action != model.Sync:
		reply, err = a.askWorker(ctx, state.NewCall(state.ControlJob, subject.Name), request)
	case subject.Kind == model.ClusterKind:
		reply, err = a.syncCluster(ctx, subject.Name, request.By)
	default:
		reply, err = a.syncRepo(ctx, subject.Name, request.By)
	}
	if err == nil {
		a.Log.Info("control", "action", string(action), "subject", subject.String(), "by", request.By, "result", string(reply.Result))
	}
	return reply, err
}

// askWorker withdraws the request if it gives up, or if the caller does.
func (a *API) askWorker(ctx context.Context, call state.Call, request model.ControlRequest) (model.ControlReply, error) {
	var tx queue.Tx
	state.PutRequest(&tx, queue.Changes, call, request, controlPatience+controlGrace/2)
	err := a.Queue.Commit(ctx, &tx)
	if err == nil {
		if reply, ok := a.awaitControl(ctx, call, controlPatience); ok {
			return reply, nil
		}
	}
	withdrawing, cancel := context.WithTimeout(context.WithoutCancel(ctx), readyTimeout)
	defer cancel()
	withdrawn, _ := a.Store.Claim(withdrawing, call) // without Redis, the request expires
	switch {
	case err != nil:
		return model.ControlReply{}, err
	case withdrawn:
		return model.ControlReply{}, refuse(http.StatusGatewayTimeout,
			"no worker answered within %s, so the request was withdrawn and nothing has changed; is a worker running?", controlPatience)
	}
	if reply, ok := a.awaitControl(ctx, call, controlGrace); ok {
		return reply, nil
	}
	return model.ControlReply{}, echo.NewHTTPError(http.StatusGatewayTimeout,
		"a worker or Redis failed during the request, which may have taken effect and will not do so later: look at the status before you ask again")
}

// awaitControl outlasts a brief failure of Redis.
func (a *API) awaitControl(ctx context.Context, call state.Call, patience time.Duration) (model.ControlReply, bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return model.ControlReply{}, false
		case <-time.After(controlPoll):
		}
		if reply, ok, _ := state.Answer[model.ControlReply](ctx, a.Store, call); ok {
			return reply, true
		}
	}
}
