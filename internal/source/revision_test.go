package source

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestRevisionFollowsAMovedAnnotatedTag(t *testing.T) {
	repo := testenv.GitServer(t).Repo(t, "shop")
	g, r := newGit(t, GitOptions{}), Remote{URL: repo.URL, Branch: "missing", Revision: "v1"}
	for _, value := range []string{"1", "2"} {
		files := map[string]string{"file": value}
		commit := repo.Commit(files)
		repo.Git("tag", "--force", "--annotate", "--message", "Release", "v1")
		repo.Commit(map[string]string{"file": "later"})
		repo.Git("push", "--force", "origin", "refs/tags/v1", "HEAD:refs/heads/v1")
		wantTip(t, g, r, commit, files)
		wantTip(t, newGit(t, GitOptions{}), Remote{URL: repo.URL, Revision: repo.Git("rev-parse", "refs/tags/v1")}, commit, files)
	}
	wantTip(t, g, Remote{URL: repo.URL, Revision: "main"}, repo.Head(), map[string]string{"file": "later"})

	for revision, want := range map[string]string{"v2": "its tags are v1", repo.Head()[:8]: "all 40 digits", "refs/pull/1/head": "only branches and tags"} {
		r.Revision = revision
		_, _, err := tryTip(t, g, r)
		wantLasting(t, err, want)
	}
}

func TestRevisionThatIsNoTip(t *testing.T) {
	server, repo := newSSHStandIn(t), testenv.GitServer(t).Repo(t, "shop")
	server.oldProtocol.Store(true) // in version 2, git sends any commit
	old := repo.CommitLocally(map[string]string{"file": "old"})
	repo.CommitLocally(map[string]string{"large": noise(200_000)})
	repo.Git("rm", "large")
	for range recentCommits {
		repo.Git("commit", "--allow-empty", "--message", "Update")
	}
	recent := repo.CommitLocally(map[string]string{"file": "recent"})
	repo.Commit(map[string]string{"file": "tip"})

	for _, allowed := range []string{"nothing", "allowTipSHA1InWant", "allowReachableSHA1InWant", "allowAnySHA1InWant"} {
		repo.Git("--git-dir", repo.BareDir, "config", "uploadpack."+allowed, "true")
		for transport, r := range map[string]Remote{"http": {URL: repo.URL}, "ssh": server.remote(repo)} {
			t.Run(fmt.Sprint(allowed, " over ", transport), func(t *testing.T) {
				dir := t.TempDir()
				g := newGit(t, GitOptions{Dir: dir})
				r.Revision = strings.ToUpper(old)
				wantTip(t, g, r, old, map[string]string{"file": "old"})
				r.Revision = recent
				wantTip(t, g, r, recent, map[string]string{"file": "recent"})
				if _, size := diskUse(t, dir); size > 10_000 {
					t.Errorf("the cache holds %d bytes, so history was kept", size)
				}
				r.Revision = strings.Repeat("a", 40)
				_, _, err := tryTip(t, g, r)
				wantLasting(t, err, "that it was pushed")
			})
		}
	}
}

func TestHistoryIsSearchedOnceForACommitUntilARefMoves(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	repo.Commit(nil)
	late := repo.CommitLocally(nil)
	g, r := newGit(t, GitOptions{}), Remote{URL: repo.URL, Revision: late}
	for range 3 {
		_, _, err := tryTip(t, g, r)
		wantLasting(t, err, "on no branch or tag")
		wantDownloads(t, server, repo, 2) // recent commits, then all
	}
	repo.Commit(nil)
	wantTip(t, g, r, late, nil)
}
