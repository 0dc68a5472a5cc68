package webhook

import "github.com/go-playground/webhooks/v6/gitea"

const giteaEventHeader = "X-Gitea-Event"

// giteaProvider also serves Forgejo.
var giteaProvider = &provider{
	name:         "gitea",
	knownBy:      []string{giteaEventHeader, "X-Forgejo-Event"},
	eventHeaders: []string{giteaEventHeader, "X-Forgejo-Event"},
	idHeaders:    []string{"X-Gitea-Delivery", "X-Forgejo-Delivery"},
	forms:        true,
	// A deleted branch is announced by "delete" alone.
	peek:       peekLikeGitHub(map[string]eventKind{"push": pushEvent, "delete": pushEvent}),
	credential: "X-Gitea-Signature signature",
	// Fleet has no key for Gitea, which also sends the headers of Gogs.
	secretKeys: []string{tokenKey, "gitea", "gogs"},
	proof: func(m *message) proof {
		// For a form, Gitea signs the JSON inside it.
		return proof{knows: signed(firstHeader(m.header, []string{"X-Gitea-Signature", "X-Forgejo-Signature"}), "", m.payload)}
	},
	fields: []string{"ref", "ref_type", "after", "head_commit", "id", "repository", "default_branch"},
	decode: decodeGitea,
}

func decodeGitea(event string, payload []byte) (push, error) {
	hook := new(gitea.Webhook)
	if event == string(gitea.DeleteEvent) {
		p, err := parse[gitea.DeletePayload](hook.Parse, giteaEventHeader, gitea.DeleteEvent, payload)
		return moved(namedRef(p.RefType, p.Ref), "", "", orZero(p.Repo).DefaultBranch), err
	}
	p, err := parse[gitea.PushPayload](hook.Parse, giteaEventHeader, gitea.PushEvent, payload)
	return moved(p.Ref, p.After, orZero(p.HeadCommit).ID, orZero(p.Repo).DefaultBranch), err
}

func orZero[T any](p *T) *T {
	if p == nil {
		return new(T)
	}
	return p
}
