package testenv

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
)

// Request is what a [Proxy] notes about a request.
type Request struct {
	Method string
	Path   string
	Query  url.Values
}

// IsWrite reports whether the request asks for a change, and not as a dry run.
func (r Request) IsWrite() bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead && !r.Query.Has("dryRun")
}

func (r Request) String() string {
	return r.Method + " " + (&url.URL{Path: r.Path, RawQuery: r.Query.Encode()}).String()
}

// FromWatcher reports whether a request is a read that keeps Pushboat's watches going.
// Those come at times of their own, and belong to no job.
func FromWatcher(r *http.Request) bool {
	return r.Method == http.MethodGet && r.UserAgent() == "pushboat-watch"
}

// Proxy is a TLS front for an API server, which records requests and can
// intercept them. Give its [Access] to the code under test, and inspect the
// results through the cluster's own.
type Proxy struct {
	Access
	interception

	mu       sync.Mutex
	requests []Request
}

// Proxy starts a new front for the cluster.
func (c *KubeCluster) Proxy(t TB) *Proxy {
	t.Helper()
	target, err := url.Parse(c.Config.Host)
	must(t, err, "parse the cluster's address")
	transport := &http.Transport{TLSClientConfig: c.cert.ClientTLS(), ForceAttemptHTTP2: true}
	t.Cleanup(transport.CloseIdleConnections)
	forward := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport,
		ErrorLog:  quiet,
	}

	p := &Proxy{}
	host := serveHTTP(t, c.cert, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !FromWatcher(r) {
			p.mu.Lock()
			p.requests = append(p.requests, Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query()})
			p.mu.Unlock()
		}
		p.serve(w, r, forward)
	}))
	p.Access = newAccess(t, host, c.Config.BearerToken, c.cert.CAPEM)
	return p
}

// Requests returns the requests since the last Reset in order of arrival,
// intercepted ones included, but for those that are [FromWatcher].
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Writes returns those of Requests that ask for a change.
func (p *Proxy) Writes() []Request {
	return slices.DeleteFunc(p.Requests(), func(r Request) bool { return !r.IsWrite() })
}

// Reset forgets the requests so far.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = nil
}
