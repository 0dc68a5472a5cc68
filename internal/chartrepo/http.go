package chartrepo

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/outbound"
)

const (
	maxRedirects = 10
	// silenceTimeout bounds the wait for an answer to begin.
	silenceTimeout = 30 * time.Second
)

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
	admitted := s.grant.admits(u) || beneath(s.home, u) && s.grant.admits(s.named)
	switch {
	case s.grant.hasPassword() && admitted:
		return basicAuth(s.grant.Username, s.grant.Password)
	case s.named.User != nil && sameServer(s.home, u):
		password, _ := s.named.User.Password()
		return basicAuth(s.named.User.Username(), password)
	}
	return ""
}

func basicAuth(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

// sameServer is true also if to is the https address of the http server from.
func sameServer(from, to *url.URL) bool { return outbound.SameGitServer(from, to) }

func beneath(base, u *url.URL) bool {
	return sameServer(base, u) && !hasDotDot(u) && strings.HasPrefix(u.Path+"/", strings.TrimRight(base.Path, "/")+"/")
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
}

// reply is the answer at the end of the redirects. Only a 200 has a body.
type reply struct {
	url        *url.URL
	status     int
	header     http.Header
	body       []byte
	authorized bool
}

func (r reply) denied() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden
}

// mayWantLogin counts 404 too, behind which servers often hide what is private.
func (r reply) mayWantLogin() bool { return r.denied() || r.status == http.StatusNotFound }

// get returns the body of a 200 answer.
func (s site) get(ctx context.Context, q query) ([]byte, error) {
	r, err := s.sendWithLogin(ctx, q)
	if err != nil {
		return nil, err
	}
	return r.body, s.refusal(q.url, r)
}

// sendWithLogin takes no login across a redirect to another server, as that is usually storage
// with a signed URL, which refuses one. If it wants a login and may have it, it is asked again.
func (s site) sendWithLogin(ctx context.Context, q query) (reply, error) {
	loginOn := func(server *url.URL) func(*url.URL) string {
		return func(target *url.URL) string {
			if !sameServer(server, target) {
				return ""
			}
			return s.login(target)
		}
	}
	r, err := s.send(ctx, q, loginOn(q.url))
	if err != nil || !r.mayWantLogin() || r.authorized || s.login(r.url) == "" {
		return r, err
	}
	q.url = r.url
	return s.send(ctx, q, loginOn(q.url))
}

// send follows redirects itself, since net/http would carry credentials to other
// paths, ports and subdomains. authorization gives the header for each address, or "".
func (s site) send(ctx context.Context, q query, authorization func(*url.URL) string) (reply, error) {
	target := q.url
	for range maxRedirects + 1 {
		r, err := s.roundTrip(ctx, q, target, authorization(target))
		location := r.header.Get("Location")
		if err != nil || r.status/100 != 3 || location == "" {
			return r, err
		}
		next, err := target.Parse(location)
		if err != nil || !outbound.MayRedirect(target, next) {
			return reply{}, fmt.Errorf("%s redirects to an address that is refused: it must be https, or http from http", display(target))
		}
		target = next
	}
	return reply{}, fmt.Errorf("%s redirects more than %d times", display(q.url), maxRedirects)
}

func (s site) roundTrip(ctx context.Context, q query, target *url.URL, authorization string) (reply, error) {
	transport, err := s.transports.For(outbound.Trust{CABundle: s.grant.CABundle, Insecure: s.grant.InsecureSkipTLSVerify})
	if err != nil {
		return reply{}, errors.New("the CA bundle for charts (cacerts or caBundle) holds no PEM certificate")
	}
	req := (&http.Request{Method: http.MethodGet, URL: target, Header: http.Header{"User-Agent": {"pushboat"}}}).WithContext(ctx)
	if authorization != "" {
		req.Header.Set("Authorization", authorization)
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
	if err := outage(target.Host, response); err != nil {
		return reply{}, err
	}
	r := reply{url: target, status: response.StatusCode, header: response.Header, authorized: authorization != ""}
	if r.status != http.StatusOK {
		return r, nil
	}
	if response.ContentLength <= q.limit {
		body := &meteredReader{io.LimitReader(response.Body, q.limit+1), memory.NewMeter(ctx, "answer")}
		if r.body, err = io.ReadAll(body); body.meter.Err() != nil {
			return reply{}, fmt.Errorf("%s %s: %w", q.what, display(q.url), body.meter.Err())
		}
		if err != nil {
			return reply{}, &UnavailableError{Host: target.Host, Err: fmt.Errorf("the connection broke: %w", err)}
		}
	}
	if max(response.ContentLength, int64(len(r.body))) > q.limit {
		return reply{}, tooLarge(q.what+" "+display(q.url), q.limit)
	}
	return r, nil
}

// meteredReader counts twice what it has read, as io.ReadAll ends by copying that.
type meteredReader struct {
	from  io.Reader
	meter *memory.Meter
}

func (r *meteredReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	return n, cmp.Or(r.meter.Add(2*int64(n)), err)
}

// outage returns an error if the answer needs time rather than a person.
func outage(host string, response *http.Response) error {
	status := response.StatusCode
	wait, askedToWait := outbound.RetryAfter(response.Header, time.Now(), maxRetryAfter)
	// GitHub answers 403 to those who pass a rate limit.
	limited := status == http.StatusTooManyRequests || status == http.StatusForbidden && askedToWait
	if !limited && status != http.StatusRequestTimeout && status < http.StatusInternalServerError {
		return nil
	}
	return &UnavailableError{Host: host, RetryAt: retryAt(wait), Err: fmt.Errorf("HTTP %d", status)}
}

func connectionError(host string, err error) error {
	var certificate *tls.CertificateVerificationError
	switch {
	case errors.As(err, &certificate):
		return fmt.Errorf("the TLS certificate of %s is not trusted; if a private CA signed it, set cacerts in the Helm Secret or caBundle in the GitRepo or HelmOp: %w", host, certificate.Err)
	case errors.As(err, new(tls.RecordHeaderError)):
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
	var hint string
	if s.grant.hasPassword() && !r.authorized && s.login(r.url) == "" {
		address := display(r.url)
		if beneath(s.home, r.url) {
			address = display(s.named)
		}
		hint = s.grant.withheld(address)
	}
	if s.grant.BearerToken != "" && !s.grant.hasPassword() {
		hint = "bearerToken serves only charts in git, so give the token as the password, with a username"
	}
	switch {
	case r.status == http.StatusOK:
		return nil
	case r.denied() && r.authorized:
		return fmt.Errorf("%s refused the credentials (HTTP %d): check that the password or token is current and may read it", where, r.status)
	case r.denied():
		return fmt.Errorf("%s needs a login (HTTP %d): %s", where, r.status, cmp.Or(hint, "set helmSecretName and helmRepoURLRegex in the GitRepo, or helmSecretName in the HelmOp"))
	case r.status == http.StatusNotFound || r.status == http.StatusGone:
		return fmt.Errorf("%s %w (HTTP %d)%s", where, errNotFound, r.status, strings.TrimSuffix("; "+hint, "; "))
	}
	return fmt.Errorf("%s could not be served (HTTP %d)", where, r.status)
}

func archiveQuery(u *url.URL) query {
	return query{url: u, what: "the archive", limit: MaxArchiveSize, packed: true}
}
