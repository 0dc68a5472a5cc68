package config

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
)

// A receiver faces the internet, so it should not be able to read a cluster's
// Secrets, and RBAC cannot limit it to those that GitRepos name. So workers
// gather these into one Secret, which is all that a receiver reads.

// GatheredKey is the one key of that Secret. Its name holds the format's version.
const GatheredKey = "webhook-secrets.v1.json"

// webhookKeys are all that is gathered, so that naming a kubeconfig's Secret gives a receiver nothing.
var webhookKeys = map[string]bool{
	"token": true, "github": true, "gitlab": true, "gitea": true, "gogs": true, "bitbucket": true,
	"bitbucket-server": true, "azure-username": true, "azure-password": true,
}

// WebhookSecrets holds the keys of each Secret that a GitRepo names as its webhookSecret, by "namespace/name".
type WebhookSecrets map[string]map[string][]byte

// WebhookSecrets gathers them from the snapshot's Secrets or, if gathered is
// set, reads them from that one.
func (s *Snapshot) WebhookSecrets(gathered model.Name) WebhookSecrets {
	all, known := s.webhookSecrets.Load(gathered)
	if !known {
		all, _ = s.webhookSecrets.LoadOrStore(gathered, s.gatherWebhookSecrets(gathered))
	}
	return all.(WebhookSecrets)
}

func (s *Snapshot) gatherWebhookSecrets(gathered model.Name) WebhookSecrets {
	all := WebhookSecrets{}
	if gathered.Name != "" {
		if secret, err := s.Secret(gathered.Namespace, gathered.Name); err == nil {
			_ = json.Unmarshal(secret.Data[GatheredKey], &all) // with none, deliveries are refused and the status says why
		}
		return all
	}
	for _, repo := range s.repos {
		if secret, err := s.Secret(repo.Namespace, repo.Spec.WebhookSecret); err == nil {
			keys := map[string][]byte{}
			for key, value := range secret.Data {
				if webhookKeys[strings.TrimPrefix(key, "previous-")] {
					keys[key] = value
				}
			}
			all[repo.Namespace+"/"+secret.Name] = keys
		}
	}
	return all
}

// Of returns a GitRepo's secret, which is nil if it names none.
func (w WebhookSecrets) Of(repo *Repo) (map[string][]byte, error) {
	name := repo.Namespace + "/" + repo.Spec.WebhookSecret
	keys, found := w[name]
	if !found && repo.Spec.WebhookSecret != "" {
		return nil, fmt.Errorf("webhookSecret: the Secret %s does not exist, so its webhooks are refused", name)
	}
	return keys, nil
}
