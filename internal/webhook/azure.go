package webhook

import (
	"encoding/json"
	"slices"

	"github.com/go-playground/webhooks/v6/azuredevops"
)

const (
	azureHost        = "dev.azure.com"
	azureUsernameKey = "azure-username"
	azurePasswordKey = "azure-password"
)

var azureProvider = &provider{
	name:       "azure-devops",
	knownBy:    []string{"X-Vss-Activityid", "X-Vss-Subscriptionid"},
	peek:       peekAzure,
	credential: "Basic password",
	secretKeys: []string{tokenKey},
	otherKeys:  []string{azurePasswordKey},
	proof:      azureProof,
	fields:     []string{"eventType", "resource", "refUpdates", "name", "newObjectId", "repository", "defaultBranch"},
	decode:     decodeAzure,
}

func peekAzure(m *message) error {
	var p struct {
		ID        string `json:"id"`
		EventType string `json:"eventType"`
		Resource  struct {
			Repository struct {
				RemoteURL string `json:"remoteUrl"`
				SSHURL    string `json:"sshUrl"`
			} `json:"repository"`
		} `json:"resource"`
	}
	err := json.Unmarshal(m.payload, &p)
	m.id, m.event = p.ID, p.EventType
	m.urls = []string{p.Resource.Repository.RemoteURL, p.Resource.Repository.SSHURL}
	if m.event == string(azuredevops.GitPushEventType) {
		m.kind = pushEvent
	}
	return err
}

// azureProof takes the token as the password of any user. Fleet's password key
// needs Fleet's username too, where the Secret has one.
func azureProof(m *message) proof {
	username, password := m.basicAuth()
	among := func(values [][]byte, sent string) bool {
		return slices.ContainsFunc(values, func(value []byte) bool { return equal(value, []byte(sent)) })
	}
	return proof{
		knows: presented(password),
		matches: func(s Secret) bool {
			usernames := s.values(azureUsernameKey)
			rightUser := len(usernames) == 0 || among(usernames, username)
			return among(s.values(azurePasswordKey), password) && rightUser
		},
	}
}

func decodeAzure(_ string, payload []byte) (push, error) {
	p, err := parse[azuredevops.GitPushEvent](new(azuredevops.Webhook).Parse, "", azuredevops.GitPushEventType, payload)
	pushed := push{defaultBranch: p.Resource.Repository.DefaultBranch}
	for _, ref := range p.Resource.RefUpdates {
		pushed.updates = append(pushed.updates, update{ref.Name, commitID(ref.NewObjectID)})
	}
	return pushed, err
}

// azurePath reduces the path of an Azure DevOps Services URL to organization,
// project and repository.
func azurePath(path []string) []string {
	if len(path) == 4 && path[0] == "v3" && path[2] != "_git" { // SSH
		return path[1:]
	}
	// Names cannot begin with an underscore, so these are never names.
	path = slices.DeleteFunc(path, func(segment string) bool {
		return segment == "_git" || segment == "_ssh" || segment == "_optimized" || segment == "_full"
	})
	if len(path) > 2 && path[1] == "defaultcollection" {
		path = slices.Delete(path, 1, 2)
	}
	if len(path) == 2 { // a repository named after its project may leave the project out
		path = append(path, path[1])
	}
	return path
}
