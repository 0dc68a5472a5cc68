package app

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestProfilesAreOffByDefaultAndOnlyOnLoopback(t *testing.T) {
	if tasks, err := (profiler{}).prepare(nil); len(tasks) > 0 || err != nil {
		t.Errorf("with no address: %d tasks, %v", len(tasks), err)
	}
	for _, address := range []string{":6060", "0.0.0.0:6060", "[::]:6060"} {
		if _, err := (profiler{address}).prepare(nil); err == nil || !strings.Contains(err.Error(), "not a loopback address") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestProfileRoutes(t *testing.T) {
	const gzipMagic = "\x1f\x8b"
	for _, c := range []struct {
		method, url string
		status      int
		prefix      string
	}{
		{http.MethodGet, "http://127.0.0.1/debug/pprof/heap", http.StatusOK, gzipMagic},
		{http.MethodPut, "http://127.0.0.1/debug/pprof/profile", http.StatusOK, gzipMagic},
		{http.MethodGet, "http://127.0.0.1/debug/pprof/cmdline", http.StatusNotFound, "Unknown profile"},
		{http.MethodGet, "http://example.com/debug/pprof/heap", http.StatusForbidden, "the Host"},
	} {
		reply := httptest.NewRecorder()
		profileRoutes().ServeHTTP(reply, httptest.NewRequest(c.method, c.url, nil))
		if reply.Code != c.status || !strings.HasPrefix(reply.Body.String(), c.prefix) {
			t.Errorf("%s %s: got %d %.40q", c.method, c.url, reply.Code, reply.Body)
		}
	}
}
