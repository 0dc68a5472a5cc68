package pipeline

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

func TestKubeconfigOfAnotherNamespacesClusterIsNotCopied(t *testing.T) {
	t.Parallel()
	snapshot := config.NewSnapshot(config.Objects{Clusters: []*config.Cluster{{Cluster: &v1alpha1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: "platform", Name: "eu"},
		Spec:       v1alpha1.ClusterSpec{KubeConfigSecret: "eu", KubeConfigSecretNamespace: "team"},
	}}}}, time.Time{}, nil)
	for ref, allowed := range map[model.Ref]bool{
		{Kind: "Secret", Name: "eu"}: false, {Kind: "Secret", Name: "settings"}: true, {Kind: "ConfigMap", Name: "eu"}: true,
	} {
		if err := mayCopy(snapshot, "team", ref); (err == nil) != allowed {
			t.Errorf("%s: got %v", ref, err)
		}
	}
}
