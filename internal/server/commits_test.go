package server

import (
	"net/http"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redisconn"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestAnOldAncestorDoesNotMakeAShortHashAmbiguous(t *testing.T) {
	t.Parallel()
	a := twoTeams(t, redisconn.Options{URL: testenv.Redis(t).URL})
	team, teamB := model.Name{Namespace: "team", Name: "shop"}, model.Name{Namespace: "team-b", Name: "shop"}
	var tx queue.Tx
	for repo, starts := range map[model.Name][]string{team: {"abcd1f", "eeee1", "12341", "12342"}, teamB: {"abcd1", "56781"}} {
		var commits []model.Commit
		for _, start := range starts {
			commits = append(commits, model.Commit{ID: hashOf(start)})
		}
		state.PutAncestry(&tx, repo, model.NewAncestry(commits...))
	}
	succeed(t, a.Queue.Commit(t.Context(), &tx))

	names := []model.Name{team, teamB}
	for hash, want := range map[string]struct {
		commit string
		repos  int
	}{
		"abcd1":  {"abcd1", 2}, // in one's history, and among the other's ancestors
		"abcd1f": {"abcd1f", 1},
		"eeee":   {"eeee", 2}, // in a delivery
		"5678":   {"56781", 1},
	} {
		if s, err := a.findCommit(t.Context(), names, hash); err != nil || s.commit != hashOf(want.commit) || len(s.repos) != want.repos {
			t.Errorf("%s: found %s in %v (%v)", hash, s.commit, s.repos, err)
		}
	}
	if _, err := a.findCommit(t.Context(), names, "1234"); statusCode(err) != http.StatusConflict {
		t.Errorf("the start of two ancestors gives %v", err)
	}
}
