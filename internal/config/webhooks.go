package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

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

// All tenants share that Secret, and Kubernetes refuses one over 1 MiB.
const (
	// maxWebhookSecret bounds the sum of one Secret's webhookKeys, in bytes.
	maxWebhookSecret = 4 << 10
	// maxGathered bounds the JSON of all of them.
	maxGathered = 1_000_000
)

// WebhookSecrets holds the keys of each Secret that a GitRepo names as its
// webhookSecret, by "namespace/name". A nil entry marks what was left out for its
// size: under "namespace/name" one Secret, and under "namespace" all of that namespace's.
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
			all[repo.Namespace+"/"+secret.Name] = webhookKeysOf(secret)
		}
	}
	if s.places == nil { // With a folder no Secret has to hold them all, so there is no limit.
		all.fit()
	}
	return all
}

// webhookKeysOf returns nil if they are too large.
func webhookKeysOf(secret *corev1.Secret) map[string][]byte {
	keys, size := map[string][]byte{}, 0
	for key, value := range secret.Data {
		if webhookKeys[strings.TrimPrefix(key, "previous-")] {
			keys[key] = value
			size += len(value)
		}
	}
	if size > maxWebhookSecret {
		return nil
	}
	return keys
}

// fit leaves out the namespaces that take the most room, until the rest can be gathered.
func (w WebhookSecrets) fit() {
	sizes, total := map[string]int{}, 0
	for name, keys := range w {
		namespace, _, _ := strings.Cut(name, "/")
		data, _ := json.Marshal(keys) // they are text and bytes
		size := len(name) + len(`"":,`) + len(data)
		sizes[namespace] += size
		total += size
	}
	largestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(sizes[b], sizes[a]), cmp.Compare(a, b)) }
	for _, namespace := range slices.SortedFunc(maps.Keys(sizes), largestFirst) {
		if total <= maxGathered {
			return
		}
		maps.DeleteFunc(w, func(name string, _ map[string][]byte) bool { return strings.HasPrefix(name, namespace+"/") })
		w[namespace] = nil
		total -= sizes[namespace]
	}
}

// Of returns a GitRepo's secret, which is nil if it names none.
func (w WebhookSecrets) Of(repo *Repo) (map[string][]byte, error) {
	name := repo.Namespace + "/" + repo.Spec.WebhookSecret
	keys, found := w[name]
	_, namespaceLeftOut := w[repo.Namespace]
	switch {
	case repo.Spec.WebhookSecret == "":
	case namespaceLeftOut:
		return nil, fmt.Errorf("webhookSecret: all webhook secrets together pass the limit of %d MB, and those of namespace %s take the most room, so its webhooks are refused",
			maxGathered/1_000_000, repo.Namespace)
	case !found:
		return nil, fmt.Errorf("webhookSecret: the Secret %s does not exist, so its webhooks are refused", name)
	case keys == nil:
		return nil, fmt.Errorf("webhookSecret: the tokens in the Secret %s pass the limit of %d KiB, so its webhooks are refused", name, maxWebhookSecret>>10)
	}
	return keys, nil
}
