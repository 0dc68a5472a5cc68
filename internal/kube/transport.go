package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// Caller is who makes the requests under a context.
type Caller struct {
	// Lease is asked before every write, and refuses it with an error. Without
	// one, all writes are refused.
	Lease func() error
	// User, if set, is impersonated.
	User string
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
	timeout       time.Duration
	server        string
	plugin        bool // its credentials come from an exec plugin
	impersonating bool // the kubeconfig itself impersonates someone
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	caller, _ := req.Context().Value(callerKey{}).(Caller)
	attempt, err := t.breaker.admit(req.Context())
	if err == nil {
		defer attempt.end()
		err = t.permit(req, caller)
	}
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}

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

	if req.Method != http.MethodGet {
		defer time.AfterFunc(t.timeout/4, func() { t.watch(ctx, attempt, cancel) }).Stop()
	}

	resp, err := t.send(out)
	if err != nil {
		defer stop()
		if req.Context().Err() != nil {
			return nil, context.Cause(req.Context())
		}
		if errors.Is(context.Cause(ctx), errTimeout) {
			err = fmt.Errorf("no answer within %s", timeout)
		} else if errors.Is(context.Cause(ctx), errSilent) {
			err = fmt.Errorf("no answer within %s", t.timeout)
		}
		return nil, attempt.failed(err, 0)
	}
	if err := judge(attempt, req, resp); err != nil {
		_ = resp.Body.Close()
		stop()
		return nil, err
	}
	timer.Reset(bodyTime)
	resp.Body = &closingBody{ReadCloser: resp.Body, closed: stop}
	return resp, nil
}

// watch ends a slow write if the server answers nothing at all, and so is not just waiting for an admission webhook.
func (t *transport) watch(write context.Context, a *attempt, end context.CancelCauseFunc) {
	ctx, cancel := context.WithTimeoutCause(write, t.timeout, errSilent)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, t.server+"/version", nil)
	if err != nil || a.lastContact().After(a.started) {
		return
	}
	if resp, err := t.send(req); err == nil {
		_ = resp.Body.Close()
	} else if errors.Is(context.Cause(ctx), errSilent) {
		end(errSilent)
	}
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
			if err == nil {
				_ = resp.Body.Close()
			}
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

// sameServer keeps a redirect from taking the cluster's credentials elsewhere.
func sameServer(req *http.Request, via []*http.Request) error {
	if first := via[0].URL; req.URL.Scheme != first.Scheme || req.URL.Host != first.Host {
		return fmt.Errorf("the cluster redirects to another server, %s", req.URL.Host)
	}
	if len(via) >= 10 {
		return errors.New("the cluster redirects without end")
	}
	return nil
}

var (
	errTimeout = errors.New("the cluster's reply took too long")
	errSilent  = errors.New("the cluster answers nothing")
)

func (t *transport) permit(req *http.Request, caller Caller) error {
	switch {
	case caller.User != "" && t.impersonating:
		return errors.New("the kubeconfig impersonates a user, so no service account can be")
	case req.Method == http.MethodGet:
		return nil
	case req.URL.Query().Get("dryRun") == "All" && req.Method != http.MethodDelete: // a DELETE's body overrides its query
		return nil
	case caller.Lease == nil:
		return errors.New("refused to write without a lease")
	default:
		return caller.Lease()
	}
}

// judge returns an error for a reply that shows the whole cluster to be unusable.
func judge(a *attempt, req *http.Request, resp *http.Response) error {
	switch resp.StatusCode {
	case http.StatusUnauthorized:
		return a.failed(errors.New("it rejects the kubeconfig's credentials (401 Unauthorized); they may have expired"), 0)
	case http.StatusTooManyRequests:
		seconds, _ := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 32)
		return a.throttled(time.Duration(seconds) * time.Second)
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		// Under /apis, this may be only an extension server that is down.
		if req.Method == http.MethodGet && !strings.Contains(req.URL.Path, "/apis/") {
			return a.failed(fmt.Errorf("it answers %s", resp.Status), 0)
		}
		return nil // nor does it show that the cluster is up
	}
	a.succeeded()
	return nil
}

type closingBody struct {
	io.ReadCloser
	closed func()
}

func (b *closingBody) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}
