package testenv

import (
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// controllers are those of kube-controller-manager that run. The others need
// what is missing here: node heartbeats, Pod addresses, volumes or metrics.
var controllers = []string{
	"garbage-collector-controller",
	"namespace-controller",
	"ttl-after-finished-controller",
	"serviceaccount-controller",
	"serviceaccount-token-controller",
	"root-ca-certificate-publisher-controller",
	"clusterrole-aggregation-controller",
	"deployment-controller",
	"replicaset-controller",
	"replicationcontroller-controller",
	"statefulset-controller",
	"daemonset-controller",
	"job-controller",
	"cronjob-controller",
	"disruption-controller",
	"resourcequota-controller",
	"ephemeral-volume-controller",
	"persistentvolume-protection-controller",
	"persistentvolumeclaim-protection-controller",
}

// ControlledCluster is [Cluster] with a real kube-controller-manager, and with
// stand-ins, in all namespaces, for the scheduler, the kubelets, a volume
// provisioner and a load balancer. No container runs: see [KubeletAnnotation].
func ControlledCluster(t TB, extraArgs ...string) *KubeCluster {
	t.Helper()
	// A webhook's Service has no endpoints here. With this routing a call to it fails
	// at once; without, the API server would dial a cluster IP, which is not on loopback.
	c := startAPIServer(t, append([]string{"--enable-aggregator-routing=true"}, extraArgs...))
	c.controlled = true
	c.startStandIns(t)
	Start(t, Command{Path: Program(t, "kube-controller-manager"), Args: []string{
		"--kubeconfig=" + c.KubeconfigFile(""),
		"--controllers=" + strings.Join(controllers, ","),
		"--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=1000",
		"--service-account-private-key-file=" + c.accountKeyFile,
		"--root-ca-file=" + c.cert.CAFile,
		// It would create this folder under /usr otherwise.
		"--flex-volume-plugin-dir=" + t.TempDir(),
	}}).WaitReady(func() error { return c.hasDefaultAccount(metav1.NamespaceDefault) })
	return c
}

var sharedControlledCluster shared[KubeCluster]

// SharedControlledCluster is [SharedCluster] for a [ControlledCluster].
func SharedControlledCluster(t TB) *KubeCluster {
	t.Helper()
	c := *sharedControlledCluster.get(t, func(t TB) *KubeCluster { return ControlledCluster(t) })
	c.t = t
	return &c
}

// hasDefaultAccount returns nil once a namespace has the service account that its Pods need.
func (c *KubeCluster) hasDefaultAccount(namespace string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_, err := c.Client.CoreV1().ServiceAccounts(namespace).Get(ctx, "default", metav1.GetOptions{})
	return err
}
