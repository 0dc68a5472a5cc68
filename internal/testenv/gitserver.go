package testenv

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/cgi"
	"path/filepath"
	"strings"
	"sync"
)

// GitOptions configures [GitServerWith].
type GitOptions struct {
	Username, Password string // demanded as basic auth when either is set
	TLS                *Cert
	// OldProtocol makes it ignore requests for version 2 of git's protocol.
	OldProtocol bool
}

// GitHost is `git http-backend` behind an HTTP server that counts requests and
// can intercept them. A [Repo] pushes to its folder directly, so a test's own
// pushes are neither counted nor intercepted.
type GitHost struct {
	URL string
	interception

	root    string
	backend cgi.Handler

	mu                 sync.Mutex
	username, password string
	listings, packs    map[string]int // by repository name
}

// GitServer starts a server for plain HTTP, open to all.
func GitServer(t TB) *GitHost {
	t.Helper()
	return GitServerWith(t, GitOptions{})
}

// GitServerWith starts a server with basic auth, TLS or only the old protocol.
func GitServerWith(t TB, options GitOptions) *GitHost {
	t.Helper()
	s := &GitHost{
		root:     t.TempDir(),
		username: options.Username, password: options.Password,
		listings: map[string]int{}, packs: map[string]int{},
	}
	s.backend = cgi.Handler{
		Path: Program(t, "git"), Args: []string{"http-backend"}, Dir: s.root,
		Env:    append([]string{"GIT_PROJECT_ROOT=" + s.root, "GIT_HTTP_EXPORT_ALL=1"}, gitEnv(s.root)...),
		Stderr: io.Discard, Logger: quiet,
	}
	s.URL = serveHTTP(t, options.TLS, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if options.OldProtocol {
			r.Header.Del("Git-Protocol")
		}
		s.serve(w, r, http.HandlerFunc(s.serveGit))
	}))
	return s
}

// Repo creates an empty repository with a name such as "team/shop".
func (s *GitHost) Repo(t TB, name string) *Repo {
	t.Helper()
	bare := filepath.Join(s.root, filepath.FromSlash(name)+".git")
	repo := newRepo(t, name, s.URL+"/"+name+".git", bare)
	repo.BareDir = bare
	repo.Git("init", "--quiet", "--bare", "--template=", "--initial-branch=main", bare)
	return repo
}

// SetCredentials changes the basic auth demanded; two empty strings turn it off.
func (s *GitHost) SetCredentials(username, password string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.username, s.password = username, password
}

// Listings counts the ref advertisements served for a repository. A fetch
// begins with one. Requests stopped by an interceptor or by auth do not count.
func (s *GitHost) Listings(name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listings[name]
}

// Downloads counts the packs served for a repository.
func (s *GitHost) Downloads(name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.packs[name]
}

func (s *GitHost) serveGit(w http.ResponseWriter, r *http.Request) {
	if !s.authorized(r) {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "authentication required", http.StatusUnauthorized)
		return
	}
	// CGI takes no chunked body, so it is read in advance.
	body, err := plainBody(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.Header.Del("Content-Encoding")
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil

	if repo, ok := strings.CutSuffix(r.URL.Path, "/info/refs"); ok {
		s.count(s.listings, repo)
	} else if repo, ok := strings.CutSuffix(r.URL.Path, "/git-upload-pack"); ok {
		w = &packWatcher{ResponseWriter: w, found: func() { s.count(s.packs, repo) }}
	}
	s.backend.ServeHTTP(w, r)
}

func (s *GitHost) authorized(r *http.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	username, password, _ := r.BasicAuth()
	return s.username+s.password == "" || username == s.username && password == s.password
}

func (s *GitHost) count(counts map[string]int, path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts[strings.TrimSuffix(strings.TrimPrefix(path, "/"), ".git")]++
}

func plainBody(r *http.Request) ([]byte, error) {
	if r.Header.Get("Content-Encoding") != "gzip" {
		return io.ReadAll(r.Body)
	}
	plain, err := gzip.NewReader(r.Body)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}

// packWatcher calls found when a pack's signature passes through it. Not every
// upload-pack response holds one: some only negotiate, or list refs.
type packWatcher struct {
	http.ResponseWriter
	found func()
	tail  []byte
}

func (p *packWatcher) Write(data []byte) (int, error) {
	const signature = "PACK\x00\x00\x00\x02"
	if p.found != nil {
		p.tail = append(p.tail, data...)
		if bytes.Contains(p.tail, []byte(signature)) {
			p.found()
			p.found = nil
		}
		p.tail = p.tail[max(0, len(p.tail)-len(signature)):]
	}
	return p.ResponseWriter.Write(data)
}
