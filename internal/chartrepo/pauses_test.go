package chartrepo

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// busy refuses every request with a Retry-After, and counts them.
func busy(status int, retryAfter string, requests *atomic.Int32) testenv.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		requests.Add(1)
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
	}
}

func TestLongRetryAfterStopsRequestsAndHoldsUpNobody(t *testing.T) {
	registry, git := newStandInRegistry(t), testenv.GitServer(t)
	inHalfAnHour := time.Now().Add(30 * time.Minute).UTC().Format(http.TimeFormat)
	for retryAfter, status := range map[string]int{"1800": http.StatusTooManyRequests, inHalfAnHour: http.StatusServiceUnavailable, "1801": http.StatusForbidden} {
		for _, req := range []Request{
			fromRepo(registry.URL, "^1", ""), fromAddress(registry.URL + "/web.tgz"), registry.request(""), fromAddress(git.URL + "/charts.git//web"),
		} {
			var requests atomic.Int32
			registry.Intercept(busy(status, retryAfter, &requests))
			git.Intercept(busy(status, retryAfter, &requests))
			d := downloader(t, Options{})
			for epoch := range 3 {
				req.Epoch = strconv.Itoa(epoch)
				_, err := d.Get(t.Context(), req)
				down, ok := errors.AsType[*UnavailableError](err)
				if !ok || time.Until(down.RetryAt).Round(10*time.Minute) != 30*time.Minute || !strings.Contains(err.Error(), "wants no request before") {
					t.Fatalf("%+v, after %s: got %v", req.Ref, retryAfter, err)
				}
			}
			if got := requests.Load(); got != 1 {
				t.Errorf("%+v, after %s: %d requests", req.Ref, retryAfter, got)
			}
		}
	}
}

func TestRetryAfterSparesCachedChartsAndOtherLogins(t *testing.T) {
	server, d := serve(t, web("1.0.0")), downloader(t, Options{})
	wantVersion(t, d, fromRepo(server.URL, "^1", "a"), "1.0.0")
	server.Publish(web("1.1.0"))
	server.Intercept(testenv.When(func(r *http.Request) bool { return !hasBasic(r) }, busy(http.StatusTooManyRequests, "600", new(atomic.Int32))))
	if chart := wantVersion(t, d, fromRepo(server.URL, "^1", "b"), "1.0.0"); !strings.Contains(strings.Join(chart.Warnings, ""), "HTTP 429") {
		t.Errorf("warnings = %q", chart.Warnings)
	}
	wantVersion(t, d, fromRepo(server.URL, "1.0.0", "b"), "1.0.0")
	wantVersion(t, d, fromRepo(server.URL, "^1", "b").as(Access{Username: "reader", Password: password, URLRegex: ".*"}), "1.1.0")
}

func TestShortRetryAfterIsWaitedOut(t *testing.T) {
	t.Parallel()
	server := serve(t, web("1.0.0"))
	// The limit lasts for a second from the first request, so one that comes early is refused too.
	var first atomic.Pointer[time.Time]
	var refused atomic.Int32
	server.Intercept(testenv.When(func(*http.Request) bool {
		now := time.Now()
		first.CompareAndSwap(nil, &now)
		return now.Sub(*first.Load()) < time.Second
	}, busy(http.StatusTooManyRequests, "1", &refused)))
	wantVersion(t, downloader(t, Options{}), fromRepo(server.URL, "^1", "a"), "1.0.0")
	if got := refused.Load(); got != 1 {
		t.Errorf("%d requests were refused, want one", got)
	}
}
