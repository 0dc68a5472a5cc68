package testenv

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KubeCluster is a real kube-apiserver with RBAC on, and an administrator's
// [Access] to it.
type KubeCluster struct {
	Access
	cert           *Cert
	process        *Process
	accountKeyFile string
	controlled     bool
}

// Cluster starts an API server, with extra arguments for kube-apiserver. That
// takes seconds: prefer [SharedCluster] and a namespace per test. No controller
// runs, so a test can write statuses itself; [ControlledCluster] has them.
func Cluster(t TB, extraArgs ...string) *KubeCluster {
	t.Helper()
	// Without controllers, the first would refuse every Pod, and the second
	// would keep every deleted PersistentVolumeClaim.
	return startAPIServer(t, append([]string{"--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection"}, extraArgs...))
}

func startAPIServer(t TB, extraArgs []string) *KubeCluster {
	t.Helper()
	c := &KubeCluster{cert: Certificate(t)}
	dir, token := t.TempDir(), rand.Text()
	key, err := serviceAccountKey()
	must(t, err, "generate a service account key")
	c.accountKeyFile = writeFile(t, dir, "service-account.key", string(key))
	args := append([]string{
		"--etcd-servers=" + useEtcd(t), "--etcd-prefix=/" + rand.Text(),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file=" + c.cert.CertFile, "--tls-private-key-file=" + c.cert.KeyFile,
		"--token-auth-file=" + writeFile(t, dir, "tokens.csv", token+",admin,admin,system:masters\n"),
		"--authorization-mode=RBAC",
		"--service-account-key-file=" + c.accountKeyFile, "--service-account-signing-key-file=" + c.accountKeyFile,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-cluster-ip-range=10.96.0.0/16",
	}, extraArgs...)

	c.process = Serve(t, func() Command {
		addr := FreeAddr(t)
		c.Access = newAccess(t, "https://"+addr, token, c.cert.CAPEM)
		return Command{Path: Program(t, "kube-apiserver"), Args: append([]string{"--secure-port=" + portOf(addr)}, args...)}
	}, c.ready)
	return c
}

// Process returns kube-apiserver's process, which SIGSTOP makes hang.
func (c *KubeCluster) Process() *Process { return c.process }

// serviceAccountKey is made once because RSA keys are slow to generate.
var serviceAccountKey = sync.OnceValues(func() ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), nil
})

func (c *KubeCluster) ready() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := c.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
		return err
	}
	_, err := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
	return err
}

var sharedCluster, secondCluster shared[KubeCluster]

// SharedCluster returns the package's one cluster, which the first call starts.
// The package must use [Main].
func SharedCluster(t TB) *KubeCluster {
	t.Helper()
	c := *sharedCluster.get(t, func(t TB) *KubeCluster { return Cluster(t) })
	c.t = t
	return &c
}

// SecondCluster is [SharedCluster] for another API server, which differs in that
// it does not serve autoscaling/v2.
func SecondCluster(t TB) *KubeCluster {
	t.Helper()
	c := *secondCluster.get(t, func(t TB) *KubeCluster { return Cluster(t, "--runtime-config=autoscaling/v2=false") })
	c.t = t
	return &c
}

// Namespace creates a namespace with a new name, and returns the name.
func (c *KubeCluster) Namespace(t TB) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "test-" + strings.ToLower(rand.Text()[:8])}}
	_, err := c.Client.CoreV1().Namespaces().Create(context.Background(), namespace, metav1.CreateOptions{})
	must(t, err, "create a namespace")
	if c.controlled {
		Eventually(t, startTimeout, func() error { return c.hasDefaultAccount(namespace.Name) })
	}
	return namespace.Name
}

// ServiceAccount creates a service account, and returns access as that account.
// It may do next to nothing until it is bound to a role.
func (c *KubeCluster) ServiceAccount(t TB, namespace, name string) Access {
	t.Helper()
	ctx, accounts := context.Background(), c.Client.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	must(t, err, "create a service account")
	token, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err, "create a token")
	return newAccess(t, c.Config.Host, token.Status.Token, c.cert.CAPEM)
}
