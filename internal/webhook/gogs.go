package webhook

import (
	"github.com/go-playground/webhooks/v6/gogs"
	client "github.com/gogits/go-gogs-client"
)

const gogsEventHeader = "X-Gogs-Event"

var gogsProvider = &provider{
	name:         "gogs",
	knownBy:      []string{gogsEventHeader},
	eventHeaders: []string{gogsEventHeader},
	idHeaders:    []string{"X-Gogs-Delivery"},
	forms:        true,
	// A new tag is announced by "create" alone.
	peek:       peekLikeGitHub(map[string]eventKind{"push": pushEvent, "create": pushEvent, "delete": pushEvent}),
	credential: "X-Gogs-Signature signature",
	secretKeys: []string{tokenKey, "gogs"},
	proof: func(m *message) proof {
		return proof{knows: signed(m.header.Get("X-Gogs-Signature"), "", m.payload)}
	},
	fields: []string{"ref", "ref_type", "after", "sha", "repository", "default_branch"},
	decode: decodeGogs,
}

func decodeGogs(event string, payload []byte) (push, error) {
	hook := new(gogs.Webhook)
	switch gogs.Event(event) {
	case gogs.CreateEvent:
		p, err := parse[client.CreatePayload](hook.Parse, gogsEventHeader, gogs.CreateEvent, payload)
		return moved(namedRef(p.RefType, p.Ref), p.Sha, "", orZero(p.Repo).DefaultBranch), err
	case gogs.DeleteEvent:
		p, err := parse[client.DeletePayload](hook.Parse, gogsEventHeader, gogs.DeleteEvent, payload)
		return moved(namedRef(p.RefType, p.Ref), "", "", orZero(p.Repo).DefaultBranch), err
	default:
		p, err := parse[client.PushPayload](hook.Parse, gogsEventHeader, gogs.PushEvent, payload)
		return moved(p.Ref, p.After, "", orZero(p.Repo).DefaultBranch), err
	}
}
