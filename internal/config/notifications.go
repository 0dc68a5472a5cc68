package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// NotificationSecret returns a Secret whose values are to leave with a GitRepo's
// notifications. The rules for git credentials apply, and what opens a cluster never leaves.
func (s *Snapshot) NotificationSecret(r *Repo, name string) (*corev1.Secret, error) {
	if name == "" {
		return nil, errors.New("secretName is required")
	}
	if rules := s.policies[r.Namespace]; rules != nil && len(rules.AllowedClientSecretNames) > 0 && !slices.Contains(rules.AllowedClientSecretNames, name) {
		return nil, fmt.Errorf("refused by the policy of namespace %s: secretName %q is not one of %s",
			r.Namespace, name, strings.Join(rules.AllowedClientSecretNames, ", "))
	}
	secret, err := s.Secret(r.Namespace, name)
	if err != nil {
		return nil, err
	}
	opensCluster := secret.Type == corev1.SecretTypeServiceAccountToken
	for _, c := range s.clusters {
		if from := c.Spec.KubeConfigSecretNamespace; c.Spec.KubeConfigSecret == name && (from == r.Namespace || (from == "" && c.Namespace == r.Namespace)) {
			opensCluster = true
		}
	}
	if opensCluster {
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
