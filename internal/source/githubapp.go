package source

import (
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/semaphore"

	"github.com/pushboat/pushboat/internal/outbound"
)

// appUser is the user name that goes with an installation's token.
const appUser = "x-access-token"

// appTokens keeps one installation's token, for all of its repositories, until
// a minute before it expires.
type appTokens struct {
	key, api         string
	id, installation int64
	signer           *rsa.PrivateKey
	lock             *semaphore.Weighted // guards expires; unlike a mutex, it can be given up on
	expires          time.Time
	last             atomic.Value
	revoked          atomic.Bool // the server refused the token, so it is not to be used again
}

// githubAPI returns where the GitHub that serves a repository has its API.
func githubAPI(repo *url.URL) string {
	host := strings.ToLower(repo.Hostname())
	switch {
	case host == "github.com" || host == "www.github.com":
		return "https://api.github.com"
	case strings.HasSuffix(host, ".ghe.com"): // Enterprise Cloud
		return "https://api." + host
	}
	return repo.Scheme + "://" + strings.ToLower(repo.Host) + "/api/v3" // Enterprise Server
}

func (g *Git) appTokens(repo *repository, trust string) (*appTokens, error) {
	app, api := repo.access.App, githubAPI(repo.url)
	if app.ID <= 0 || app.InstallationID <= 0 {
		return nil, errors.New("a GitHub App needs an app id and an installation id")
	}
	key := digest(api, fmt.Sprint(app.ID, app.InstallationID), string(app.PrivateKey), trust)
	g.appsMu.Lock()
	defer g.appsMu.Unlock()
	if tokens, ok := g.apps.Get(key); ok && !tokens.revoked.Load() {
		return tokens, nil
	}
	signer, err := jwt.ParseRSAPrivateKeyFromPEM(app.PrivateKey)
	if err != nil {
		return nil, errors.New("the GitHub App's private key is not an RSA key in PEM form: use the .pem file from the app's settings")
	}
	tokens := &appTokens{key: key, api: api, id: app.ID, installation: app.InstallationID, signer: signer, lock: semaphore.NewWeighted(1)}
	g.apps.Put(key, tokens, 1)
	return tokens, nil
}

// latest returns the token that was handed out last, if any.
func (a *appTokens) latest() string {
	token, _ := a.last.Load().(string)
	return token
}

func (a *appTokens) token(ctx context.Context, repo *repository) (string, error) {
	if err := a.lock.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer a.lock.Release(1)
	if time.Until(a.expires) < time.Minute {
		if err := a.mint(ctx, repo); err != nil {
			return "", fmt.Errorf("get a token for GitHub App %d, installation %d, from %s: %w", a.id, a.installation, a.api, err)
		}
	}
	return a.latest(), nil
}

// mint trades the app's signature for a token. The libraries for this bring all of GitHub's API with them.
func (a *appTokens) mint(ctx context.Context, repo *repository) error {
	issued := time.Now().Add(-30 * time.Second) // in case GitHub's clock is behind
	proof, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer: strconv.FormatInt(a.id, 10), IssuedAt: jwt.NewNumericDate(issued), ExpiresAt: jwt.NewNumericDate(issued.Add(2 * time.Minute)),
	}).SignedString(a.signer)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("%s/app/installations/%d/access_tokens", a.api, a.installation), nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+proof)
	req.Header.Set("Accept", "application/vnd.github+json")
	response, err := repo.client.Transport.RoundTrip(req) // which follows no redirect
	if err != nil {
		return repo.connectionError(err)
	}
	defer response.Body.Close()

	var body struct {
		Token     string    `json:"token"`
		ExpiresAt time.Time `json:"expires_at"`
		Message   string    `json:"message"`
	}
	err = json.NewDecoder(io.LimitReader(response.Body, 8<<20)).Decode(&body)
	switch {
	case response.StatusCode/100 != 2:
		return explainMinting(repo, response, strings.ReplaceAll(body.Message, proof, "***"))
	case err != nil:
		return fmt.Errorf("the answer holds no token: %w", err)
	case body.Token == "":
		return errors.New("the answer holds no token")
	}
	a.last.Store(body.Token)
	a.expires = body.ExpiresAt
	return nil
}

func explainMinting(repo *repository, response *http.Response, message string) error {
	code := response.StatusCode
	rateLimited := code == http.StatusTooManyRequests || code == http.StatusForbidden && response.Header.Get("Retry-After") != ""
	detail := fmt.Sprintf("HTTP %d, %.200q", code, message)
	switch {
	case rateLimited, code >= http.StatusInternalServerError:
		wait, _ := outbound.RetryAfter(response.Header, time.Now(), maxRetryAfter)
		return &UnavailableError{Host: repo.host, RetryAfter: wait, Err: &statusError{code, detail}}
	case code == http.StatusUnauthorized:
		return fmt.Errorf("refused: check the app id, its private key and this machine's clock (%s)", detail)
	case code == http.StatusNotFound:
		return fmt.Errorf("not found: check the installation id (%s)", detail)
	}
	return errors.New(detail)
}
