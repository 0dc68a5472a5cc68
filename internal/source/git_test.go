package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestManyCallersShareOneListingAndOneDownload(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	commit := repo.Commit(map[string]string{"a": "1"})
	g, r, pushed := newGit(t, GitOptions{}), Remote{URL: repo.URL}, time.Now()
	var callers sync.WaitGroup
	for range 1500 {
		callers.Go(func() {
			tip, err := g.Resolve(t.Context(), r, pushed)
			if err == nil {
				err = g.Read(t.Context(), r, tip, func(c Checkout) error {
					if c.Commit != commit || c.Subject != "Update" {
						return fmt.Errorf("checked out %+v", c)
					}
					return nil
				})
			}
			if err != nil || tip != (Tip{"refs/heads/main", commit, commit}) {
				t.Errorf("tip %v, error %v", tip, err)
			}
		})
	}
	callers.Wait()
	wantDownloads(t, server, repo, 1)
	if got := server.Listings("shop"); got != 1 {
		t.Errorf("%d listings, want 1", got)
	}
}

func TestListingIsSharedOnlyIfRecentEnough(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	commit := repo.Commit(nil)
	g, r, start := newGit(t, GitOptions{}), Remote{URL: repo.URL}, time.Now()

	server.Intercept(testenv.Refuse(http.StatusBadGateway))
	_, err := g.Resolve(t.Context(), r, start)
	wantError(t, err, "502")
	server.Intercept(nil)
	_, err = g.Resolve(t.Context(), r, start)
	wantError(t, err, "502")
	if tip := resolve(t, g, r); tip.Commit != commit {
		t.Errorf("got %v", tip)
	}
}

func TestCancelledCallerDoesNotFailTheOthers(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	repo.Commit(nil)
	g, r, start := newGit(t, GitOptions{}), Remote{URL: repo.URL}, time.Now()
	var tip Tip
	for _, call := range []func(context.Context) error{
		func(ctx context.Context) (err error) { tip, err = g.Resolve(ctx, r, start); return err },
		func(ctx context.Context) error { return g.Read(ctx, r, tip, func(Checkout) error { return nil }) },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		release := make(chan struct{})
		server.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			cancel()
			testenv.HoldUntil(release)(w, req, next)
		})
		if err := call(ctx); !errors.Is(err, context.Canceled) {
			t.Fatalf("the cancelled caller got %v", err)
		}
		close(release)
		check(t, call(t.Context()))
	}
	wantDownloads(t, server, repo, 1)
	if got := server.Listings("shop"); got != 1 {
		t.Errorf("%d listings, want 1", got)
	}
}

func TestRandomPushesAreReadExactlyAndDoNotPileUp(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	dir := t.TempDir()
	g, r := newGit(t, GitOptions{Dir: dir}), Remote{URL: repo.URL}
	random := rand.New(rand.NewPCG(1, 2))
	files := noisyFiles(30, 3000)
	commits, states := []string{repo.Commit(files)}, []map[string]string{maps.Clone(files)}
	for i := range 40 {
		name := fmt.Sprintf("app%d/data", random.IntN(40))
		switch _, exists := files[name]; {
		case i%7 == 6:
			back := random.IntN(len(commits))
			repo.ForcePush(commits[back])
			files = maps.Clone(states[back])
		case i%5 == 4 && exists:
			delete(files, name)
			repo.Remove(name)
		default:
			files[name] += strings.Repeat(fmt.Sprintln("line", i), random.IntN(300))
			repo.Commit(map[string]string{name: files[name]})
		}
		commits, states = append(commits, repo.Head()), append(states, maps.Clone(files))
		wantTip(t, g, r, commits[len(commits)-1], files)
		if paths, _ := diskUse(t, dir); len(paths) > 2*(keptPerRef+1) {
			t.Fatalf("after %d pushes the cache holds %q", i, paths)
		}
	}
}

func TestDownloadsAreShallowAndIncrementalAcrossRestarts(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	repo.Commit(map[string]string{"old": noise(500_000)})
	repo.Remove("old")
	files := noisyFiles(20, 10_000)
	var sent atomic.Int64
	server.Intercept(onDownload(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(countingWriter{w, &sent}, r)
	}))
	dir := t.TempDir()
	for _, most := range []int64{220_000, 3000, 3000} {
		files["app1/data"] += "more"
		wantTip(t, newGit(t, GitOptions{Dir: dir}), Remote{URL: repo.URL}, repo.Commit(files), files)
		if got := sent.Swap(0); got > most {
			t.Errorf("the server sent %d bytes, want at most %d", got, most)
		}
	}
	wantDownloads(t, server, repo, 3)
}

func TestCommitLostToAForcePushGivesTheNewTip(t *testing.T) {
	repo := testenv.GitServer(t).Repo(t, "shop")
	first := repo.Commit(map[string]string{"a": "1"})
	repo.Commit(map[string]string{"a": "2"})
	g, r := newGit(t, GitOptions{}), Remote{URL: repo.URL}
	lost := resolve(t, g, r)
	repo.ForcePush(first)
	repo.Git("--git-dir", repo.BareDir, "prune", "--expire=now")
	for _, tip := range []Tip{lost, {Ref: lost.Ref, Commit: strings.Repeat("a", 40)}} {
		check(t, g.Read(t.Context(), r, tip, func(c Checkout) error {
			if c.Commit != first {
				t.Errorf("got %s, want %s", c.Commit, first)
			}
			return nil
		}))
	}
}

func TestAnnotatedTagIsPeeled(t *testing.T) {
	repo := testenv.GitServer(t).Repo(t, "shop")
	files := map[string]string{"a": "1"}
	commit := repo.Commit(files)
	repo.Git("tag", "-a", "-m", "Release", "v1")
	repo.Git("push", "origin", "v1")
	g, r := newGit(t, GitOptions{}), Remote{URL: repo.URL, Branch: "refs/tags/v1"}
	if tip := resolve(t, g, r); tip != (Tip{r.Branch, commit, repo.Git("rev-parse", "v1")}) {
		t.Errorf("got %v", tip)
	}
	wantTip(t, g, r, commit, files)
}

// The interceptor is a stand-in for Azure DevOps, which offers plain multi_ack
// or both kinds, and refuses a client that takes neither.
func TestServerThatDemandsMultiACK(t *testing.T) {
	for _, hidden := range []string{"no-done", "multi_ack_detailed"} {
		server := testenv.GitServer(t)
		repo := server.Repo(t, "shop")
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			switch {
			case r.Method == http.MethodGet:
				listing := httptest.NewRecorder()
				next.ServeHTTP(listing, r)
				maps.Copy(w.Header(), listing.Header())
				_, _ = io.WriteString(w, strings.Replace(listing.Body.String(), hidden, strings.Repeat("x", len(hidden)), 1))
			case bytes.Contains(body, []byte("multi_ack")):
				next.ServeHTTP(w, r)
			default:
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		g := newGit(t, GitOptions{})
		for i := range 3 {
			files := map[string]string{"a": fmt.Sprint(i), "b": "same"}
			wantTip(t, g, Remote{URL: repo.URL}, repo.Commit(files), files)
		}
		wantDownloads(t, server, repo, 3)
	}
}

func TestHangingRepositoryHoldsUpOnlyItsOwnCallers(t *testing.T) {
	server := testenv.GitServer(t)
	stuck, fine := server.Repo(t, "stuck"), server.Repo(t, "fine")
	stuck.Commit(nil)
	hanging := make(chan struct{})
	server.Intercept(onDownload(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "stuck") {
			close(hanging)
			testenv.Hang()(w, r, next)
		}
		next.ServeHTTP(w, r)
	}))
	g, result := newGit(t, GitOptions{}), make(chan error)
	go func() { _, _, err := tryTip(t, g, Remote{URL: stuck.URL}); result <- err }()
	<-hanging
	wantTip(t, g, Remote{URL: fine.URL}, fine.Commit(nil), nil)
	g.Close()
	wantError(t, <-result, "closed")
}

func BenchmarkFetchOneCommitAndReadEveryFolder(b *testing.B) {
	for _, folders := range []int{1260, 12600} {
		b.Run(fmt.Sprint(folders), func(b *testing.B) {
			repo := testenv.GitServer(b).Repo(b, "shop")
			files := map[string]string{}
			for i := range folders {
				files[fmt.Sprintf("apps/app%d/fleet.yaml", i)] = fmt.Sprintf("defaultNamespace: app%d\n", i)
				files[fmt.Sprintf("apps/app%d/app.yaml", i)] = strings.Repeat(fmt.Sprintf("name: app%d\n", i), 40)
			}
			g, r := newGit(b, GitOptions{}), Remote{URL: repo.URL}
			wantTip(b, g, r, repo.Commit(files), files)
			for b.Loop() {
				b.StopTimer()
				files["apps/app7/app.yaml"] += "more: true\n"
				commit := repo.Commit(map[string]string{"apps/app7/app.yaml": files["apps/app7/app.yaml"]})
				b.StartTimer()
				wantTip(b, g, r, commit, files)
			}
		})
	}
}
