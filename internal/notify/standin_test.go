package notify

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf16"
)

const token = "status-t0ken-value"

type fields = map[string]string

// rules are what a provider is documented to demand.
type rules struct {
	root, path string
	header     fields
	states     []string
	lengths    map[string]int
	required   []string
	// perMinute is how many requests it takes. No test is meant to get a second minute's worth.
	perMinute int
}

var standInRules = map[string]rules{
	"github": {
		root: "/api/v3", path: `/repos/team/shop/statuses/(\w{40})`, header: fields{"Authorization": "Bearer " + token},
		states: []string{"pending", "success", "failure", "error"}, lengths: map[string]int{"description": 140, "context": 255}, perMinute: 80,
	},
	"gitlab": {
		root: "/api/v4", path: `/projects/team%2Fshop/statuses/(\w{40})`, header: fields{"Private-Token": token},
		states:  []string{"pending", "running", "success", "failed", "canceled", "skipped"},
		lengths: map[string]int{"description": 255, "ref": 255, "target_url": 255, "context": 255}, required: []string{"ref"}, perMinute: 2000,
	},
	"bitbucket-cloud": {
		root: "/2.0", path: `/repositories/team/shop/commit/(\w{40})/statuses/build`, header: fields{"Authorization": "Bearer " + token},
		states:  []string{"INPROGRESS", "SUCCESSFUL", "FAILED", "STOPPED"},
		lengths: map[string]int{"key": 40, "name": 255, "url": 450}, required: []string{"key", "url"}, perMinute: 1000,
	},
	"bitbucket-datacenter": {
		root: "/rest/api/latest", path: `/projects/team/repos/shop/commits/(\w{40})/builds`,
		header: fields{"Authorization": "Bearer " + token, "X-Atlassian-Token": "no-check"}, states: []string{"INPROGRESS", "SUCCESSFUL", "FAILED", "CANCELLED"},
		lengths: map[string]int{"key": 255, "name": 255, "url": 450, "description": 255}, required: []string{"key", "url"}, perMinute: 1000,
	},
}

// standIn is not the real provider, but a local server that enforces its rules.
// Under /hook it takes anything, as a receiver of alerts does.
type standIn struct {
	*httptest.Server
	rules
	t    *testing.T
	kind string

	mu    sync.Mutex
	fault http.HandlerFunc
	// lacks is a state that it answers 400 to, as an older version would.
	lacks    string
	requests int
	statuses map[string][]fields // by commit
	hooks    []string
}

func newStandIn(t *testing.T, kind string) *standIn {
	s := &standIn{rules: standInRules[kind], t: t, kind: kind, statuses: map[string][]fields{}}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.requests++; s.fault != nil {
		s.fault(w, r)
		return
	}
	data, _ := io.ReadAll(r.Body)
	if strings.HasPrefix(r.URL.Path, "/hook") {
		s.hooks = append(s.hooks, string(data))
		return
	}
	var body fields
	match := regexp.MustCompile("^" + s.root + s.path + "$").FindStringSubmatch(r.URL.EscapedPath())
	err := json.Unmarshal(data, &body)
	if err == nil {
		err = s.check(r, match, body)
	}
	if err != nil {
		s.t.Errorf("the stand-in for %s refuses %s: %v", s.kind, r.URL, err)
		w.WriteHeader(http.StatusUnprocessableEntity)
		return
	}
	if body["state"] == s.lacks {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	earlier := s.statuses[match[1]]
	if s.kind == "gitlab" && len(earlier) > 0 && earlier[len(earlier)-1]["state"] == "running" && slices.Contains([]string{"pending", "running", "skipped"}, body["state"]) {
		http.Error(w, `{"message":"Cannot transition status via :run from :running"}`, http.StatusBadRequest)
		return
	}
	s.statuses[match[1]] = append(earlier, body)
	w.WriteHeader(http.StatusCreated)
}

func (s *standIn) check(r *http.Request, match []string, body fields) error {
	switch {
	case r.Method != http.MethodPost || match == nil:
		return fmt.Errorf("no route for %s", r.Method)
	case !slices.Contains(s.states, body["state"]):
		return fmt.Errorf("the state %q", body["state"])
	case s.perMinute == 0:
		return fmt.Errorf("the rate limit")
	case s.kind == "github" && len(s.statuses[match[1]]) >= 1000:
		return fmt.Errorf("more than 1,000 statuses")
	case s.kind == "github" && strings.ContainsFunc(body["description"], func(r rune) bool { return r > 0xFFFF }):
		return fmt.Errorf("a character of four bytes")
	}
	s.perMinute--
	for name, want := range s.header {
		if r.Header.Get(name) != want {
			return fmt.Errorf("the header %s", name)
		}
	}
	for name, limit := range s.lengths {
		if n := len(utf16.Encode([]rune(body[name]))); n > limit {
			return fmt.Errorf("%s has %d characters", name, n)
		}
	}
	for _, name := range s.required {
		if body[name] == "" {
			return fmt.Errorf("%s is missing", name)
		}
	}
	return nil
}

// fail has every request answered by f, until it is called with nil.
func (s *standIn) fail(f http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = f
}

func answer(code int, body string, header fields) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for name, value := range header {
			w.Header().Set(name, value)
		}
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}
}

func (s *standIn) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

func (s *standIn) alerts() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.hooks)
}

// last returns a commit's newest status, or nil.
func (s *standIn) last(commit string) fields {
	s.mu.Lock()
	defer s.mu.Unlock()
	if all := s.statuses[commit]; len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}

// want checks the states that a commit has been given, in order.
func (s *standIn) want(commit string, states ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	var got []string
	for _, status := range s.statuses[commit] {
		got = append(got, status["state"])
	}
	if !slices.Equal(got, states) {
		s.t.Errorf("commit %s had the states %q, want %q", commit, got, states)
	}
}
