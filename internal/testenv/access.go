package testenv

import (
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Access is one way in to an API server: an address and an identity. Its
// clients have no rate limit.
type Access struct {
	Config  *rest.Config
	Client  *Clientset
	Dynamic *dynamic.DynamicClient

	t TB
}

func newAccess(t TB, host, token string, ca []byte) Access {
	t.Helper()
	a := Access{t: t, Config: &rest.Config{
		Host: host, BearerToken: token, QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: ca},
	}}
	var err error
	a.Dynamic, err = dynamic.NewForConfig(a.Config)
	must(t, err, "create a dynamic client")
	a.Client = NewClientset(a.Config)
	return a
}

// Kubeconfig returns a self-contained kubeconfig whose one context, "testenv",
// has the given namespace, or none if that is empty.
func (a Access) Kubeconfig(namespace string) []byte {
	a.t.Helper()
	const name = "testenv"
	data, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: a.Config.Host, CertificateAuthorityData: a.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: a.Config.BearerToken}},
	})
	must(a.t, err, "encode a kubeconfig")
	return data
}

// KubeconfigFile writes Kubeconfig to a temporary file and returns its path.
func (a Access) KubeconfigFile(namespace string) string {
	a.t.Helper()
	return writeFile(a.t, a.t.TempDir(), "kubeconfig", string(a.Kubeconfig(namespace)))
}
