package source

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestDamagedCacheIsRebuiltOnce(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	files := noisyFiles(20, 1000)
	dir := t.TempDir()
	g, r := newGit(t, GitOptions{Dir: dir}), Remote{URL: repo.URL}
	for name, spoil := range map[string]func([]byte) []byte{
		"content":   func(b []byte) []byte { b[len(b)/2] ^= 1; return b },
		"index":     func(b []byte) []byte { b[len(b)-20] ^= 1; return b },
		"truncated": func(b []byte) []byte { return b[:len(b)/2] },
		"emptied":   func([]byte) []byte { return nil },
	} {
		files["note"] = name
		wantTip(t, g, r, repo.Commit(files), files)
		paths, _ := diskUse(t, dir)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			check(t, err)
			check(t, os.WriteFile(path, spoil(data), 0o600))
		}
		before, tip := server.Downloads("shop"), resolve(t, g, r)
		var readers sync.WaitGroup
		for range 20 {
			readers.Go(func() {
				var got map[string]string
				err := g.Read(t.Context(), r, tip, func(c Checkout) (err error) {
					if got, err = readAll(c.FS); errors.Is(err, fs.ErrNotExist) {
						t.Errorf("%s: damage passed for a missing file: %v", name, err)
					}
					return nil // Swallowed on purpose.
				})
				if err != nil || !maps.Equal(got, files) {
					t.Errorf("%s: read %d files, error %v", name, len(got), err)
				}
			})
		}
		readers.Wait()
		wantDownloads(t, server, repo, before+1)
	}
	check(t, os.RemoveAll(dir))
	wantTip(t, g, r, repo.Head(), files)
}

func TestDamageIsNotCarriedIntoTheNextCommit(t *testing.T) {
	repo := testenv.GitServer(t).Repo(t, "shop")
	files := noisyFiles(2, 1000)
	dir := t.TempDir()
	g, r := newGit(t, GitOptions{Dir: dir}), Remote{URL: repo.URL}
	wantTip(t, g, r, repo.Commit(files), files)
	for _, spoiled := range []string{"app0/data", "app1/data"} {
		paths, _ := diskUse(t, dir)
		data, err := os.ReadFile(paths[0])
		check(t, err)
		data[bytes.Index(data, []byte(files[spoiled]))] ^= 1
		check(t, os.WriteFile(paths[0], data, 0o600))
		files["app0/data"] += "more"
		wantTip(t, g, r, repo.Commit(files), files)
	}
}

func TestLeastRecentlyUsedIsEvictedAndNothingElse(t *testing.T) {
	server := testenv.GitServer(t)
	dir := t.TempDir()
	const limit = 250_000
	g := newGit(t, GitOptions{Dir: dir, MaxBytes: limit})
	foreign := []string{filepath.Join(dir, "notes"), filepath.Join(g.cache.root, "download-1.tmp"), filepath.Join(g.cache.root, digest("x"), "notes")}
	for _, path := range foreign {
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, nil, 0o600))
	}
	var repos []*testenv.Repo
	for i := range 3 {
		repos = append(repos, server.Repo(t, fmt.Sprint("r", i)))
		repos[i].Commit(noisyFiles(1, 100_000))
	}
	for _, i := range []int{0, 1, 0, 2, 0, 1} {
		_, _, err := tryTip(t, g, Remote{URL: repos[i].URL})
		check(t, err)
		if _, size := diskUse(t, dir); size > limit {
			t.Fatalf("the cache holds %d bytes", size)
		}
	}
	wantDownloads(t, server, repos[0], 1)
	wantDownloads(t, server, repos[1], 2)
	for _, path := range foreign {
		_, err := os.Stat(path)
		check(t, err)
	}
}

func TestDownloadThatDoesNotFitInMemoryIsNotRepeated(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	repo.Commit(noisyFiles(1, 300_000))
	g := newGit(t, GitOptions{Memory: memory.NewPool(memory.Limits{Size: 200_000})})
	for range 3 {
		_, _, err := tryTip(t, g, Remote{URL: repo.URL})
		wantError(t, err, repo.URL, "--memory-limit")
	}
	wantDownloads(t, server, repo, 1)
}

func TestDownloadOverTheLimitIsRefusedAndNotRepeated(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	repo.Commit(noisyFiles(4, 300_000))
	dir := t.TempDir()
	g := newGit(t, GitOptions{Dir: dir, MaxBytes: 1 << 20})
	for range 3 {
		_, _, err := tryTip(t, g, Remote{URL: repo.URL})
		wantError(t, err, repo.URL, "over the limit of 1 MiB")
	}
	wantDownloads(t, server, repo, 1)
	if paths, _ := diskUse(t, dir); len(paths) > 0 {
		t.Errorf("left %q", paths)
	}
	wantTip(t, g, Remote{URL: repo.URL}, repo.Remove("."), nil)
}

func TestInterruptedDownloadsLeaveNothing(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	repo.Commit(noisyFiles(20, 50_000))
	dir := t.TempDir()
	g := newGit(t, GitOptions{Dir: dir, FetchTimeout: time.Second})
	for _, then := range []testenv.Interceptor{testenv.Hang(), testenv.Disconnect()} {
		server.Intercept(onDownload(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			whole := httptest.NewRecorder()
			next.ServeHTTP(whole, r)
			_, _ = w.Write(whole.Body.Next(whole.Body.Len() / 2))
			then(w, r, next)
		}))
		_, _, err := tryTip(t, g, Remote{URL: repo.URL})
		var unavailable *UnavailableError
		if paths, _ := diskUse(t, dir); !errors.As(err, &unavailable) || len(paths) > 0 {
			t.Errorf("got error %v, and left %q", err, paths)
		}
	}
}

func TestStartRemovesAbandonedDownloadsButNotRunningOnes(t *testing.T) {
	dir := t.TempDir()
	g := newGit(t, GitOptions{Dir: dir})
	running, err := g.cache.createTemp()
	check(t, err)
	check(t, os.WriteFile(filepath.Join(g.cache.root, "download-"+rand.Text()+".tmp"), []byte("half"), 0o600))
	newGit(t, GitOptions{Dir: dir})
	if paths, _ := diskUse(t, dir); !slices.Equal(paths, []string{running.Name()}) {
		t.Errorf("the cache holds %q", paths)
	}
	check(t, running.Close())
}

// Two Gits share nothing but the directory, as two processes would.
func TestTwoClientsShareOneDirectory(t *testing.T) {
	repo := testenv.GitServer(t).Repo(t, "shop")
	dir := t.TempDir()
	clients := []*Git{newGit(t, GitOptions{Dir: dir}), newGit(t, GitOptions{Dir: dir})}
	files := noisyFiles(10, 1000)
	for i := range 10 {
		files[fmt.Sprintf("app%d/data", i)] = noise(1000)
		repo.Commit(files)
		var both sync.WaitGroup
		for _, g := range clients {
			both.Go(func() {
				if _, got, err := tryTip(t, g, Remote{URL: repo.URL}); err != nil || !maps.Equal(got, files) {
					t.Errorf("push %d: read %d files, error %v", i, len(got), err)
				}
			})
		}
		both.Wait()
	}
}
