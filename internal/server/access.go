package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/labstack/echo/v4"
)

// verb is what a caller wants to do to GitRepos, in Kubernetes' words.
type verb string

const (
	read verb = "get"
	act  verb = "update"
)

// rights tells whether a caller may do something in a namespace, or in all if that is empty.
type rights func(ctx context.Context, v verb, namespace string) (bool, error)

func everything(context.Context, verb, string) (bool, error)     { return true, nil }
func readOnly(_ context.Context, v verb, _ string) (bool, error) { return v == read, nil }

// caller is who makes a request.
type caller struct {
	// name is what the history calls them.
	name string
	may  rights
}

const callerKey = "caller"

func callerOf(c echo.Context) *caller { return c.Get(callerKey).(*caller) }

// require returns nil if the caller may do something in a namespace, and otherwise a refusal that ends with detail.
func (who *caller) require(ctx context.Context, v verb, namespace, detail string) error {
	ok, err := who.may(ctx, v, namespace)
	if err == nil && !ok {
		return refuse(http.StatusForbidden, "this token may not %s GitRepos in namespace %q%s", v, namespace, detail)
	}
	return err
}

// authorize finds out who calls, and checks the namespace of a route that names one.
func (a *API) authorize(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if IsMonitoring(c.Path()) {
			return next(c)
		}
		who, err := a.authenticate(c)
		if err != nil {
			return err
		}
		c.Set(callerKey, who)
		if namespace := c.Param("namespace"); namespace != "" {
			v := act
			if c.Request().Method == http.MethodGet {
				v = read
			}
			if err := who.require(c.Request().Context(), v, namespace, ""); err != nil {
				return err
			}
		}
		if a.Config.Current() == nil {
			return a.Ready(c.Request().Context())
		}
		return next(c)
	}
}

func (a *API) authenticate(c echo.Context) (*caller, error) {
	who, err := a.identify(c.Request(), BearerToken(c.Request()))
	if errors.Is(err, ErrNoLogin) {
		c.Response().Header().Set("WWW-Authenticate", "Bearer")
	}
	return who, err
}

// BearerToken returns the token in a request's Authorization header, if any.
func BearerToken(req *http.Request) string {
	scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return token
}

// ErrNoLogin means that a token is missing, wrong, expired or revoked.
var ErrNoLogin = echo.NewHTTPError(http.StatusUnauthorized, "a valid bearer token is required")

func (a *API) identify(req *http.Request, token string) (*caller, error) {
	// With no login, only a request that a web page from elsewhere cannot have made is admitted.
	open := a.needsNoLogin(token)
	switch {
	case open && !Loopback(req.Host):
		return nil, echo.NewHTTPError(http.StatusForbidden, "without --api-token, the Host header must name the loopback address")
	case open && http.NewCrossOriginProtection().Check(req) != nil:
		return nil, echo.NewHTTPError(http.StatusForbidden, "cross-origin writes are refused")
	case open:
		return &caller{"local user", everything}, nil
	case sameToken(token, a.Token):
		return &caller{"API token", everything}, nil
	case sameToken(token, a.ReadToken):
		return &caller{"read-only token", readOnly}, nil
	case token != "" && a.Reviewer != nil:
		if who, err := a.Reviewer.identify(req.Context(), token); who != nil || err != nil {
			return who, err
		}
	}
	return nil, ErrNoLogin
}

// needsNoLogin reports whether a request with this token, or with none, is admitted as the local user.
func (a *API) needsNoLogin(token string) bool {
	return a.Loopback && a.Token == "" && a.ReadToken == "" && (token == "" || a.Reviewer == nil)
}

func sameToken(given, want string) bool {
	x, y := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(want))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1 && want != ""
}

// Loopback reports whether a host, with or without a port, can be reached only from this machine.
func Loopback(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}
