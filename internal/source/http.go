package source

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/outbound"
)

const (
	maxListingBytes = 128 << 20
	maxRetryAfter   = time.Hour
	// Some hosts serve the git protocol only to agents that start with "git/".
	userAgent = "git/2.0 (pushboat)"
)

var errRedirect = errors.New("refused a redirect")

// checkRedirect follows redirects as git does: for the listing only.
func checkRedirect(req *http.Request, via []*http.Request) error {
	switch {
	case via[0].Method != http.MethodGet:
		return fmt.Errorf("%w of the download", errRedirect)
	case len(via) >= 10:
		return fmt.Errorf("%w after ten others", errRedirect)
	case !outbound.MayRedirect(via[len(via)-1].URL, req.URL):
		return fmt.Errorf("%w to the scheme %s", errRedirect, req.URL.Scheme)
	}
	if !outbound.SameGitServer(via[0].URL, req.URL) {
		req.Header.Del("Authorization")
	}
	return nil
}

func (r *repository) listHTTP(ctx context.Context, p protocol, wanted refPrefixes) (*listing, error) {
	l, err := r.greetHTTP(ctx, p)
	if err != nil || l.covers(wanted) {
		return l, err
	}
	return r.listMore(ctx, l, wanted)
}

func (r *repository) greetHTTP(ctx context.Context, p protocol) (*listing, error) {
	target := r.url.JoinPath("info/refs")
	target.RawQuery = "service=git-upload-pack"
	body, err := r.request(ctx, p, target, nil)
	if err != nil {
		return nil, err
	}
	defer body.close()
	body.limit("the list of refs", maxListingBytes)

	path, ok := strings.CutSuffix(body.url.Path, "/info/refs")
	if !ok || !strings.HasPrefix(body.contentType, "application/x-git-upload-pack-advertisement") {
		return nil, fmt.Errorf("%s did not answer as a git repository: check that it is the clone URL and that the credentials are right, as this may be a sign-in page (the dumb HTTP protocol is not supported)", r)
	}
	base := url.URL{Scheme: body.url.Scheme, Host: body.url.Host, Path: path}

	data, err := io.ReadAll(body)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", r, err)
	}
	return body.decodeGreeting(data, &base)
}

// request posts message, or gets target if message is nil.
func (r *repository) request(ctx context.Context, p protocol, target *url.URL, message []byte) (*answer, error) {
	method := http.MethodGet
	if message != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(message))
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", userAgent)
	req.Header.Set("Cache-Control", "no-cache")
	if p != oldProtocol {
		req.Header.Set("Git-Protocol", string(p))
	}
	if message != nil {
		req.Header.Set("Content-Type", "application/x-git-upload-pack-request")
		req.Header.Set("Accept", "application/x-git-upload-pack-result")
		// Lets net/http resend it if an idle connection has just been closed.
		req.Header["Idempotency-Key"] = nil
	}
	if outbound.SameGitServer(r.url, target) {
		if err := r.authorize(req); err != nil {
			return nil, err
		}
	}
	response, err := r.client.Do(req) //nolint:bodyclose // answer.close does.
	if err != nil {
		return nil, r.connectionError(err)
	}
	body := &answer{repo: r, body: response.Body, url: response.Request.URL, contentType: response.Header.Get("Content-Type")}
	if response.StatusCode != http.StatusOK {
		defer body.close()
		if r.app != nil && response.StatusCode == http.StatusUnauthorized {
			_, token, _ := req.BasicAuth()
			r.app.Discard(token)
		}
		return nil, r.refusal(response)
	}
	return body, nil
}

func (r *repository) connectionError(err error) error {
	if inURL, ok := errors.AsType[*url.Error](err); ok {
		err = inURL.Err
	}
	var certificate *tls.CertificateVerificationError
	switch {
	case errors.As(err, &certificate):
		return fmt.Errorf("the TLS certificate of %s is not trusted; if a private CA signed it, set caBundle: %w", r.host, certificate.Err)
	case errors.Is(err, http.ErrSchemeMismatch), errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("%s does not speak TLS; check the URL's scheme and port: %w", r.host, err)
	case errors.Is(err, errRedirect):
		return fmt.Errorf("%s: %w", r, err)
	}
	return &UnavailableError{Host: r.host, Err: err}
}

func (r *repository) refusal(response *http.Response) error {
	code := response.StatusCode
	detail := fmt.Sprintf("HTTP %d", code)
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") {
		raw, _ := io.ReadAll(io.LimitReader(response.Body, 8<<10))
		if text := strings.TrimSpace(r.redact(string(raw))); text != "" {
			detail += fmt.Sprintf(", %.200q", text)
		}
	}
	wait, askedToWait := outbound.RetryAfter(response.Header, time.Now(), maxRetryAfter)
	// GitHub answers 403 to those who pass a rate limit, and Azure DevOps answers 203 with its sign-in page.
	limited := code == http.StatusTooManyRequests || code == http.StatusForbidden && askedToWait
	denied := !limited && (code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusNonAuthoritativeInfo)
	var what string
	switch {
	case code == http.StatusProxyAuthRequired:
		what = "is behind a proxy that wants other credentials: check HTTP_PROXY"
	case denied && !r.hasCredentials() && len(r.access.SSHKey) > 0:
		what = "needs a password or token, and an SSH key was given: use the repository's SSH URL"
	case denied && !r.hasCredentials():
		what = "needs credentials, and none were given"
	case denied && !outbound.SameGitServer(r.url, response.Request.URL):
		what = "redirects to " + outbound.HostPort(response.Request.URL) + ", where its credentials are not sent: use the new URL"
	case denied && r.app != nil:
		what = "refused the GitHub App's token: check that the installation may read the repository's contents"
	case denied && r.access.BearerToken != "":
		what = "refused the bearerToken: check that it is current and may read the repository, or give it as the password if the server takes no Bearer tokens"
	case denied:
		what = "refused the credentials: check that the password or token is current and may read the repository"
	case code == http.StatusNotFound || code == http.StatusGone:
		what = "was not found: check the URL, and that the credentials may read it"
	default:
		what = "could not be served"
	}
	err := &statusError{code, fmt.Sprintf("repository %s %s (%s)", r, what, detail)}
	if limited || code >= http.StatusInternalServerError {
		return &UnavailableError{Host: r.host, RetryAfter: wait, Err: err}
	}
	return err
}
