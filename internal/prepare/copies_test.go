package prepare

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

func TestKubeconfigOfAnotherNamespacesClusterIsNotCopied(t *testing.T) {
	t.Parallel()
	var objects config.Objects
	for name, value := range map[string]string{"eu": "clusters: []", "settings": "no kubeconfig"} {
		objects.Secrets = append(objects.Secrets, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}, Data: map[string][]byte{"value": []byte(value)},
		})
		objects.Clusters = append(objects.Clusters, &config.Cluster{Cluster: &v1alpha1.Cluster{
			ObjectMeta: metav1.ObjectMeta{Namespace: "platform", Name: name},
			Spec:       v1alpha1.ClusterSpec{KubeConfigSecret: name, KubeConfigSecretNamespace: "team"},
		}})
	}
	objects.ConfigMaps = []*corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "eu"}}}
	snapshot := config.NewSnapshot(objects, time.Time{}, nil)
	for ref, allowed := range map[model.Ref]bool{
		{Kind: "Secret", Name: "eu"}: false, {Kind: "Secret", Name: "settings"}: true, {Kind: "ConfigMap", Name: "eu"}: true,
	} {
		if _, err := Copies(snapshot, "team", []model.Ref{ref}); (err == nil) != allowed {
			t.Errorf("%s: got %v", ref, err)
		}
	}
}
