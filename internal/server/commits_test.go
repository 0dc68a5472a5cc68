package server

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

func TestEveryPageOfACommitHasTheOutcomeOfAll(t *testing.T) {
	t.Parallel()
	a := openAPI(t, "a", "b")
	var tx queue.Tx
	for repo, step := range map[string]model.Step{"a": model.BecameReady, "b": model.HasFailed} {
		name := model.Name{Namespace: "default", Name: repo}
		state.PutEvent(&tx, name, model.Event{Commit: hashOf("abcd"), Step: step})
		state.PutEvent(&tx, name, model.Event{Commit: hashOf("ffff"), Step: model.Polled})
	}
	succeed(t, a.Queue.Commit(t.Context(), &tx))
	var page status.Whereabouts
	for _, want := range []status.Outcome{status.Succeeded, status.Failed} {
		succeed(t, json.Unmarshal(ask(t, a.Handler(), "GET /api/v1/commits/abcd?limit=1&next="+page.Next, "", http.StatusOK), &page))
		if page.Outcome != status.Failed || len(page.Items) != 1 || page.Items[0].Outcome != want {
			t.Errorf("have %+v", page)
		}
	}
}
