package config

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pushboat/pushboat/internal/model"
)

// rancherNamespace is where Rancher keeps the private authorities that it was given.
const rancherNamespace = "cattle-system"

// RancherCABundle returns the authorities that serve a GitRepo with no caBundle,
// and the Secrets that they come from. find returns nil for a missing Secret.
func RancherCABundle(find func(namespace, name string) *corev1.Secret) (pem []byte, from []model.Name) {
	for _, at := range []struct{ name, key string }{{"tls-ca", "cacerts.pem"}, {"tls-ca-additional", "ca-additional.pem"}} {
		if secret := find(rancherNamespace, at.name); secret != nil && len(secret.Data[at.key]) > 0 {
			pem = slices.Concat(pem, bytes.TrimSpace(secret.Data[at.key]), []byte("\n"))
			from = append(from, model.Name{Namespace: rancherNamespace, Name: at.name})
		}
	}
	return pem, from
}
