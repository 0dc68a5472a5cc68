package kube

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/pushboat/pushboat/internal/config"
)

// ContextName says which of a kubeconfig's contexts a Cluster uses: the chosen
// one, else the current one, else the only one. The kubeconfig may lack it.
func ContextName(kubeconfig *clientcmdapi.Config, chosen string) string {
	name := cmp.Or(chosen, kubeconfig.CurrentContext)
	if name == "" && len(kubeconfig.Contexts) == 1 {
		for only := range kubeconfig.Contexts {
			return only
		}
	}
	return name
}

// restConfig returns the connection and the namespace of a kubeconfig's context.
// It never falls back to the environment or to the cluster this process runs in.
func restConfig(k config.Kubeconfig, allowedCommands []string) (*rest.Config, string, error) {
	raw, err := clientcmd.Load(k.Data)
	if err != nil {
		// The parser's message may quote credentials.
		return nil, "", errors.New("its kubeconfig does not parse")
	}
	name := ContextName(raw, k.Context)
	context := raw.Contexts[name]
	if context == nil {
		return nil, "", fmt.Errorf("its kubeconfig has no context %q: set current-context or kubeConfigContext", name)
	}
	cluster, user := raw.Clusters[context.Cluster], raw.AuthInfos[context.AuthInfo]
	if cluster == nil || cluster.Server == "" {
		return nil, "", fmt.Errorf("its kubeconfig gives no server for context %q", name)
	}
	if user == nil && context.AuthInfo != "" {
		return nil, "", fmt.Errorf("its kubeconfig has no user %q, which context %q names", context.AuthInfo, name)
	}
	if user == nil {
		user = clientcmdapi.NewAuthInfo()
	}
	if !k.Trusted {
		if err := checkUntrusted(cluster, user, allowedCommands); err != nil {
			return nil, "", err
		}
	} else if k.Path != "" {
		cluster.LocationOfOrigin, user.LocationOfOrigin = k.Path, k.Path
		if err := clientcmd.ResolveLocalPaths(raw); err != nil {
			return nil, "", fmt.Errorf("its kubeconfig: %w", err)
		}
	}
	cfg, err := clientcmd.NewNonInteractiveClientConfig(*raw, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, "", fmt.Errorf("its kubeconfig: %w", err)
	}
	return cfg, context.Namespace, nil
}

// loadsCode matches the well-known variables that choose what code a program runs.
var loadsCode = regexp.MustCompile(`=|^(LD_|DYLD_|PYTHON|CLOUDSDK_PYTHON|BASH_|NODE_|PERL|RUBY)|^(PATH|ENV|GCONV_PATH|JAVA_TOOL_OPTIONS)$`)

// checkUntrusted refuses what would let a Secret's author run programs on the
// worker, or send its files to a server.
func checkUntrusted(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo, allowedCommands []string) error {
	if localFile := cmp.Or(cluster.CertificateAuthority, user.ClientCertificate, user.ClientKey, user.TokenFile); localFile != "" {
		return errors.New("its kubeconfig Secret refers to local files: embed them, as `kubectl config view --flatten` does")
	}
	if user.AuthProvider != nil {
		return errors.New("its kubeconfig Secret uses auth-provider, which is not supported")
	}
	if user.Exec == nil {
		return nil
	}
	for _, variable := range user.Exec.Env {
		if loadsCode.MatchString(variable.Name) {
			return fmt.Errorf("its kubeconfig Secret sets %q for its exec plugin, which could run another program", variable.Name)
		}
	}
	if !slices.Contains(allowedCommands, user.Exec.Command) {
		return fmt.Errorf("its kubeconfig Secret runs the exec plugin %q, which needs the worker's --allow-exec-command", user.Exec.Command)
	}
	return nil
}
