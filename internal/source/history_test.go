package source

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestHistoryFollowsEveryParentToItsDepth(t *testing.T) {
	sshServer, repo := newSSHStandIn(t), testenv.GitServer(t).Repo(t, "shop")
	sshServer.oldProtocol.Store(true)
	root := repo.CommitLocally(map[string]string{"file": "root"})
	fork := repo.CommitLocally(map[string]string{"file": "fork"})
	repo.Git("switch", "--create", "topic")
	topic := repo.CommitLocally(map[string]string{"topic": "1"})
	repo.Git("switch", "main")
	before := repo.Commit(map[string]string{"file": "before"})
	repo.Git("merge", "--no-ff", "--message", "Merge it\n\nWith a body", "topic")
	merge := repo.Head()
	// Only an annotated tag leads to the merge.
	repo.Git("tag", "--annotate", "--message", "Release", "v1")
	repo.Git("push", "origin", "refs/tags/v1")

	// Each setting adds to those before it. With the last, the server offers filters, but not the one that is asked for.
	for _, setting := range []string{"uploadpack.nothing=true", "uploadpack.allowFilter=true", "uploadpackfilter.tree.allow=false"} {
		key, value, _ := strings.Cut(setting, "=")
		repo.Git("--git-dir", repo.BareDir, "config", key, value)
		for _, r := range []Remote{{URL: repo.URL}, sshServer.remote(repo)} {
			for _, cached := range []string{"", "main", "v1"} {
				g := newGit(t, GitOptions{})
				if r.Revision = cached; cached != "" {
					check(t, g.Read(t.Context(), r, resolve(t, g, r), func(Checkout) error { return nil }))
				}
				for depth, want := range map[int][]string{2: {merge, before, topic}, 16: {merge, before, topic, fork, root}} {
					commits, err := g.History(t.Context(), r, HistoryRequest{Commit: merge, Depth: depth})
					if err != nil || !slices.EqualFunc(commits, want, func(c model.Commit, id string) bool { return c.ID == id }) || commits[0].Subject != "Merge it" {
						t.Errorf("%s, %s, with %q cached, to depth %d: got %v, %v", setting, r.URL, cached, depth, commits, err)
					}
				}
			}
		}
	}
}

func TestHistoryIsSharedAndBounded(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	repo.Commit(map[string]string{"file": noise(200_000)})
	repo.Commit(map[string]string{"file": "small", "unchanged": noise(60_000)})
	tip := repo.Commit(map[string]string{"file": "tip"})
	g, r := newGit(t, GitOptions{MaxBytes: 100_000}), Remote{URL: repo.URL}
	check(t, g.Read(t.Context(), r, resolve(t, g, r), func(Checkout) error { return nil }))

	// The files that the cached tip has are not sent again, or they alone would pass the limit.
	for range 2 {
		_, err := g.History(t.Context(), r, HistoryRequest{Commit: tip, Depth: 2})
		check(t, err)
		if _, err := g.History(t.Context(), r, HistoryRequest{Commit: tip, Depth: 3}); !errors.Is(err, ErrHistoryTooLarge) {
			t.Errorf("got %v", err)
		}
		wantDownloads(t, server, repo, 3)
	}
}
