package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/confirm"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

func expectOf(t *testing.T, routes http.Handler, path string) string {
	t.Helper()
	var q confirm.Question
	succeed(t, json.Unmarshal(ask(t, routes, "GET "+path, "", http.StatusOK), &q))
	return q.Expect
}

func TestAnExpectationHoldsOnlyForItsOwnAction(t *testing.T) {
	t.Parallel()
	a := openAPI(t, "shop", "other")
	holdRemovals(t, a, 2)
	routes := a.Handler()
	for _, path := range []string{"/approve", "/removals", "/sync", "/pause", "/resume", "/rollback"} {
		ask(t, routes, "POST "+shopPath+path, `{"expect": "made up"}`, http.StatusBadRequest)
	}
	for path, question := range map[string]string{
		"/removals": shopPath + "/questions/remove?bundle=b0", "/approve": shopPath + "/questions/sync", "/sync": "/api/v1/repos/default/other/questions/sync",
	} {
		ask(t, routes, "POST "+shopPath+path, fmt.Sprintf(`{"expect": %q}`, expectOf(t, routes, question)), http.StatusConflict)
	}
	one := expectOf(t, routes, shopPath+"/questions/remove?bundle=b0")
	ask(t, routes, "POST "+shopPath+"/removals", fmt.Sprintf(`{"expect": %q, "items": [{"bundle": "b1", "cluster": "local", "generation": 1}]}`, one), http.StatusBadRequest)
	wantNothingApproved(t, a)
}

func TestTheRemovalOfAVanishedGitRepoIsAlreadyApprovedOnceItIsGone(t *testing.T) {
	t.Parallel()
	a := openAPI(t)
	holdRemovals(t, a, 1)
	routes := a.Handler()
	request := fmt.Sprintf(`{"cluster": "local", "expect": %q}`, expectOf(t, routes, shopPath+"/questions/remove?cluster=local"))
	ask(t, routes, "POST "+shopPath+"/removals", request, http.StatusAccepted)
	var tx queue.Tx
	state.DeletePlan(&tx, shop)
	succeed(t, a.Queue.Commit(t.Context(), &tx))
	if reply := ask(t, routes, "POST "+shopPath+"/removals", request, http.StatusAccepted); !strings.Contains(string(reply), "already approved by local user") {
		t.Errorf("the second answer is %s", reply)
	}
	wantNothingApproved(t, a)
}

func TestAWorkerThatCannotCheckAnExpectationDoesNotKnowTheAction(t *testing.T) {
	t.Parallel()
	a := openAPI(t, "shop")
	// A stand-in for a worker from before questions, which reads only the action.
	runner := &queue.Runner{Queue: a.Queue, Name: "worker", Lease: time.Minute, Concurrency: 1, Log: a.Log, Handle: func(ctx context.Context, job *queue.Job) error {
		call, _ := state.ParseCall(job.Key)
		request, _, err := state.Request[struct{ Action string }](ctx, a.Store, call)
		if err != nil {
			return err
		}
		reply := model.ControlReply{Result: model.ControlRefused}
		if request.Action == "resume" {
			reply.Result = model.ControlDone
		}
		var tx queue.Tx
		state.PutAnswer(&tx, call, reply, time.Minute)
		return job.Finish(ctx, &tx)
	}}
	stopped := make(chan struct{})
	go func() { defer close(stopped); runner.Run(t.Context()) }()
	t.Cleanup(func() { <-stopped })

	routes := a.Handler()
	ask(t, routes, "POST "+shopPath+"/resume", fmt.Sprintf(`{"expect": %q}`, expectOf(t, routes, shopPath+"/questions/resume")), http.StatusConflict)
	ask(t, routes, "POST "+shopPath+"/resume", "", http.StatusOK)
}
