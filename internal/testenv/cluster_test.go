package testenv_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func TestClusterEnforcesRBAC(t *testing.T) {
	cluster := testenv.SharedCluster(t)
	account := cluster.ServiceAccount(t, cluster.Namespace(t), "app")
	if _, err := account.Client.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Fatalf("listing Secrets without a role: %v", err)
	}
}

func TestProxyRecordsAndIntercepts(t *testing.T) {
	cluster := testenv.SharedCluster(t)
	proxy, namespace := cluster.Proxy(t), cluster.Namespace(t)
	config, err := clientcmd.RESTConfigFromKubeConfig(proxy.Kubeconfig(namespace))
	check(t, err)
	maps := testenv.NewClientset(config).CoreV1().ConfigMaps(namespace)

	watch, err := maps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	check(t, err)
	defer watch.Stop()
	_, err = maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{FieldManager: "me"})
	check(t, err)
	if event := <-watch.ResultChan(); event.Type != "ADDED" {
		t.Errorf("the watch gave %v", event)
	}
	if got, want := fmt.Sprint(proxy.Writes()), "[POST /api/v1/namespaces/"+namespace+"/configmaps?fieldManager=me]"; got != want {
		t.Errorf("writes are %s, want %s", got, want)
	}

	proxy.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	if _, err := maps.Get(t.Context(), "a", metav1.GetOptions{}); !apierrors.IsServiceUnavailable(err) {
		t.Errorf("while refusing: %v", err)
	}
	proxy.Intercept(testenv.Hang())
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := maps.Get(ctx, "a", metav1.GetOptions{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while hanging: %v", err)
	}
}
