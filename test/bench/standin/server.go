// Package standin is a stand-in for thousands of Kubernetes API servers, which keeps their objects in memory.
//
// Each cluster is served under /clusters/NAME, and exists from its first request. It has discovery, lists, watches,
// selectors, preconditions, dry runs, and Kubernetes' own field manager. It differs from kube-apiserver in that it
// authenticates nobody, has no schemas, defaults, finalizers or subresources, answers only in JSON, and never pages a list.
package standin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Server is the handler for all the clusters.
type Server struct {
	mu       sync.Mutex
	clusters map[string]*cluster
	// requests counts those that have begun, and open those that have not ended.
	requests, open map[series]int
}

type series struct{ verb, resource string }

// New returns a server without clusters.
func New() *Server {
	return &Server{clusters: map[string]*cluster{}, requests: map[series]int{}, open: map[series]int{}}
}

// request is a request for one object or, without a name, for a collection.
type request struct {
	*http.Request
	key
	kind *kind
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	rest, isCluster := strings.CutPrefix(r.URL.Path, "/clusters/")
	if !isCluster {
		s.serveMetrics(w)
		return
	}
	name, path, _ := strings.Cut(rest, "/")
	w.Header().Set("Content-Type", "application/json")
	if document, ok := discovery[path]; ok {
		defer s.count(series{"GET", "/" + path})()
		_ = json.NewEncoder(w).Encode(document)
		return
	}
	req, err := parseRequest(r, path)
	if err == nil {
		defer s.count(series{req.verb(), req.kind.resource})()
		err = s.cluster(name).serve(w, req)
	}
	if err != nil {
		status := statusOf(err)
		w.WriteHeader(int(status.Code))
		_ = json.NewEncoder(w).Encode(status)
	}
}

func (s *Server) cluster(name string) *cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clusters[name] == nil {
		s.clusters[name] = newCluster()
	}
	return s.clusters[name]
}

func (s *Server) count(of series) (end func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[of]++
	s.open[of]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.open[of]--
	}
}

// serveMetrics counts the requests of all clusters, under kube-apiserver's names.
func (s *Server) serveMetrics(w http.ResponseWriter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for of, n := range s.requests {
		fmt.Fprintf(w, "apiserver_request_total{resource=%q,verb=%q} %d\n", of.resource, of.verb, n)
		if of.verb == "WATCH" {
			fmt.Fprintf(w, "apiserver_longrunning_requests{resource=%q,verb=%q} %d\n", of.resource, of.verb, s.open[of])
		}
	}
}

// parseRequest reads a path such as api/v1/namespaces/shop/configmaps/web.
func parseRequest(r *http.Request, path string) (request, error) {
	for _, k := range kinds {
		rest, ok := strings.CutPrefix(path, k.root)
		if !ok {
			continue
		}
		req, parts := request{Request: r, kind: k}, strings.Split(rest, "/")[1:]
		if k.namespaced && len(parts) > 2 && parts[0] == "namespaces" {
			req.namespace, parts = parts[1], parts[2:]
		}
		if len(parts) == 2 {
			req.name, parts = parts[1], parts[:1]
		}
		if len(parts) == 1 && parts[0] == k.resource {
			return req, nil
		}
	}
	return request{}, failure(http.StatusNotFound, metav1.StatusReasonNotFound, "the stand-in does not serve "+path)
}

// verb is what kube-apiserver's metrics call the request.
func (r request) verb() string {
	switch {
	case r.Method == http.MethodPatch && strings.HasPrefix(r.Header.Get("Content-Type"), "application/apply-patch"):
		return "APPLY"
	case r.Method != http.MethodGet || r.name != "":
		return r.Method
	case r.URL.Query().Get("watch") == "true":
		return "WATCH"
	}
	return "LIST"
}

func (c *cluster) serve(w http.ResponseWriter, r request) error {
	switch r.verb() {
	case "GET":
		return c.serveGet(w, r)
	case "LIST":
		return c.serveList(w, r)
	case "WATCH":
		return c.serveWatch(w, r)
	case "DELETE":
		return c.serveDelete(w, r)
	}
	return c.serveWrite(w, r)
}

func failure(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

// statusOf takes an error that has no status for the client's fault.
func statusOf(err error) metav1.Status {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		known = apierrors.NewBadRequest(err.Error())
	}
	status := known.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return status
}
