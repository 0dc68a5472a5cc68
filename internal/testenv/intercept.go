package testenv

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"
)

// An Interceptor sees each request in place of the real server, which is next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Refuse answers every request with an HTTP status.
func Refuse(status int) Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, http.StatusText(status), status)
	}
}

// Disconnect drops every request without an answer.
func Disconnect() Interceptor {
	return func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }
}

// Hang never answers. A request is held until its client gives up or the server
// closes, even if the interceptor is replaced meanwhile.
func Hang() Interceptor {
	return func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		// The server notices a closed connection only once the body is read.
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	}
}

// Delay passes every request on after a pause.
func Delay(pause time.Duration) Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-time.After(pause):
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
}

// HoldUntil passes every request on once release is closed.
func HoldUntil(release <-chan struct{}) Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-release:
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
}

// When applies an interceptor to the requests that match, and passes on the rest.
func When(match func(*http.Request) bool, interceptor Interceptor) Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if match(r) {
			interceptor(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// interception holds a server's current Interceptor.
type interception struct {
	current atomic.Pointer[Interceptor]
}

// Intercept sends later requests through interceptor; nil restores normal service.
func (i *interception) Intercept(interceptor Interceptor) { i.current.Store(&interceptor) }

func (i *interception) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if interceptor := i.current.Load(); interceptor != nil && *interceptor != nil {
		(*interceptor)(w, r, next)
	} else {
		next.ServeHTTP(w, r)
	}
}

// serveHTTP serves handler on loopback, with TLS if cert is not nil, and returns
// the URL. Cleanup cancels the requests in progress, so none can block it.
func serveHTTP(t TB, cert *Cert, handler http.Handler) string {
	ctx, cancel := context.WithCancel(context.Background())
	server := httptest.NewUnstartedServer(handler)
	server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	server.Config.ErrorLog = quiet
	if cert == nil {
		server.Start()
	} else {
		cert.startTLS(server)
	}
	t.Cleanup(func() {
		cancel()
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// quiet drops the complaints about broken connections that tests cause on purpose.
var quiet = log.New(io.Discard, "", 0)
