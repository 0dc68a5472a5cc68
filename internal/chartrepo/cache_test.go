package chartrepo

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestRangeIsResolvedOncePerEpoch(t *testing.T) {
	server, dir := serve(t, web("1.0.0"), web("1.2.0-rc.1")), t.TempDir()
	d := downloader(t, Options{Dir: dir})
	var callers sync.WaitGroup
	for i := range 1000 {
		callers.Go(func() {
			if chart, err := d.Get(t.Context(), fromRepo(server.URL, "<2.0."+strconv.Itoa(i%50), "a")); chart.Version != "1.0.0" {
				t.Errorf("got %q, %v", chart.Version, err)
			}
		})
	}
	callers.Wait()
	server.Publish(web("1.1.0"))
	restarted := downloader(t, Options{Dir: dir})
	wantVersion(t, restarted, fromRepo(server.URL, "<2.0.0", "a"), "1.0.0")
	wantVersion(t, restarted, fromRepo(server.URL, "1.0.0", "b"), "1.0.0")
	if indexes, archives := server.Requests("/index.yaml"), server.Requests("/web-1.0.0.tgz"); indexes != 1 || archives != 1 {
		t.Errorf("%d index and %d archive downloads, want one of each", indexes, archives)
	}
	wantVersion(t, restarted, fromRepo(server.URL, "<2.0.0", "b"), "1.1.0")
}

func TestVersionPublishedLateIsFoundInTheSameEpoch(t *testing.T) {
	t.Parallel()
	server, d := serve(t, web("1.0.0")), downloader(t, Options{})
	req := fromRepo(server.URL, "2.0.0", "a")
	wantError(t, d, req, "chart web has no version 2.0.0 (newest: 1.0.0)")
	server.Publish(web("2.0.0"))
	testenv.Eventually(t, time.Minute, func() error { _, err := d.Get(t.Context(), req); return err })
}

func TestEarlierAnswerServesOnlyWhenTheServerIsDown(t *testing.T) {
	server, d := serve(t, web("1.0.0")), downloader(t, Options{})
	wantVersion(t, d, fromRepo(server.URL, "^1", "a"), "1.0.0")
	for epoch, fault := range map[string]testenv.Interceptor{"b": testenv.Refuse(http.StatusServiceUnavailable), "c": testenv.Disconnect()} {
		server.Intercept(fault)
		if chart := wantVersion(t, d, fromRepo(server.URL, "^1", epoch), "1.0.0"); !strings.Contains(strings.Join(chart.Warnings, ""), "unavailable") {
			t.Errorf("warnings = %q", chart.Warnings)
		}
		if _, err := d.Get(t.Context(), fromRepo(server.URL, "^2", epoch)); !errors.As(err, new(*UnavailableError)) {
			t.Errorf("with no earlier answer: %v", err)
		}
	}
	server.Intercept(testenv.Refuse(http.StatusUnauthorized))
	wantError(t, d, fromRepo(server.URL, "^1", "d"), "needs a login")
}

func TestHangingServerCostsOneTimeout(t *testing.T) {
	t.Parallel()
	server, d := serve(t, web("1.0.0")), downloader(t, Options{Timeout: time.Second})
	server.Intercept(testenv.Hang())
	for i := range 100 {
		wantError(t, d, fromRepo(server.URL, "", strconv.Itoa(i)), "timed out after 1s")
	}
	if requests := server.Requests("/index.yaml"); requests > 2 {
		t.Errorf("100 callers made %d requests", requests)
	}
	server.Intercept(nil)
	testenv.Eventually(t, time.Minute, func() error { _, err := d.Get(t.Context(), fromRepo(server.URL, "", "0")); return err })
}

func TestCacheHealsAndStaysInBounds(t *testing.T) {
	const maxBytes = 32 * blockSize
	server, d := serve(t, web("1.0.0")), downloader(t, Options{MaxBytes: maxBytes})
	for i := range 100 {
		wantVersion(t, d, fromRepo(server.URL, "", strconv.Itoa(i)), "1.0.0")
	}
	files, err := filepath.Glob(filepath.Join(d.cache.dir, "*"))
	if err != nil || len(files) == 0 || len(files)*blockSize > maxBytes {
		t.Errorf("the cache has %d files (%v)", len(files), err)
	}
	for _, file := range files {
		must(t, os.Truncate(file, 40))
	}
	wantVersion(t, d, fromRepo(server.URL, "", "99"), "1.0.0")
	must(t, os.RemoveAll(d.cache.dir))
	wantVersion(t, d, fromRepo(server.URL, "", "99"), "1.0.0")
}
