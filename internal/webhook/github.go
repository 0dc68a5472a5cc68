package webhook

import (
	"encoding/json"

	"github.com/go-playground/webhooks/v6/github"
)

const githubEventHeader = "X-GitHub-Event"

var githubProvider = &provider{
	name:         "github",
	knownBy:      []string{githubEventHeader},
	eventHeaders: []string{githubEventHeader},
	idHeaders:    []string{"X-GitHub-Delivery"},
	forms:        true,
	peek:         peekLikeGitHub(map[string]eventKind{"push": pushEvent, "ping": pingEvent}),
	credential:   "X-Hub-Signature-256 signature",
	secretKeys:   []string{tokenKey, "github"},
	proof: func(m *message) proof {
		// For a form, GitHub signs the encoded body.
		return proof{knows: signed(m.header.Get("X-Hub-Signature-256"), "sha256=", m.body)}
	},
	fields: []string{"ref", "after", "deleted", "head_commit", "id", "repository", "default_branch"},
	decode: decodeGitHub,
}

// peekLikeGitHub also serves Gitea and Gogs, which describe repositories alike.
func peekLikeGitHub(kinds map[string]eventKind) func(*message) error {
	return func(m *message) error {
		var p struct {
			Repository struct {
				CloneURL string `json:"clone_url"`
				SSHURL   string `json:"ssh_url"`
				HTMLURL  string `json:"html_url"`
			} `json:"repository"`
		}
		err := json.Unmarshal(m.payload, &p)
		m.kind = kinds[m.event]
		m.urls = []string{p.Repository.CloneURL, p.Repository.HTMLURL, p.Repository.SSHURL}
		return err
	}
}

func decodeGitHub(_ string, payload []byte) (push, error) {
	p, err := parse[github.PushPayload](new(github.Webhook).Parse, githubEventHeader, github.PushEvent, payload)
	if p.Deleted {
		p.After = ""
	}
	return moved(p.Ref, p.After, p.HeadCommit.ID, p.Repository.DefaultBranch), err
}
