package kube

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/tunnel"
)

// fault is an outcome of a request that may mean that the whole cluster is down.
type fault struct {
	cause string
	// status is 0 if there was no reply.
	status     int
	timedOut   bool
	retryAfter time.Duration
	// noTunnel means that the request was not sent, as the cluster's agent is not connected.
	noTunnel bool
}

// unretried rewords the phrases for which client-go repeats a read for ten seconds.
var unretried = strings.NewReplacer(
	"connection reset by peer", "the connection was reset",
	"use of closed network connection", "the connection was closed",
	"http2: server sent GOAWAY and closed the connection", "the server closed the connection",
	"http2: client connection lost", "the connection was lost",
)

// ownAddress matches this end of a connection. Its port would make each try's error a new one.
var ownAddress = regexp.MustCompile(`\S+:\d+->`)

func connectionFault(err error) *fault {
	cause := ownAddress.ReplaceAllString(unretried.Replace(err.Error()), "")
	return &fault{cause: cause, noTunnel: faultKind(err) == tunnel.NoTunnel}
}

func timeoutFault(timeout time.Duration) *fault {
	return &fault{cause: fmt.Sprintf("no answer within %s", timeout), timedOut: true}
}

// replyFault returns nil for a reply that casts no doubt on the cluster.
func replyFault(req *http.Request, resp *http.Response) *fault {
	f := &fault{status: resp.StatusCode}
	switch {
	case f.status == http.StatusUnauthorized:
		f.cause = "it rejects the kubeconfig's credentials (401 Unauthorized); they may have expired"
	case f.status == http.StatusTooManyRequests:
		f.cause = "it throttles requests (429 Too Many Requests)"
		f.retryAfter, _ = outbound.RetryAfter(resp.Header, time.Now(), maxPause)
	// An extension server answers so under /apis, and an admission webhook can make a write do so.
	case isGatewayError(f.status) && req.Method == http.MethodGet && !strings.Contains(req.URL.Path, "/apis/"):
		f.cause = "it answers " + resp.Status
	default:
		return nil
	}
	return f
}

func isGatewayError(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

// allowsRepeat reports whether the request may be sent again at once: it is a
// read, or a write that had no effect, as it met a 401 or found no tunnel. Client-go repeats a 429.
func (f *fault) allowsRepeat(req *http.Request) bool {
	if req.Method == http.MethodGet {
		return f.status != http.StatusTooManyRequests
	}
	return (f.status == http.StatusUnauthorized || f.noTunnel) && req.GetBody != nil
}
