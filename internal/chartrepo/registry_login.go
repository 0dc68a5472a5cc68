package chartrepo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// registryLogin gets in to one repository of a registry. It asks without
// credentials first, since some registries refuse a login that they did not ask for.
//
// It stands in for oras-go's auth package, which hands the login to any token
// service that a registry names, and reads only the first challenge of an answer.
type registryLogin struct {
	site
	repository string

	// authorization is the header that the registry has asked for, if any.
	authorization string
	// anonymousAt is the token service, if it was asked without a login.
	anonymousAt *url.URL
}

// get returns a 200 answer, or an error that explains any other.
func (l *registryLogin) get(ctx context.Context, q query) (reply, error) {
	answer, err := l.sendWith(ctx, q, l.authorization)
	if err != nil {
		return reply{}, err
	}
	if challenge := bearerChallenge(answer); challenge != nil && sameServer(l.home, answer.url) {
		if answer, err = l.retryWithToken(ctx, q, answer, challenge); err != nil {
			return reply{}, err
		}
	}
	if l.anonymousAt != nil {
		answer.authorized = false // Its token stands for no login.
	}
	hasLogin := l.login(l.home) != ""
	if hasLogin && answer.mayWantLogin() && !answer.authorized && sameServer(l.home, answer.url) {
		if answer, err = l.retryWithPassword(ctx, q, answer); err != nil {
			return reply{}, err
		}
	}
	switch {
	case answer.denied() && !sameServer(l.home, answer.url):
		return reply{}, fmt.Errorf("%s redirects to %s, which refused the download (HTTP %d); a registry's credentials do not follow a redirect to another server",
			display(q.url), answer.url.Host, answer.status)
	case answer.denied() && !answer.authorized && hasLogin && l.anonymousAt != nil:
		// The login was withheld from the token service, so the message names that.
		answer.url, q.url = l.anonymousAt, l.anonymousAt
	}
	return answer, l.refusal(q.url, answer)
}

// sendWith gives an Authorization header to the registry, and to no server that it redirects to.
func (l *registryLogin) sendWith(ctx context.Context, q query, authorization string) (reply, error) {
	return l.send(ctx, q, func(target *url.URL) string {
		if !sameServer(l.home, target) {
			return ""
		}
		return authorization
	})
}

// retryWithToken answers a Bearer challenge. It returns refused again if the token service serves no strangers.
func (l *registryLogin) retryWithToken(ctx context.Context, q query, refused reply, challenge map[string]string) (reply, error) {
	realm, err := l.tokenURL(challenge)
	if err != nil {
		return reply{}, err
	}
	service := l.site
	if servesRegistry(realm, l.home) {
		service.home = realm
	}
	answer, err := service.sendWithLogin(ctx, query{url: realm, what: "the token from", limit: maxManifestSize})
	if err != nil {
		return reply{}, err
	}
	l.anonymousAt = nil
	if !answer.authorized {
		l.anonymousAt = realm
	}
	if answer.denied() && !answer.authorized {
		return refused, nil
	}
	if err := service.refusal(realm, answer); err != nil {
		return reply{}, err
	}
	var granted struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
	}
	if json.Unmarshal(answer.body, &granted) != nil || granted.AccessToken+granted.Token == "" {
		return reply{}, fmt.Errorf("%s gave no token", display(realm))
	}
	l.authorization = "Bearer " + cmp.Or(granted.AccessToken, granted.Token)
	return l.sendWith(ctx, q, l.authorization)
}

// retryWithPassword serves a registry that has no token service, or one that may not have
// the login. Such a registry may ask for Basic, or just refuse, or hide the chart behind 404.
func (l *registryLogin) retryWithPassword(ctx context.Context, q query, refused reply) (reply, error) {
	login := l.login(l.home)
	answer, err := l.sendWith(ctx, q, login)
	wantedPassword := refused.denied() && l.anonymousAt == nil
	switch {
	case err != nil:
		return reply{}, err
	case answer.denied() && !wantedPassword:
		return refused, nil // The first answer is the one that says what is wrong.
	}
	l.authorization, l.anonymousAt = login, nil
	return answer, nil
}

// tokenURL is where to ask for the token that a challenge demands.
func (l *registryLogin) tokenURL(challenge map[string]string) (*url.URL, error) {
	realm, err := parseURL(challenge["realm"], "https", l.home.Scheme)
	if err != nil {
		return nil, fmt.Errorf("%s names a token service that is not an https URL", l.named.Host)
	}
	params := realm.Query()
	params["scope"] = readScopes(l.repository, challenge["scope"])
	if service := challenge["service"]; service != "" {
		params.Set("service", service)
	}
	realm.RawQuery = params.Encode()
	return realm, nil
}

// readScopes lets a token only read, whatever more the registry has demanded. It keeps the names in the
// demand, since a registry behind a proxy that rewrites paths knows the repository by another.
func readScopes(repository, demanded string) []string {
	actions := map[string]string{"repository:" + repository: "pull"}
	for scope := range strings.FieldsSeq(demanded) {
		resource := scope[:max(strings.LastIndex(scope, ":"), 0)]
		if !strings.HasPrefix(resource, "repository:") {
			continue
		}
		actions[resource] = "pull"
		// Azure Container Registry lists tags only with this.
		if strings.Contains(scope[len(resource):], "metadata_read") {
			actions[resource] = "metadata_read,pull"
		}
	}
	var scopes []string
	for _, resource := range slices.Sorted(maps.Keys(actions)) {
		scopes = append(scopes, resource+":"+actions[resource])
	}
	return scopes
}

var dockerHubHosts = []string{"registry-1.docker.io", "index.docker.io", "registry.hub.docker.com"}

// servesRegistry reports whether a token service belongs to the registry that names it, and so gets its login. Any other
// must match helmRepoURLRegex itself. Sharing a domain is not enough: all customers of a provider do, as under azurecr.io.
func servesRegistry(realm, registry *url.URL) bool {
	host, service := registry.Hostname(), realm.Hostname()
	label, parent := splitHost(host)
	isGitLab := strings.HasSuffix(realm.Path, "/jwt/auth")
	switch {
	case sameServer(registry, realm):
		return true
	case slices.Contains(dockerHubHosts, host):
		return service == "auth.docker.io"
	case isGitLab && service == host: // Its registry is on a port of its own.
		return true
	case parent == "":
		return false
	case label == "registry": // That name is the domain's owner's, and no customer's.
		return service == parent || strings.HasSuffix(service, "."+parent)
	}
	return isGitLab && (service == parent || service == "gitlab."+parent)
}

// splitHost returns the first label of a host's name, and the domain that the rest is. Both
// are empty for an IP address, and where anyone can register a name beside it, as under co.uk.
func splitHost(host string) (label, parent string) {
	if _, err := netip.ParseAddr(host); err == nil {
		return "", ""
	}
	label, parent, _ = strings.Cut(host, ".")
	if _, err := publicsuffix.EffectiveTLDPlusOne(parent); err != nil {
		return "", ""
	}
	return label, parent
}

// challengePart matches a scheme's name, or a parameter with its quoted or bare value.
var challengePart = regexp.MustCompile(`([^\s,="]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?`)

// bearerChallenge returns the parameters of a 401's demand for a token, or nil if
// it makes none. One header may hold several challenges, in any order (RFC 9110, 11.6.1).
func bearerChallenge(answer reply) (params map[string]string) {
	if answer.status != http.StatusUnauthorized {
		return nil
	}
	challenges := strings.Join(answer.header.Values("WWW-Authenticate"), ",")
	for _, part := range challengePart.FindAllStringSubmatch(challenges, -1) {
		name, isParameter := strings.ToLower(part[1]), part[2] != ""
		switch {
		case isParameter && params != nil:
			params[name] = strings.NewReplacer(`\\`, `\`, `\`, "").Replace(part[3]) + part[4]
		case params != nil:
			return params // The next challenge begins.
		case !isParameter && name == "bearer":
			params = map[string]string{}
		}
	}
	return params
}
