package cli

import (
	"k8s.io/client-go/tools/clientcmd"
)

// kubeconfigRules find the kubeconfig at path or, if that is empty, where kubectl
// does. Unlike kubectl's, they never move a file from an outdated place.
func kubeconfigRules(path string) *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = path, nil
	return rules
}
