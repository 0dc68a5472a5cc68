package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// hook is a webhook request. Only Gitea's test gets real ones; these imitate the providers.
type hook struct {
	Header http.Header
	Body   string
}

// githubHook is a push event with any body.
func githubHook(body, secret string) hook {
	return hook{http.Header{"X-Github-Event": {"push"}, "X-Hub-Signature-256": {signature(body, secret)}}, body}
}

func pushPayload(url, ref, commit string) string {
	return fmt.Sprintf(`{"ref":%q,"after":%q,"repository":{"clone_url":%q,"default_branch":"main"}}`, ref, commit, url)
}

// pushHook is a correctly signed push event.
func pushHook(url, ref, commit string) hook {
	return githubHook(pushPayload(url, ref, commit), hookSecret)
}

func signature(body, secret string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return "sha256=" + hex.EncodeToString(mac.Sum(nil))
}

const mainRef = "refs/heads/main"

// noCommit is what providers send for a deleted ref.
var noCommit = strings.Repeat("0", 40)

type reply struct {
	Status         int
	Result, Reason string
	Repos          []string
}

// Deliver sends a hook to e.Receiver.
func (e *env) Deliver(h hook) reply {
	e.t.Helper()
	status, body, err := send(http.MethodPost, e.Receiver.WebhookURL+"/webhook", h.Header, h.Body)
	must(e.t, err)
	r := reply{Status: status}
	if err := json.Unmarshal([]byte(body), &r); err != nil {
		e.t.Fatalf("webhook reply %d %q: %v", status, body, err)
	}
	return r
}

// Announce tells e.Receiver that branch main of e.Repo is at commit. It must be accepted.
func (e *env) Announce(commit string) reply {
	e.t.Helper()
	r := e.Deliver(pushHook(e.Repo.URL, mainRef, commit))
	if r.Result != "queued" && r.Result != "duplicate" {
		e.t.Fatalf("the push of %s was answered %+v", commit, r)
	}
	return r
}

// Push commits files, along with other changes in the working copy, pushes and
// announces the commit, and returns it.
func (e *env) Push(f files) string {
	e.t.Helper()
	commit := e.Repo.Commit(f)
	e.Announce(commit)
	return commit
}

// WantQueued checks that a reply queued exactly these GitRepos.
func (e *env) WantQueued(r reply, names ...string) {
	e.t.Helper()
	var want []string
	for _, name := range names {
		want = append(want, configNamespace+"/"+name)
	}
	slices.Sort(want)
	if r.Status != http.StatusAccepted || r.Result != "queued" || !slices.Equal(slices.Sorted(slices.Values(r.Repos)), want) {
		e.t.Fatalf("got %+v, want 202 for %v", r, want)
	}
}
