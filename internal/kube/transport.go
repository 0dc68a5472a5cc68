package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/outside"
	"github.com/pushboat/pushboat/internal/tunnel"
)

// Caller is who makes the requests under a context.
type Caller struct {
	// Lease is asked before every write, and refuses it with an error. Without
	// one, all writes are refused.
	Lease func() error
	// LeaseEnd, if set, says when the lease ends unless it is renewed. An agent drops a write that reaches it later.
	LeaseEnd func() time.Time
	// User, if set, is impersonated.
	User string
	// UserAgent, if set, tells these requests from the others in a cluster's audit log.
	UserAgent string
}

type callerKey struct{}

// WithCaller returns a context whose requests are made for c.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// As returns a context whose requests impersonate user, or nobody if that is empty.
func As(ctx context.Context, user string) context.Context {
	c, _ := ctx.Value(callerKey{}).(Caller)
	c.User = user
	return WithCaller(ctx, c)
}

// ErrReadOnly is found in the error of a write under ReadOnly.
var ErrReadOnly = errors.New("refused to write: a preview makes only reads and dry runs")

// ReadOnly returns a context under which the transport sends nothing but reads
// and dryRun=All requests, whoever is impersonated.
func ReadOnly(ctx context.Context) context.Context {
	return WithCaller(ctx, Caller{Lease: func() error { return ErrReadOnly }})
}

const (
	// admissionTime is the longest that admission webhooks may add to a write.
	admissionTime = 30 * time.Second
	// bodyTime is how long a reply may take once it has started.
	bodyTime = time.Minute
)

// transport enforces the lease, timeouts and the circuit breaker on every request.
type transport struct {
	next          http.RoundTripper
	breaker       *breaker
	throttled     throttledKinds
	timeout       time.Duration
	probeURL      string
	plugin        bool // its credentials come from an exec plugin
	impersonating bool // the kubeconfig itself impersonates someone
}

// RoundTrip sends a request. If that fails while the cluster answers others, and
// it is safe to repeat, it is sent once more.
func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	defer outside.Wait(req.Context())()
	resp, f, err := t.try(req)
	if f != nil && f.allowsRepeat(req) {
		closeReply(resp)
		if req, err = rewound(req); err != nil {
			return nil, err
		}
		resp, f, err = t.try(req)
	}
	switch {
	case f == nil:
		return resp, err
	case resp == nil:
		return nil, &noAnswerError{f.cause}
	case f.status == http.StatusTooManyRequests:
		since := t.throttled.note(req)
		if !isBrief(since, f.retryAfter) {
			resp.Header.Del("Retry-After") // or client-go would go on repeating it
		}
	}
	return resp, nil
}

// try sends a request once. It returns a fault, with the reply if there is one,
// only when a probe has shown that the fault is not the whole cluster's.
func (t *transport) try(req *http.Request) (*http.Response, *fault, error) {
	ctx := req.Context()
	caller, _ := ctx.Value(callerKey{}).(Caller)
	err := t.breaker.admit(ctx)
	if err == nil {
		err = t.permit(req, caller)
	}
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, nil, err
	}

	resp, f, err := t.exchange(req, caller)
	if err != nil {
		return nil, nil, err
	}
	if f == nil {
		if !isGatewayError(resp.StatusCode) {
			t.breaker.answered()
		}
		t.throttled.clear(req)
		return resp, nil, nil
	}
	found, err := t.breaker.diagnose(ctx)
	switch {
	case err != nil:
		closeReply(resp)
		return nil, nil, err
	case found.busy && f.status == http.StatusTooManyRequests:
		return resp, nil, nil // client-go repeats it, and the breaker makes it wait
	}
	return resp, f, nil
}

// exchange sends a request under its timeout. The error is the caller's context's, or an UnreachableError.
func (t *transport) exchange(req *http.Request, caller Caller) (*http.Response, *fault, error) {
	timeout := t.timeout
	if req.Method != http.MethodGet {
		timeout += admissionTime
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	timer := time.AfterFunc(timeout, func() { cancel(errTimeout) })
	stop := func() { timer.Stop(); cancel(nil) }
	out := req.Clone(ctx)
	if caller.User != "" {
		out.Header.Set("Impersonate-User", caller.User)
	}
	if caller.UserAgent != "" {
		out.Header.Set("User-Agent", caller.UserAgent)
	}
	started := time.Now()
	defer time.AfterFunc(t.timeout/4, func() { t.probeWhileSlow(ctx, started, cancel) }).Stop()

	resp, err := t.send(out)
	if err == nil {
		timer.Reset(bodyTime + watchTimeOf(req))
		resp.Body = &replyBody{ReadCloser: resp.Body, request: req, breaker: t.breaker, closed: stop}
		return resp, replyFault(req, resp), nil
	}
	defer stop()
	cause := context.Cause(ctx)
	switch {
	case req.Context().Err() != nil:
		return nil, nil, context.Cause(req.Context())
	case Unreachable(cause) != nil:
		return nil, nil, cause
	case errors.Is(cause, errTimeout):
		return nil, timeoutFault(timeout), nil
	}
	return nil, connectionFault(err), nil
}

// watchTimeOf is how long a watch has asked its reply to last. It is zero for other requests.
func watchTimeOf(req *http.Request) time.Duration {
	seconds, _ := strconv.Atoi(req.URL.Query().Get("timeoutSeconds"))
	return time.Duration(seconds) * time.Second
}

// probeWhileSlow sees to it that a cluster that hangs costs little more than one timeout.
// It ends the request if the server answers nothing at all, and so is not just waiting for an admission webhook.
func (t *transport) probeWhileSlow(ctx context.Context, started time.Time, end context.CancelCauseFunc) {
	if t.breaker.lastContact().After(started) {
		return
	}
	if found, err := t.breaker.diagnose(ctx); found.silent {
		end(err)
	}
}

// probe asks for a ConfigMap that is not there, beside the records. That is cheap, yet
// needs all that every job needs: valid credentials, a turn at the API server, and its storage.
func (t *transport) probe() *fault {
	ctx, cancel := context.WithTimeout(context.Background(), t.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, t.probeURL, nil)
	if err != nil {
		return connectionFault(err)
	}
	resp, err := t.send(req)
	switch {
	case err != nil && ctx.Err() != nil:
		return timeoutFault(t.timeout)
	case err != nil:
		return connectionFault(err)
	}
	closeReply(resp)
	return replyFault(req, resp)
}

func closeReply(resp *http.Response) {
	if resp != nil {
		_ = resp.Body.Close()
	}
}

// rewound returns a request that has been sent, with its body from the start.
func rewound(req *http.Request) (again *http.Request, err error) {
	again = req.Clone(req.Context())
	if req.GetBody != nil {
		again.Body, err = req.GetBody()
	}
	return again, err
}

// send returns when the request's context ends, which an exec plugin does not heed.
func (t *transport) send(req *http.Request) (*http.Response, error) {
	if !t.plugin {
		return t.next.RoundTrip(req)
	}
	type result struct {
		resp *http.Response
		err  error
	}
	done := make(chan result)
	go func() {
		resp, err := t.next.RoundTrip(req)
		select {
		case done <- result{resp, err}:
		case <-req.Context().Done():
			closeReply(resp)
		}
	}()
	select {
	case r := <-done:
		return r.resp, r.err
	case <-req.Context().Done():
		return nil, context.Cause(req.Context())
	}
}

// CloseIdleConnections is what the http.Client's method of that name calls.
func (t *transport) CloseIdleConnections() { utilnet.CloseIdleConnectionsFor(t.next) }

// checkRedirect keeps a redirect from taking the cluster's credentials elsewhere.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if !outbound.SameServer(via[0].URL, req.URL) {
		return fmt.Errorf("the cluster redirects to another server, %s", req.URL.Host)
	}
	if len(via) >= 10 {
		return errors.New("the cluster redirects without end")
	}
	return nil
}

var errTimeout = errors.New("the cluster's reply took too long")

func (t *transport) permit(req *http.Request, caller Caller) error {
	switch {
	case caller.User != "" && t.impersonating:
		return errors.New("the kubeconfig impersonates a user, so no service account can be")
	case !isWrite(req):
		return nil
	case caller.Lease == nil:
		return errors.New("refused to write without a lease")
	default:
		return caller.Lease()
	}
}

func isWrite(req *http.Request) bool {
	isDryRun := req.URL.Query().Get("dryRun") == "All" && req.Method != http.MethodDelete // a DELETE's body overrides its query
	return req.Method != http.MethodGet && !isDryRun
}

type replyBody struct {
	io.ReadCloser
	request *http.Request
	breaker *breaker
	closed  func()
}

// Read finds out whether a reply was cut short by the loss of its cluster. A watch's reader asks again instead.
func (b *replyBody) Read(p []byte) (int, error) {
	defer outside.Wait(b.request.Context())()
	n, err := b.ReadCloser.Read(p)
	if err == nil || errors.Is(err, io.EOF) || tunnel.IsWatch(b.request) {
		return n, err
	}
	if found, _ := b.breaker.diagnose(b.request.Context()); found.down != nil {
		return n, found.down
	}
	return n, err
}

func (b *replyBody) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}
