package source

import (
	"errors"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestOnlyABranchOrATagConfirmsACommit(t *testing.T) {
	sshServer, repo := newSSHStandIn(t), testenv.GitServer(t).Repo(t, "shop")
	sshServer.oldProtocol.Store(true)
	old := repo.CommitLocally(map[string]string{"file": "old"})
	for range recentCommits {
		repo.Git("commit", "--allow-empty", "--message", "Update")
	}
	recent := repo.CommitLocally(map[string]string{"file": "recent"})
	tip := repo.Commit(map[string]string{"file": "tip"})
	// aside pushes two commits that are not on the branch, and returns them.
	aside := func(push func()) (first, second string) {
		first, second = repo.CommitLocally(map[string]string{"file": noise(8)}), repo.CommitLocally(map[string]string{"file": noise(8)})
		push()
		repo.Git("reset", "--hard", tip)
		return first, second
	}
	belowTag, tagged := aside(func() {
		repo.Git("tag", "--annotate", "--message", "Release", "v1")
		repo.Git("push", "origin", "refs/tags/v1", "HEAD^{tree}:refs/tags/a-tree")
	})
	belowPull, pulled := aside(func() { repo.Git("push", "origin", "HEAD:refs/pull/1/head") })

	// Each setting adds to those before it. With the last, the server offers filters, but not the one that is asked for.
	for _, setting := range []string{"uploadpack.nothing=true", "uploadpack.allowAnySHA1InWant=true", "uploadpack.allowFilter=true", "uploadpackfilter.tree.allow=false"} {
		key, value, _ := strings.Cut(setting, "=")
		repo.Git("--git-dir", repo.BareDir, "config", key, value)
		for _, r := range []Remote{{URL: repo.URL}, sshServer.remote(repo)} {
			g := newGit(t, GitOptions{})
			// A preview of the pull request has put it in the cache.
			check(t, g.Read(t.Context(), r, Tip{Ref: pulled, Commit: pulled}, func(Checkout) error { return nil }))
			for commit, want := range map[string]error{
				tip: nil, recent: nil, old: nil, tagged: nil, belowTag: nil, pulled: ErrNoSuchCommit, belowPull: ErrNoSuchCommit,
			} {
				if err := g.Confirm(t.Context(), r, commit); !errors.Is(err, want) {
					t.Errorf("%s, %s: got %v, want %v", setting, r.URL, err, want)
				}
			}
		}
	}
}

func TestConfirmationLastsUntilARefMovesAndDownloadsNoFiles(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	repo.Git("--git-dir", repo.BareDir, "config", "uploadpack.allowFilter", "true")
	kept := repo.Commit(map[string]string{"file": noise(200_000)})
	dropped := repo.Commit(map[string]string{"file": "dropped"})
	repo.Commit(map[string]string{"file": "tip"})
	g, r := newGit(t, GitOptions{MaxBytes: 50_000}), Remote{URL: repo.URL}
	for range 2 {
		check(t, g.Confirm(t.Context(), r, dropped))
		wantDownloads(t, server, repo, 1)
	}

	repo.ForcePush(kept)
	resolve(t, g, r)
	check(t, g.Confirm(t.Context(), r, kept))
	if err := g.Confirm(t.Context(), r, dropped); !errors.Is(err, ErrNoSuchCommit) {
		t.Errorf("after a force push: got %v", err)
	}
}
