package webhook

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/go-playground/webhooks/v6/gitlab"
)

const gitlabEventHeader = "X-Gitlab-Event"

var gitlabProvider = &provider{
	name:         "gitlab",
	knownBy:      []string{gitlabEventHeader},
	eventHeaders: []string{gitlabEventHeader},
	idHeaders:    []string{"Idempotency-Key", "Webhook-Id", "X-Gitlab-Event-UUID"},
	peek:         peekGitLab,
	credential:   "X-Gitlab-Token or webhook-signature header",
	secretKeys:   []string{tokenKey, "gitlab"},
	proof: func(m *message) proof {
		return proof{knows: either(presented(m.header.Get("X-Gitlab-Token")), gitlabSigned(m))}
	},
	fields: []string{"ref", "after", "checkout_sha", "project", "default_branch"},
	decode: decodeGitLab,
}

func peekGitLab(m *message) error {
	type location struct {
		HTTPURL string `json:"git_http_url"`
		SSHURL  string `json:"git_ssh_url"`
		WebURL  string `json:"web_url"`
	}
	var p struct {
		ObjectKind string   `json:"object_kind"`
		EventName  string   `json:"event_name"`
		Project    location `json:"project"`
		Repository location `json:"repository"`
	}
	err := json.Unmarshal(m.payload, &p)
	m.urls = []string{p.Project.HTTPURL, p.Project.WebURL, p.Project.SSHURL, p.Repository.HTTPURL, p.Repository.SSHURL}

	event := gitlab.Event(m.event)
	kind := cmp.Or(p.ObjectKind, p.EventName)
	systemPush := event == gitlab.SystemHookEvents && (kind == "push" || kind == "tag_push")
	if event == gitlab.PushEvents || event == gitlab.TagEvents || systemPush {
		m.kind = pushEvent
	}
	return err
}

// gitlabSigned checks the signature made with a signing token. The timestamp's
// age does not matter: a replay can only cause a look at the ref's tip.
func gitlabSigned(m *message) func([]byte) bool {
	signatures := m.header.Get("Webhook-Signature")
	if signatures == "" {
		return nil
	}
	prefix := []byte(m.header.Get("Webhook-Id") + "." + m.header.Get("Webhook-Timestamp") + ".")
	return func(token []byte) bool {
		encoded, ok := bytes.CutPrefix(token, []byte("whsec_"))
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(string(encoded), "="))
		if !ok || err != nil || len(key) == 0 {
			return false
		}
		want := []byte("v1," + base64.StdEncoding.EncodeToString(mac(key, prefix, m.body)))
		for signature := range strings.FieldsSeq(signatures) {
			if hmac.Equal([]byte(signature), want) {
				return true
			}
		}
		return false
	}
}

// decodeGitLab reads tag pushes and system hooks as pushes: they have the same fields.
func decodeGitLab(_ string, payload []byte) (push, error) {
	p, err := parse[gitlab.PushEventPayload](new(gitlab.Webhook).Parse, gitlabEventHeader, gitlab.PushEvents, payload)
	return moved(p.Ref, cmp.Or(p.After, p.CheckoutSHA), p.CheckoutSHA, p.Project.DefaultBranch), err
}
