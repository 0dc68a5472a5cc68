package helm

import (
	"context"
	"fmt"

	"helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/kube"
)

// FleetMarks are what Fleet's agent notes in each revision that it makes.
type FleetMarks struct {
	// Bundle is empty for a revision that is not Fleet's.
	Bundle                 string
	AgentNamespace, Commit string
}

// FleetMarks returns those of the newest revision.
func (r *Release) FleetMarks() FleetMarks { return fleetMarksOf(r.latest()) }

func fleetMarksOf(revision *release.Release) FleetMarks {
	return FleetMarks{
		Bundle: mark(revision, fleetBundleMark), AgentNamespace: mark(revision, fleetPrefix+"agent-namespace"),
		Commit: mark(revision, fleetPrefix+"commit"),
	}
}

// FleetReleases finds the installed releases, in all namespaces, whose newest revision Fleet made.
func FleetReleases(ctx context.Context, client *kube.Client) (map[apply.Release]FleetMarks, error) {
	secrets, err := client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm"})
	if err != nil {
		return nil, fmt.Errorf("list Helm releases: %w", err)
	}
	names := map[apply.Release]bool{}
	for _, secret := range secrets.Items {
		names[apply.Release{Name: secret.Labels["name"], Namespace: secret.Namespace}] = true
	}
	found := map[apply.Release]FleetMarks{}
	for name := range names {
		h, err := readHistory(ctx, &apply.Session{Client: client}, name)
		if err != nil {
			return nil, err
		}
		if marks := fleetMarksOf(h.latest()); marks.Bundle != "" && h.latest().Info.Status != release.StatusUninstalled {
			found[name] = marks
		}
	}
	return found, nil
}
