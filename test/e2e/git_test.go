package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestPushDuringAnEarlierPushEndsOnTheLater(t *testing.T) {
	t.Parallel()
	for step, hold := range map[string]func(*env, *cluster) gate{
		"download": func(e *env, _ *cluster) gate { return newGate(e.Git, notGET) },
		"apply":    func(_ *env, c *cluster) gate { return newGate(c.Proxy, notGET) },
	} {
		t.Run(step, func(t *testing.T) {
			e, local := newShop(t)
			held := hold(e, local)
			e.Push(app("web", "A"))
			e.Await(held.Reached, "the "+step+" of A")
			b := e.Push(app("web", "B"))
			held.Open()
			e.AwaitReady("shop", b)
			local.WantValue("web", "B")
		})
	}
}

func TestLateWebhookCannotBringBackAnOlderCommit(t *testing.T) {
	e, local := newShop(t)
	a := e.Repo.Commit(app("web", "A"))
	b := e.Push(app("web", "B"))
	before := e.AwaitReady("shop", b)

	local.Proxy.Reset()
	e.WantQueued(e.Announce(a), "shop")
	e.AwaitStatus("shop", "another check", func(s repoStatus) bool { return s.LastChecked.After(before.LastChecked) })
	e.AwaitReady("shop", b)
	local.WantValue("web", "B")
	local.WantNoWrites()
}

func TestWebhookThatOutrunsTheGitServerIsNotLost(t *testing.T) {
	e, local := newShop(t)
	before := e.Status("shop")
	commit := e.Repo.CommitLocally(app("web", "2"))
	e.Announce(commit)
	e.AwaitStatus("shop", "a check", func(s repoStatus) bool { return s.LastChecked.After(before.LastChecked) })
	e.Repo.Push()
	e.AwaitReady("shop", commit)
	local.WantValue("web", "2")
}

func TestForcePushBackEndsOnTheOlderCommit(t *testing.T) {
	e, local := newShop(t)
	a := e.Push(app("web", "A"))
	e.AwaitReady("shop", a)
	e.AwaitReady("shop", e.Push(app("web", "B")))

	e.Repo.ForcePush(a)
	e.WantQueued(e.Announce(a), "shop")
	e.AwaitReady("shop", a)
	local.WantValue("web", "A")
}

func TestDeletedBranchFailsAndKeepsWorkloads(t *testing.T) {
	e, local := newShop(t)
	untouched := local.Untouched("web", "db")
	e.Repo.Git("--git-dir", e.Repo.BareDir, "branch", "elsewhere", "main")
	e.Repo.Git("--git-dir", e.Repo.BareDir, "update-ref", "-d", mainRef)
	e.WantQueued(e.Announce(noCommit), "shop")
	e.StaysFailed("shop", "main")

	e.Repo.Push()
	e.AwaitReady("shop", e.Repo.Head())
	untouched()
}

func TestFetchThatKeepsTimingOutLeavesNoGrowingCache(t *testing.T) {
	e, local := newShop(t, "--git-timeout", "2s")
	const pieces, pieceSize = 16, 64 << 10
	for i := range pieces {
		noise := make([]byte, pieceSize)
		_, _ = rand.Read(noise)
		e.Repo.Write(files{fmt.Sprintf("assets/%d.bin", i): string(noise)})
	}
	before := diskUse(t, e.Worker.CacheDir)
	e.Git.Intercept(testenv.When(notGET, stallNearTheEnd))
	commit := e.Push(app("web", "2"))

	e.AwaitStatus("shop", "three failures", func(s repoStatus) bool { return s.State == "Unreachable" && s.Failures >= 3 })
	if grown := diskUse(t, e.Worker.CacheDir) - before; grown > 2*pieces*pieceSize {
		t.Errorf("three broken downloads of %d bytes left %d in the cache", pieces*pieceSize, grown)
	}
	local.WantValue("web", "1")

	e.Git.Intercept(nil)
	e.AwaitReady("shop", commit)
	local.WantValue("web", "2")
}

func TestDamagedCacheIsRebuilt(t *testing.T) {
	e, local := newShop(t)
	cache := e.Worker.CacheDir
	damage := func() {
		t.Helper()
		if diskUse(t, cache) == 0 {
			t.Fatal("the cache is empty")
		}
		eachFile(t, cache, func(path string, size int64) error {
			return errors.Join(os.Remove(path), os.WriteFile(path, []byte(strings.Repeat("x", int(size))), 0o600))
		})
	}

	damage()
	e.AwaitReady("shop", e.Push(app("web", "2")))
	local.WantValue("web", "2")

	must(t, e.Worker.Stop())
	damage()
	e.StartWorker("--cache-dir", cache)
	e.AwaitReady("shop", e.Push(app("web", "3")))
	local.WantValue("web", "3")
	local.WantValue("db", "1")
}

// stallNearTheEnd sends nine tenths of a response, then nothing.
func stallNearTheEnd(w http.ResponseWriter, r *http.Request, next http.Handler) {
	whole := httptest.NewRecorder()
	next.ServeHTTP(whole, r)
	maps.Copy(w.Header(), whole.Header())
	_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()*9/10])
	_ = http.NewResponseController(w).Flush()
	testenv.Hang()(w, r, next)
}

func diskUse(t *testing.T, dir string) (total int64) {
	t.Helper()
	eachFile(t, dir, func(_ string, size int64) error {
		total += size
		return nil
	})
	return total
}

// eachFile passes over files that a running worker removes meanwhile.
func eachFile(t *testing.T, dir string, visit func(path string, size int64) error) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				err = visit(path, info.Size())
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
}
