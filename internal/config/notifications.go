package config

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/pushboat/pushboat/internal/model"
)

// NotificationSecret returns a Secret whose values are to leave with a GitRepo's
// notifications. The rules for git credentials apply, and what opens a cluster never leaves.
func (s *Snapshot) NotificationSecret(r *Repo, name string) (*corev1.Secret, error) {
	if name == "" {
		return nil, errors.New("secretName is required")
	}
	if rules := s.policies[r.Namespace]; !rules.allowsSecret(name) {
		return nil, fmt.Errorf("refused by the policy of namespace %s: secretName %q is not one of %s",
			r.Namespace, name, strings.Join(rules.AllowedClientSecretNames, ", "))
	}
	secret, err := s.Secret(r.Namespace, name)
	if err != nil {
		return nil, err
	}
	if s.OpensCluster(model.Name{Namespace: r.Namespace, Name: name}) {
		return nil, fmt.Errorf("the Secret %s/%s holds a cluster's credentials, and is never used for notifications", r.Namespace, name)
	}
	return secret, nil
}

// LimitsRepos reports whether a namespace's policies limit the URLs of its
// GitRepos, and so the servers to which they can have credentials sent.
func (s *Snapshot) LimitsRepos(namespace string) bool {
	rules := s.policies[namespace]
	return rules != nil && len(rules.AllowedRepoPatterns) > 0
}
