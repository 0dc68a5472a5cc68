package source

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// addRefs gives a repository n more refs, which are branches, tags and pull requests in equal parts.
func addRefs(t *testing.T, bareDir, commit string, n int) {
	t.Helper()
	var packed bytes.Buffer
	for i := range n {
		fmt.Fprintf(&packed, "%s refs/%s/%d/head\n", commit, []string{"heads", "tags", "pull"}[i%3], i)
	}
	check(t, os.WriteFile(filepath.Join(bareDir, "packed-refs"), packed.Bytes(), 0o600))
}

func TestPollAndDownloadDoNotGrowWithTheRefs(t *testing.T) {
	t.Parallel()
	const limit = 2000
	server, ssh := testenv.GitServer(t), newSSHStandIn(t)
	repo := server.Repo(t, "shop")
	files := map[string]string{"a": "1"}
	commit := repo.Commit(files)
	repo.Git("--git-dir", repo.BareDir, "-c", "user.name=a", "-c", "user.email=a@example.com", "tag", "-m", "first", "v1", commit)
	addRefs(t, repo.BareDir, commit, 100_000)
	var sent atomic.Int64
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(countingWriter{w, &sent}, r)
	})

	for name, access := range map[string]Remote{"HTTP": {URL: repo.URL}, "SSH": ssh.remote(repo)} {
		for _, c := range []struct{ branch, revision, known, ref string }{
			{branch: "main", ref: "refs/heads/main"},
			{ref: "refs/heads/main"},
			{revision: "HEAD", ref: "refs/heads/main"},
			{revision: "v1", ref: "refs/tags/v1"},
			{revision: "heads/main", ref: "refs/heads/main"},
			{revision: commit, known: commit, ref: commit},
		} {
			r, g := access, newGit(t, GitOptions{})
			r.Branch, r.Revision, r.KnownCommit = c.branch, c.revision, c.known
			sent.Store(0)
			ssh.sent.Store(0)
			tip := resolve(t, g, r)
			if tip.Ref != c.ref || tip.Commit != commit || (tip.Tag() == "v1") != (c.revision == "v1") {
				t.Errorf("%s, %+v: got %+v", name, c, tip)
			}
			check(t, g.Read(t.Context(), r, tip, func(Checkout) error { return nil }))
			if !tip.ByID() {
				_, err := g.History(t.Context(), r, HistoryRequest{Commit: commit, Depth: 8})
				check(t, err)
			}
			if n := sent.Load() + ssh.sent.Load(); n == 0 || n > limit {
				t.Errorf("%s, %+v: the server sent %d bytes, want at most %d", name, c, n, limit)
			}
		}
	}
}

func TestServersWithoutAWorkingVersion2(t *testing.T) {
	t.Parallel()
	refusing := func(command string) *testenv.GitHost {
		server := testenv.GitServer(t)
		server.Intercept(testenv.When(func(r *http.Request) bool {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			return strings.Contains(string(body), "command="+command)
		}, testenv.Refuse(http.StatusBadRequest)))
		return server
	}
	ssh := newSSHStandIn(t)
	ssh.oldProtocol.Store(true)
	old := testenv.GitServerWith(t, testenv.GitOptions{OldProtocol: true})
	for name, server := range map[string]*testenv.GitHost{"old": old, "ssh": old, "ls-refs": refusing("ls-refs"), "fetch": refusing("fetch")} {
		repo, g := server.Repo(t, name), newGit(t, GitOptions{})
		r := Remote{URL: repo.URL}
		if name == "ssh" {
			r = ssh.remote(repo)
		}
		for _, value := range []string{"1", "2"} {
			files := map[string]string{"a": value}
			wantTip(t, g, r, repo.Commit(files), files)
		}
	}
}

func TestOneRefsListingNeverAnswersForAnother(t *testing.T) {
	t.Parallel()
	server := testenv.GitServer(t)
	repo, g := server.Repo(t, "shop"), newGit(t, GitOptions{})
	first := repo.Commit(map[string]string{"a": "1"})
	setNext := func(commit string) { repo.Git("--git-dir", repo.BareDir, "update-ref", "refs/heads/next", commit) }
	setNext(first)
	wantNext := func(commit string) {
		t.Helper()
		asked := time.Now()
		resolve(t, g, Remote{URL: repo.URL, Branch: "main"})
		if tip, err := g.Resolve(t.Context(), Remote{URL: repo.URL, Branch: "next"}, asked); tip.Commit != commit {
			t.Errorf("got %+v (%v), want %s", tip, err, commit)
		}
	}
	wantNext(first)
	second := repo.Commit(map[string]string{"a": "2"})
	setNext(second)
	wantNext(second)
}
