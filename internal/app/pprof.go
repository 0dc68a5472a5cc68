package app

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/pprof"
	runtimepprof "runtime/pprof"
	"time"

	"github.com/pushboat/pushboat/internal/server"
)

// profiler serves Go's profiles. They need no login, so it listens only on loopback.
type profiler struct{ listen string }

func (profiler) secrets() []string { return nil }

func (s profiler) prepare(*process) ([]func(context.Context) error, error) {
	if s.listen == "" {
		return nil, nil
	}
	if !server.Loopback(s.listen) {
		return nil, fmt.Errorf("--pprof-listen %s is not a loopback address, such as 127.0.0.1:6060", s.listen)
	}
	port, err := listen("pprof-listen", s.listen)
	if err != nil {
		return nil, err
	}
	// A profile takes as long as its client likes, and is not waited for at shutdown.
	profiles := &http.Server{Handler: profileRoutes(), ReadHeaderTimeout: 10 * time.Second}
	return []func(context.Context) error{func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { _ = profiles.Close() })()
		if err := profiles.Serve(port); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}}, nil
}

// profileRoutes leaves out pprof's cmdline, since flags may hold secrets.
func profileRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("PUT /debug/pprof/profile", profileWhileOpen)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !server.Loopback(r.Host) {
			http.Error(w, "the Host must be a loopback address", http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// profileWhileOpen records the CPU until the request's body ends, for work whose
// length is not known in advance. The reply's header says that it has begun.
func profileWhileOpen(w http.ResponseWriter, r *http.Request) {
	// Errors of the connection mean that the client has gone.
	conn := http.NewResponseController(w)
	_ = conn.EnableFullDuplex()
	var profile bytes.Buffer
	if err := runtimepprof.StartCPUProfile(&profile); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		_ = conn.Flush()
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_ = conn.Flush()
	_, _ = io.Copy(io.Discard, r.Body)
	runtimepprof.StopCPUProfile()
	_, _ = profile.WriteTo(w)
}
