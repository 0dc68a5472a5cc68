package notify

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"k8s.io/utils/clock"

	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/netguard"
	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/redact"
)

// newSender has all that sending needs, and no Redis.
func newSender() *Notifier {
	return &Notifier{Services: job.Services{Clock: clock.RealClock{}, Secrets: &redact.Redactor{}}}
}

func TestOnlyAPostToTheSameServerIsRedirected(t *testing.T) {
	n := newSender()
	server, elsewhere := newStandIn(t, "github"), newStandIn(t, "github")
	for _, c := range []struct {
		code     int
		to       string
		followed bool
	}{
		{http.StatusTemporaryRedirect, "/moved", true},
		{http.StatusMovedPermanently, "/moved", false},
		{http.StatusTemporaryRedirect, "/hook", false}, // for ever
		{http.StatusPermanentRedirect, elsewhere.URL + "/hook", false},
	} {
		server.fail(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/moved" {
				http.Redirect(w, r, c.to, c.code)
			}
		})
		if err := n.send(t.Context(), request{url: server.URL + "/hook", body: []byte("{}")}); (err == nil) != c.followed {
			t.Errorf("%d to %s: %v", c.code, c.to, err)
		}
	}
	if elsewhere.count() != 0 {
		t.Error("another server was contacted")
	}
}

func TestRequestsAreGuardedAndTrustTheCABundle(t *testing.T) {
	server := httptest.NewUnstartedServer(answer(http.StatusOK, "", nil))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	trusted := outbound.Trust{CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}

	n := newSender()
	must(t, n.send(t.Context(), request{url: server.URL, trust: trusted}))
	wantText(t, fmt.Sprint(n.send(t.Context(), request{url: server.URL})), "set caBundle")
	// The test's own server takes the place of a refused network.
	n = newSender()
	n.Guard = netguard.Guard{netip.MustParsePrefix("127.0.0.0/8")}
	wantText(t, fmt.Sprint(n.send(t.Context(), request{url: server.URL, trust: trusted})), "does not connect to")
}

func TestErrorsShowNeitherSecretsNorPages(t *testing.T) {
	n, server := newSender(), newStandIn(t, "github")
	n.Secrets.Set([]string{token})
	for _, c := range []struct {
		body    string
		private bool
		want    string
	}{
		{`{"message": "bad ` + token + `", "errors": [{"message": "really"}]}`, false, "HTTP 400: bad [redacted] really"},
		{"<html>an internal page</html>", false, "HTTP 400"},
		{`{"message": "no route /hook/abc"}`, true, "HTTP 400"},
		{"channel_not_found", true, "HTTP 400: channel_not_found"},
	} {
		server.fail(answer(http.StatusBadRequest, c.body, nil))
		if err := n.send(t.Context(), request{url: server.URL + "/hook/abc", private: c.private}); fmt.Sprint(err) != c.want {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
	server.fail(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	if err := n.send(t.Context(), request{url: server.URL + "/hook/abc", private: true}); err == nil || strings.Contains(err.Error(), "127.0.0.1") {
		t.Errorf("got %v", err)
	}
}
