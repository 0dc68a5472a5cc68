package source

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
)

const (
	maxListingBytes = 128 << 20
	maxRetryAfter   = time.Hour
	// Some hosts serve the git protocol only to agents that start with "git/".
	userAgent = "git/2.0 (pushboat)"
)

var errRedirect = errors.New("refused a redirect")

func newHTTPClient(r Remote) (*http.Client, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: r.InsecureSkipTLSVerify} //nolint:gosec // The GitRepo asked for it.
	if len(r.CABundle) > 0 {
		pool, err := x509.SystemCertPool()
		if err != nil {
			pool = x509.NewCertPool()
		}
		if !pool.AppendCertsFromPEM(r.CABundle) {
			return nil, errors.New("the CA bundle holds no PEM certificate")
		}
		config.RootCAs = pool
	}
	return &http.Client{
		CheckRedirect: checkRedirect,
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSClientConfig:     config,
			TLSHandshakeTimeout: 30 * time.Second,
			ForceAttemptHTTP2:   true,
			// Without pings, a dead connection would fail every later request.
			HTTP2:               &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
			MaxIdleConns:        64,
			MaxIdleConnsPerHost: 8,
			IdleConnTimeout:     90 * time.Second,
		},
	}, nil
}

// checkRedirect follows redirects as git does: for the listing only.
func checkRedirect(req *http.Request, via []*http.Request) error {
	switch {
	case via[0].Method != http.MethodGet:
		return fmt.Errorf("%w of the download", errRedirect)
	case len(via) >= 10:
		return fmt.Errorf("%w after ten others", errRedirect)
	case req.URL.Scheme != "https" && req.URL.Scheme != via[len(via)-1].URL.Scheme:
		return fmt.Errorf("%w to the scheme %s", errRedirect, req.URL.Scheme)
	}
	if !sameServer(via[0].URL, req.URL) {
		req.Header.Del("Authorization")
	}
	return nil
}

// sameServer reports whether credentials meant for from may go to to.
func sameServer(from, to *url.URL) bool {
	upgraded := to.Scheme == "https" && from.Port() == "" && to.Port() == "" && strings.EqualFold(from.Hostname(), to.Hostname())
	return upgraded || hostPort(from) == hostPort(to)
}

// advertise lists the refs, and returns the URL that served them.
func (r *repository) advertise(ctx context.Context) (*packp.AdvRefs, *url.URL, error) {
	target := r.url.JoinPath("info/refs")
	target.RawQuery = "service=git-upload-pack"
	body, err := r.request(ctx, target, nil)
	if err != nil {
		return nil, nil, err
	}
	defer body.close()
	body.limit("the list of refs", maxListingBytes)

	final := *body.response.Request.URL
	path, ok := strings.CutSuffix(final.Path, "/info/refs")
	if !ok || !strings.HasPrefix(body.response.Header.Get("Content-Type"), "application/x-git-upload-pack-advertisement") {
		return nil, nil, fmt.Errorf("%s did not answer as a git repository: check that it is the clone URL and that the credentials are right, as this may be a sign-in page (the dumb HTTP protocol is not supported)", r)
	}
	final.Path, final.RawPath, final.RawQuery, final.User = path, "", "", nil

	// Buffered first, because the decoder takes a cut-off list for a short one.
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, nil, fmt.Errorf("list %s: %w", r, err)
	}
	if first, _, _ := bytes.Cut(data[min(len(data), 34):], []byte("\n")); bytes.Contains(first, []byte("object-format=sha256")) {
		return nil, nil, fmt.Errorf("%s is a SHA-256 repository, which is not supported", r)
	}
	refs := packp.NewAdvRefs()
	if err := refs.Decode(bytes.NewReader(data)); err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs) {
		return nil, nil, fmt.Errorf("list %s: %w", r, body.explain(err))
	}
	return refs, &final, nil
}

// uploadPack sends the whole negotiation at once. The caller closes the answer.
func (r *repository) uploadPack(ctx context.Context, base *url.URL, req *packp.UploadPackRequest) (*answer, error) {
	var message bytes.Buffer
	if err := errors.Join(req.UploadRequest.Encode(&message), req.UploadHaves.Encode(&message, false)); err != nil {
		return nil, err
	}
	message.WriteString("0009done\n")
	return r.request(ctx, base.JoinPath("git-upload-pack"), message.Bytes())
}

// request posts message, or gets target if message is nil.
func (r *repository) request(ctx context.Context, target *url.URL, message []byte) (*answer, error) {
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
	if message != nil {
		req.Header.Set("Content-Type", "application/x-git-upload-pack-request")
		req.Header.Set("Accept", "application/x-git-upload-pack-result")
		// Lets net/http resend it if an idle connection has just been closed.
		req.Header["Idempotency-Key"] = nil
	}
	if r.hasCredentials() && sameServer(r.url, target) {
		req.SetBasicAuth(r.username, r.password)
	}
	response, err := r.client.Do(req) //nolint:bodyclose // answer.close does.
	if err != nil {
		return nil, r.connectionError(err)
	}
	body := &answer{repo: r, response: response}
	if response.StatusCode != http.StatusOK {
		defer body.close()
		return nil, r.refusal(response)
	}
	return body, nil
}

func (r *repository) connectionError(err error) error {
	var inURL *url.Error
	if errors.As(err, &inURL) {
		err = inURL.Err
	}
	var certificate *tls.CertificateVerificationError
	var record tls.RecordHeaderError
	switch {
	case errors.As(err, &certificate):
		return fmt.Errorf("the TLS certificate of %s is not trusted; if a private CA signed it, set caBundle: %w", r.host, certificate.Err)
	case errors.Is(err, http.ErrSchemeMismatch), errors.As(err, &record):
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
	denied := code == http.StatusUnauthorized || code == http.StatusForbidden
	var what string
	switch {
	case denied && !r.hasCredentials():
		what = "needs credentials, and none were given"
	case denied && !sameServer(r.url, response.Request.URL):
		what = "redirects to " + hostPort(response.Request.URL) + ", where its credentials are not sent: use the new URL"
	case denied:
		what = "refused the credentials: check that the password or token is current and may read the repository"
	case code == http.StatusNotFound || code == http.StatusGone:
		what = "was not found: check the URL, and that the credentials may read it"
	default:
		what = "could not be served"
	}
	err := &statusError{code, fmt.Sprintf("repository %s %s (%s)", r, what, detail)}
	if code == http.StatusTooManyRequests || code >= http.StatusInternalServerError {
		return &UnavailableError{Host: r.host, RetryAfter: retryAfter(response.Header.Get("Retry-After")), Err: err}
	}
	return err
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 64); err == nil {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(at), 0), maxRetryAfter)
	}
	return 0
}

// answer is a response's body. It remembers why reading failed, because the
// decoders above it flatten errors to text.
type answer struct {
	repo     *repository
	response *http.Response
	what     string
	maxBytes int64
	read     int64
	failure  error
}

func (a *answer) limit(what string, maxBytes int64) { a.what, a.maxBytes = what, maxBytes }

func (a *answer) Read(p []byte) (int, error) {
	if a.failure != nil {
		return 0, a.failure
	}
	n, err := a.response.Body.Read(p)
	a.read += int64(n)
	switch {
	case a.read > a.maxBytes:
		a.failure = tooLarge(a.what, a.maxBytes)
	case err != nil && !errors.Is(err, io.EOF):
		a.failure = &UnavailableError{Host: a.repo.host, Err: fmt.Errorf("the connection broke: %w", err)}
	default:
		return n, err
	}
	return 0, a.failure
}

// explain returns the real cause of an error met while decoding the answer.
func (a *answer) explain(err error) error {
	if a.failure != nil {
		return a.failure
	}
	if text := a.repo.redact(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}

func (a *answer) close() { _ = a.response.Body.Close() }
