package webhook

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/go-playground/webhooks/v6/bitbucket"
)

const (
	bitbucketEventHeader = "X-Event-Key"
	bitbucketHookHeader  = "X-Hook-UUID"
	// bitbucketKey is Fleet's, and holds the hook's UUID.
	bitbucketKey = "bitbucket"
)

var bitbucketCloudProvider = &provider{
	name:         "bitbucket",
	knownBy:      []string{bitbucketHookHeader},
	eventHeaders: []string{bitbucketEventHeader},
	idHeaders:    []string{"X-Request-UUID"},
	peek:         peekBitbucketCloud,
	credential:   "X-Hub-Signature signature",
	secretKeys:   []string{tokenKey, bitbucketKey},
	proof: func(m *message) proof {
		sent := bareUUID([]byte(m.header.Get(bitbucketHookHeader)))
		return proof{
			knows: signed(m.header.Get("X-Hub-Signature"), "sha256=", m.body),
			matches: func(s Secret) bool {
				return len(sent) > 0 && slices.ContainsFunc(s.values(bitbucketKey), func(uuid []byte) bool {
					return equal(sent, bareUUID(uuid))
				})
			},
		}
	},
	fields: []string{"push", "changes", "new", "old", "type", "name", "target", "hash"},
	decode: decodeBitbucketCloud,
}

// bareUUID drops the braces, which Bitbucket shows in some places and not in others.
func bareUUID(uuid []byte) []byte { return bytes.Trim(uuid, "{}") }

func peekBitbucketCloud(m *message) error {
	var p struct {
		Repository struct {
			FullName string `json:"full_name"`
			Links    struct {
				HTML link `json:"html"`
			} `json:"links"`
		} `json:"repository"`
	}
	err := json.Unmarshal(m.payload, &p)
	m.urls = []string{p.Repository.Links.HTML.Href, "https://bitbucket.org/" + p.Repository.FullName}
	if m.event == string(bitbucket.RepoPushEvent) {
		m.kind = pushEvent
	}
	return err
}

type link struct {
	Href string `json:"href"`
}

func decodeBitbucketCloud(_ string, payload []byte) (push, error) {
	p, err := parse[bitbucket.RepoPushPayload](new(bitbucket.Webhook).Parse, bitbucketEventHeader, bitbucket.RepoPushEvent, payload)
	var pushed push
	for _, change := range p.Push.Changes {
		u := update{namedRef(change.New.Type, change.New.Name), commitID(change.New.Target.Hash)}
		if change.New.Name == "" { // a deletion, whatever "closed" says
			u = update{ref: namedRef(change.Old.Type, change.Old.Name)}
		}
		// One nameless change must not cost the others their push.
		if u.ref != "" {
			pushed.updates = append(pushed.updates, u)
		}
	}
	return pushed, err
}
