package offline

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/plan"
)

// Cluster is what can be known of a cluster without asking it.
type Cluster struct {
	*v1alpha1.Cluster
	Groups []*v1alpha1.ClusterGroup
	// DefaultNamespace is that of the kubeconfig's context, if it has one.
	DefaultNamespace string
}

// Matches reports whether the cluster meets all of a target's criteria.
func (c *Cluster) Matches(t v1alpha1.Target) bool {
	return plan.NewMatcher(c.Groups).Matches(t, c.Cluster)
}

// MakeUp returns a cluster that is in no configuration, but in those of the
// configuration's groups that select its labels.
func (r *Repository) MakeUp(name string, labels map[string]string) *Cluster {
	c := &Cluster{Cluster: &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: r.Repo.Namespace, Labels: labels}}}
	if r.config != nil {
		c.Groups = r.config.Namespace(c.Namespace).Groups
	}
	return c
}

// Targeted returns the configuration's Clusters that the GitRepo targets.
func (r *Repository) Targeted() (clusters []*Cluster) {
	if !r.configured {
		return nil
	}
	for _, configured := range plan.Targeted(r.Repo, r.config.Namespace(r.Repo.Namespace)) {
		clusters = append(clusters, r.clusterOf(configured))
	}
	return clusters
}

func (r *Repository) clusterOf(configured *config.Cluster) *Cluster {
	c := &Cluster{Cluster: configured.Cluster, Groups: r.config.Namespace(configured.Namespace).Groups}
	// A copy of the configuration without its credentials still serves.
	access, _ := r.config.Kubeconfig(configured, true)
	if kubeconfig, err := clientcmd.Load(access.Data); err == nil {
		if context := kubeconfig.Contexts[kube.ContextName(kubeconfig, access.Context)]; context != nil {
			c.DefaultNamespace = context.Namespace
		}
	}
	return c
}

// Resolve returns the options with which a cluster gets a bundle. If it does
// not get it, skipped names the key that says so.
func (r *Repository) Resolve(b *bundle.Bundle, c *Cluster) (o bundle.Options, skipped string) {
	resolved := plan.Resolve(r.Repo.Spec, b, c.Cluster, plan.NewMatcher(c.Groups))
	switch overrides := b.Config.OverrideTargets; {
	case len(overrides) > 0 && !slices.ContainsFunc(overrides, c.Matches):
		skipped = "overrideTargets"
	case !resolved.Deploy:
		skipped = "doNotDeploy"
	}
	return resolved.Options, skipped
}
