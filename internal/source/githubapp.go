package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/bradleyfalzon/ghinstallation/v2"
)

// appUser is the user name that goes with an installation's token.
const appUser = "x-access-token"

// appTokens keeps one installation's token, for all of its repositories, until
// a minute before it expires.
type appTokens struct {
	key     string
	minter  *ghinstallation.Transport
	turn    chan struct{} // minter's own lock ignores contexts
	last    atomic.Value
	revoked atomic.Bool // the server refused the token, so it is not to be used again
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
	g.mu.Lock()
	defer g.mu.Unlock()
	if tokens, ok := g.apps.Get(key); ok && !tokens.revoked.Load() {
		return tokens, nil
	}
	minter, err := ghinstallation.New(repo.client.Transport, app.ID, app.InstallationID, app.PrivateKey)
	if err != nil {
		return nil, errors.New("the GitHub App's private key is not an RSA key in PEM form: use the .pem file from the app's settings")
	}
	minter.BaseURL = api
	tokens := &appTokens{key: key, minter: minter, turn: make(chan struct{}, 1)}
	g.apps.Put(key, tokens, 1)
	return tokens, nil
}

// latest returns the token that was handed out last, if any.
func (a *appTokens) latest() string {
	token, _ := a.last.Load().(string)
	return token
}

func (a *appTokens) token(ctx context.Context, repo *repository) (string, error) {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	token, err := a.minter.Token(ctx)
	if err != nil {
		return "", fmt.Errorf("get a token for GitHub App %d, installation %d, from %s: %w",
			a.minter.AppID(), a.minter.InstallationID(), a.minter.BaseURL, explainMinting(repo, err))
	}
	a.last.Store(token)
	return token, nil
}

func explainMinting(repo *repository, err error) error {
	var failed *ghinstallation.HTTPError
	if !errors.As(err, &failed) {
		return fmt.Errorf("the answer holds no token: %w", err)
	}
	response := failed.Response
	if response == nil {
		return repo.connectionError(failed.RootCause)
	}
	defer func() { _ = response.Body.Close() }()
	var body struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(response.Body, 8<<10)).Decode(&body) // The status says enough without it.
	if _, jwt, ok := strings.Cut(response.Request.Header.Get("Authorization"), " "); ok {
		body.Message = strings.ReplaceAll(body.Message, jwt, "***")
	}
	code, wait := response.StatusCode, response.Header.Get("Retry-After")
	detail := fmt.Sprintf("HTTP %d, %.200q", code, body.Message)
	switch {
	case code == http.StatusTooManyRequests, code >= http.StatusInternalServerError, code == http.StatusForbidden && wait != "":
		return &UnavailableError{Host: repo.host, RetryAfter: retryAfter(wait), Err: &statusError{code, detail}}
	case code == http.StatusUnauthorized:
		return fmt.Errorf("refused: check the app id, its private key and this machine's clock (%s)", detail)
	case code == http.StatusNotFound:
		return fmt.Errorf("not found: check the installation id (%s)", detail)
	}
	return errors.New(detail)
}
