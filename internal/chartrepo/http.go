package chartrepo

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	maxRedirects  = 10
	maxTransports = 64
	// silenceTimeout bounds connecting, and waiting for an answer to begin.
	silenceTimeout = 30 * time.Second
)

func (d *Downloader) transport(a Access) (*http.Transport, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	trust := a.trust()
	if transport := d.transports[trust]; transport != nil {
		return transport, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: a.InsecureSkipTLSVerify} //nolint:gosec // The GitRepo asked for it.
	if len(a.CABundle) > 0 {
		pool, err := x509.SystemCertPool()
		if err != nil {
			pool = x509.NewCertPool()
		}
		if !pool.AppendCertsFromPEM(a.CABundle) {
			return nil, errors.New("the CA bundle for charts (cacerts or caBundle) holds no PEM certificate")
		}
		config.RootCAs = pool
	}
	if len(d.transports) >= maxTransports {
		d.dropTransports()
	}
	d.transports[trust] = &http.Transport{
		Proxy: d.opts.Proxy,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, silenceTimeout)
			defer cancel()
			return d.opts.Dial(ctx, network, address)
		},
		TLSClientConfig:       config,
		TLSHandshakeTimeout:   silenceTimeout,
		ResponseHeaderTimeout: silenceTimeout,
		ForceAttemptHTTP2:     true,
		// Without pings, a dead connection would fail every later request.
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
		MaxIdleConns:        64,
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     90 * time.Second,
	}
	return d.transports[trust], nil
}

func (d *Downloader) dropTransports() {
	for _, transport := range d.transports {
		transport.CloseIdleConnections()
	}
	clear(d.transports)
}

// site makes the requests for one chart, and decides which carry credentials.
type site struct {
	*call
	// named is the address that the chart's author wrote, and home is where it
	// is served. Credentials that may go to named may go to anything beneath home.
	named, home *url.URL
}

// key identifies the site and the credentials for it.
func (s site) key() string { return digest(s.grant.key, s.named.String()) }

// login returns the Authorization header for u, or "".
func (s site) login(u *url.URL) string {
	atHome := beneath(s.home, u)
	username, password := s.grant.Username, s.grant.Password
	switch {
	case s.grant.hasPassword() && (s.grant.admits(u) || atHome && s.grant.admits(s.named)):
	case s.named.User != nil && sameServer(s.home, u):
		username = s.named.User.Username()
		password, _ = s.named.User.Password()
	default:
		return ""
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

func sameServer(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

func beneath(base, u *url.URL) bool {
	return sameServer(base, u) && !climbs(u) && strings.HasPrefix(u.Path+"/", strings.TrimRight(base.Path, "/")+"/")
}

// query is one GET.
type query struct {
	url    *url.URL
	accept string
	what   string // the answer's name in messages
	limit  int64
	// packed asks for the bytes as stored. Some servers label a .tgz as
	// gzip-encoded, and unzipping it would change its hash.
	packed bool
	// token replaces the login on url's server.
	token string
}

// reply is the answer at the end of the redirects. Only a 200 has a body.
type reply struct {
	url        *url.URL
	status     int
	header     http.Header
	body       []byte
	authorized bool
}

// get returns the body of a 200 answer.
func (s site) get(ctx context.Context, q query) ([]byte, error) {
	r, err := s.send(ctx, q)
	if err != nil {
		return nil, err
	}
	return r.body, s.refusal(q.url, r)
}

// send follows redirects itself, since net/http would carry credentials to
// other paths, ports and subdomains.
func (s site) send(ctx context.Context, q query) (reply, error) {
	target := q.url
	for range maxRedirects + 1 {
		r, err := s.roundTrip(ctx, q, target)
		location := r.header.Get("Location")
		if err != nil || r.status/100 != 3 || location == "" {
			return r, err
		}
		next, err := target.Parse(location)
		if err != nil || next.Scheme != "https" && next.Scheme != target.Scheme {
			return reply{}, fmt.Errorf("%s redirects to an address that is refused: it must be https, or http from http", display(target))
		}
		target = next
	}
	return reply{}, fmt.Errorf("%s redirects more than %d times", display(q.url), maxRedirects)
}

func (s site) roundTrip(ctx context.Context, q query, target *url.URL) (reply, error) {
	transport, err := s.transport(s.grant.Access)
	if err != nil {
		return reply{}, err
	}
	req := (&http.Request{Method: http.MethodGet, URL: target, Header: http.Header{"User-Agent": {"pushboat"}}}).WithContext(ctx)
	login := s.login(target)
	if q.token != "" && sameServer(q.url, target) {
		login = "Bearer " + q.token
	}
	if login != "" {
		req.Header.Set("Authorization", login)
	}
	req.Header.Set("Accept", cmp.Or(q.accept, "*/*"))
	if q.packed {
		req.Header.Set("Accept-Encoding", "identity")
	}
	response, err := transport.RoundTrip(req)
	if err != nil {
		return reply{}, connectionError(target.Host, err)
	}
	defer response.Body.Close()
	r := reply{url: target, status: response.StatusCode, header: response.Header, authorized: login != ""}
	if r.status != http.StatusOK {
		return r, nil
	}
	if response.ContentLength <= q.limit {
		if r.body, err = io.ReadAll(io.LimitReader(response.Body, q.limit+1)); err != nil {
			return reply{}, &UnavailableError{Host: target.Host, Err: fmt.Errorf("the connection broke: %w", err)}
		}
	}
	if max(response.ContentLength, int64(len(r.body))) > q.limit {
		return reply{}, tooLarge(q.what+" "+display(q.url), q.limit)
	}
	return r, nil
}

func connectionError(host string, err error) error {
	var certificate *tls.CertificateVerificationError
	var record tls.RecordHeaderError
	switch {
	case errors.As(err, &certificate):
		return fmt.Errorf("the TLS certificate of %s is not trusted; if a private CA signed it, set cacerts in the Helm Secret or caBundle in the GitRepo: %w", host, certificate.Err)
	case errors.As(err, &record):
		return fmt.Errorf("%s does not speak TLS: use http://, or for an OCI registry set basicHTTP in the Helm Secret", host)
	}
	return &UnavailableError{Host: host, Err: err}
}

// refusal explains any answer but 200. It quotes nothing that the server
// wrote, which could echo a credential.
func (s site) refusal(asked *url.URL, r reply) error {
	where := display(asked)
	if r.url.Host != asked.Host {
		where += " (redirected to " + r.url.Host + ")"
	}
	// Servers often hide a private chart behind 404.
	var hint string
	if s.grant.hasPassword() && !r.authorized {
		address := display(r.url)
		if beneath(s.home, r.url) {
			address = display(s.named)
		}
		hint = s.grant.withheld(address)
	}
	denied := r.status == http.StatusUnauthorized || r.status == http.StatusForbidden
	switch {
	case r.status == http.StatusOK:
		return nil
	case denied && r.authorized:
		return fmt.Errorf("%s refused the credentials (HTTP %d): check that the password or token is current and may read the chart", where, r.status)
	case denied:
		return fmt.Errorf("%s needs a login (HTTP %d): %s", where, r.status, cmp.Or(hint, "set helmSecretName and helmRepoURLRegex in the GitRepo"))
	case r.status == http.StatusNotFound || r.status == http.StatusGone:
		return fmt.Errorf("%s %w (HTTP %d)%s", where, errNotFound, r.status, strings.TrimSuffix("; "+hint, "; "))
	case r.status == http.StatusTooManyRequests || r.status == http.StatusRequestTimeout || r.status >= http.StatusInternalServerError:
		return &UnavailableError{Host: r.url.Host, Err: fmt.Errorf("HTTP %d", r.status)}
	}
	return fmt.Errorf("%s could not be served (HTTP %d)", where, r.status)
}

func archiveQuery(u *url.URL) query {
	return query{url: u, what: "the archive", limit: MaxArchiveSize, packed: true}
}
