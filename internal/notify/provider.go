package notify

import (
	"net/http"
	"time"

	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

// A provider is one kind of git server.
type provider struct {
	// root is where a server of one's own has its API, below its web pages. It is empty if there are none.
	root string
	// locate splits the path in a repository's URL into what leads to the
	// server's pages and the repository's name. It returns no name if it has none.
	locate  func(path []string) (site, name []string)
	request func(target, commitStatus) request
	limits  []state.Window
	// fixedText means that a status cannot be reworded while it is pending.
	fixedText bool
}

var providers = map[string]*provider{
	"github": &github, "gitlab": &gitlab, "bitbucket-cloud": &bitbucketCloud, "bitbucket-datacenter": &bitbucketDataCenter, "gitea": &gitea,
}

// commitStatus is what is said of a commit, before it is cut to a provider's limits.
type commitStatus struct {
	commit, ref string
	// context tells it from the commit's other statuses. A later one replaces an earlier one.
	context string
	outcome status.Outcome
	text    string
	// link is the commit's page in the dashboard, if that has an address.
	link string
}

// per is a provider's limit. It is stretched by the time that a request may
// take to arrive, since the provider counts it only then.
func per(span time.Duration, limit int) state.Window {
	return state.Window{Span: span + requestTimeout, Limit: limit}
}

// ownServer spares a server that states no limit.
var ownServer = []state.Window{per(time.Minute, 600)}

// ownerAndName locates a repository whose name is the last two parts of its path.
func ownerAndName(path []string) (site, name []string) {
	if len(path) < 2 {
		return nil, nil
	}
	return path[:len(path)-2], path[len(path)-2:]
}

// bearer authenticates with the token, or with a password if the Secret has a username.
func (t target) bearer(scheme string) http.Header {
	r := http.Request{Header: http.Header{"Authorization": {scheme + " " + t.token}}}
	if t.username != "" {
		r.SetBasicAuth(t.username, t.token)
	}
	return r.Header
}

// statusBody is the body that GitHub, GitLab and Gitea take.
type statusBody struct {
	State       string `json:"state"`
	Context     string `json:"context"`
	Description string `json:"description"`
	TargetURL   string `json:"target_url,omitempty"`
	Ref         string `json:"ref,omitempty"`
}
