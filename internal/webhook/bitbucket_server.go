package webhook

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	bitbucketserver "github.com/go-playground/webhooks/v6/bitbucket-server"
)

// maxConnectionTest is far more than the real {"test": true}. It keeps trying
// every secret on one cheap.
const maxConnectionTest = 1024

// bitbucketServerProvider is Bitbucket Data Center, formerly Server.
var bitbucketServerProvider = &provider{
	name:         "bitbucket-server",
	knownBy:      []string{bitbucketEventHeader},
	eventHeaders: []string{bitbucketEventHeader},
	idHeaders:    []string{"X-Request-Id"},
	peek:         peekBitbucketServer,
	credential:   "X-Hub-Signature signature or Basic password",
	secretKeys:   []string{tokenKey, "bitbucket-server"},
	proof: func(m *message) proof {
		_, password := m.basicAuth()
		return proof{knows: either(signed(m.header.Get("X-Hub-Signature"), "sha256=", m.body), presented(password))}
	},
	fields: []string{"changes", "ref", "id", "refId", "toHash", "type"},
	decode: decodeBitbucketServer,
}

func peekBitbucketServer(m *message) error {
	var p struct {
		Repository struct {
			// Arrays, so that a long list costs no memory.
			Links struct {
				Clone [4]link `json:"clone"`
				Self  [1]link `json:"self"`
			} `json:"links"`
		} `json:"repository"`
	}
	err := json.Unmarshal(m.payload, &p)
	for _, clone := range p.Repository.Links.Clone {
		m.urls = append(m.urls, clone.Href)
	}
	m.urls = append(m.urls, cloneURLsOfPage(p.Repository.Links.Self[0].Href)...)
	// Under a context path, HTTP has /CONTEXT/scm/KEY/SLUG where SSH has /KEY/SLUG.
	for _, url := range m.urls {
		if host, path := splitURL(url); len(path) > 3 && path[len(path)-3] == "scm" {
			m.urls = append(m.urls, "ssh://"+host+"/"+strings.Join(path[len(path)-2:], "/"))
		}
	}

	switch bitbucketserver.Event(m.event) {
	case bitbucketserver.RepositoryReferenceChangedEvent:
		m.kind = pushEvent
	case bitbucketserver.DiagnosticsPingEvent:
		m.kind = pingEvent
		if len(m.body) <= maxConnectionTest {
			m.kind = connectionTest
		}
	default:
	}
	return err
}

// cloneURLsOfPage serves payloads without clone links. A repository's page is
// /projects/KEY/repos/SLUG/browse, or /users/NAME/repos/SLUG/browse.
func cloneURLsOfPage(page string) []string {
	host, path := splitURL(page)
	at := len(path) - 5
	if at < 0 || path[at+2] != "repos" {
		return nil
	}
	project := path[at+1]
	if path[at] == "users" {
		project = "~" + project
	}
	return []string{"https://" + strings.Join(slices.Concat([]string{host}, path[:at], []string{"scm", project, path[at+3]}), "/")}
}

func decodeBitbucketServer(_ string, payload []byte) (push, error) {
	p, err := parse[bitbucketserver.RepositoryReferenceChangedPayload](
		new(bitbucketserver.Webhook).Parse, bitbucketEventHeader, bitbucketserver.RepositoryReferenceChangedEvent, payload)
	var pushed push
	for _, change := range p.Changes {
		u := update{ref: cmp.Or(change.ReferenceID, change.Reference.ID)}
		if change.Type != "DELETE" {
			u.commit = commitID(change.ToHash)
		}
		pushed.updates = append(pushed.updates, u)
	}
	return pushed, err
}
