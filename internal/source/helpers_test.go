package source

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

func newGit(t testing.TB, opts GitOptions) *Git {
	t.Helper()
	if opts.Dir == "" {
		opts.Dir = t.TempDir()
	}
	g, err := NewGit(opts)
	check(t, err)
	t.Cleanup(g.Close)
	return g
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got error %v, want one with %q", err, text)
		}
	}
}

func resolve(t testing.TB, g *Git, r Remote) Tip {
	t.Helper()
	tip, err := g.Resolve(t.Context(), r, time.Now())
	check(t, err)
	return tip
}

func readAll(fsys fs.FS) (map[string]string, error) {
	files := map[string]string{}
	return files, fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(fsys, name)
		files[name] = string(data)
		return err
	})
}

// tryTip resolves the branch and reads every file.
func tryTip(t testing.TB, g *Git, r Remote) (commit string, files map[string]string, err error) {
	tip, err := g.Resolve(t.Context(), r, time.Now())
	if err == nil {
		err = g.Read(t.Context(), r, tip, func(c Checkout) (err error) {
			commit = c.Commit
			files, err = readAll(c.FS)
			return err
		})
	}
	return commit, files, err
}

func wantTip(t testing.TB, g *Git, r Remote, commit string, files map[string]string) {
	t.Helper()
	gotCommit, gotFiles, err := tryTip(t, g, r)
	check(t, err)
	if gotCommit != commit || !maps.Equal(gotFiles, files) {
		t.Fatalf("got commit %s with %.20q, want %s with %.20q", gotCommit, gotFiles, commit, files)
	}
}

func wantDownloads(t testing.TB, server *testenv.GitHost, repo *testenv.Repo, want int) {
	t.Helper()
	if got := server.Downloads(repo.Name); got != want {
		t.Fatalf("%d downloads of %s, want %d", got, repo.Name, want)
	}
}

// noise returns n bytes that neither compress nor resemble any others.
func noise(n int) string {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return string(data)
}

func noisyFiles(count, size int) map[string]string {
	files := map[string]string{}
	for i := range count {
		files[fmt.Sprintf("app%d/data", i)] = noise(size)
	}
	return files
}

func diskUse(t testing.TB, dir string) (paths []string, size int64) {
	t.Helper()
	check(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			paths, size = append(paths, path), size+info.Size()
		}
		return err
	}))
	return paths, size
}

// onDownload applies an interceptor to pack requests only.
func onDownload(intercept testenv.Interceptor) testenv.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte("want ")) {
			intercept(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

type countingWriter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.sent.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}
