package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/labstack/echo/v4"
)

// authorize admits a request with the token or, where there is no token, one
// that a web page from elsewhere cannot have made.
func (a *API) authorize(next echo.HandlerFunc) echo.HandlerFunc {
	origins := http.NewCrossOriginProtection()
	return func(c echo.Context) error {
		req := c.Request()
		switch {
		case c.Path() == "/healthz" || c.Path() == "/readyz" || c.Path() == "/metrics":
		case a.Token != "":
			scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
			if !strings.EqualFold(scheme, "Bearer") || !sameToken(token, a.Token) {
				c.Response().Header().Set("WWW-Authenticate", "Bearer")
				return echo.NewHTTPError(http.StatusUnauthorized, "a valid bearer token is required")
			}
		case !loopbackHost(req.Host):
			return echo.NewHTTPError(http.StatusForbidden, "without --api-token, the Host header must name the loopback address")
		case origins.Check(req) != nil:
			return echo.NewHTTPError(http.StatusForbidden, "cross-origin writes are refused")
		}
		return next(c)
	}
}

func sameToken(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

func loopbackHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}

// Loopback reports whether a listen address can be reached only from this machine.
func Loopback(address string) bool { return loopbackHost(address) }
