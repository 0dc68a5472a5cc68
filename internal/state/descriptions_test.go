package state

import (
	"testing"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestOnlyOneWhoHasSeenTheLatestAnswerAsksForTheNext(t *testing.T) {
	rdb := testenv.Redis(t).Client()
	s := New(rdb)
	id := model.Deployment{Repo: model.Name{Namespace: "default", Name: "shop"}, Slot: model.Slot{Cluster: "eu", Bundle: "web"}}
	look := func() Describing {
		t.Helper()
		seen, err := s.Describing(t.Context(), id)
		if err != nil {
			t.Fatal(err)
		}
		return seen
	}
	ask := func(who string, seen Describing, want bool) {
		t.Helper()
		if first, err := s.AskToDescribe(t.Context(), id, seen); err != nil || first != want {
			t.Fatalf("%s: asked is %v, want %v (%v)", who, first, want, err)
		}
	}
	for _, basis := range []string{"first", "second"} {
		seen := look()
		ask("the first viewer", seen, true)
		ask("a viewer while the request waits", seen, false)

		var tx queue.Tx
		PutDescribed(&tx, id, Described{Basis: basis})
		if err := queue.New(rdb).Commit(t.Context(), &tx); err != nil {
			t.Fatal(err)
		}
		ask("a viewer who looked before the answer came", seen, false)
	}
	ask("a viewer who has seen the answer", look(), true)
}
