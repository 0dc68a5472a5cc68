package lint

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/offline"
	"github.com/pushboat/pushboat/internal/render"
)

// identity is an object or a release, which only one bundle may have in a cluster.
type identity struct{ group, kind, namespace, name string }

type claim struct {
	identity
	file string
	line int
}

func claimsOf(in render.Input, out render.Output) (claims []claim) {
	if _, isChart := render.Chart(in); isChart {
		claims = append(claims, claim{identity: identity{"", "the Helm release", in.Namespace, bundle.ReleaseName(in.Name, in.Options)}, file: in.Dir})
	}
	for _, o := range out.Objects {
		ref := manifest.RefOf(o.Unstructured)
		if !ref.Is("", "Namespace") { // Namespaces are shared.
			claims = append(claims, claim{identity{ref.Group, ref.Kind, ref.Namespace, ref.Name}, o.File, o.Line})
		}
	}
	return claims
}

// checkOverlaps looks for what two bundles define on one cluster. Given no
// clusters, it makes one up for each target in any bundle.
func (l *linter) checkOverlaps(ctx context.Context, clusters []*offline.Cluster) {
	madeUp := len(clusters) == 0
	if madeUp {
		clusters = l.clustersForTargets()
	}
	anyCluster := l.clusterFor(v1alpha1.Target{})
	type owner struct {
		bundle string
		place  bundle.Problem
	}
	for _, cluster := range clusters {
		owners := map[identity]owner{}
		for i := range l.repo.Scan.Bundles {
			b := &l.repo.Scan.Bundles[i]
			options, skipped := l.repo.Resolve(b, cluster)
			if len(b.Errors) > 0 || skipped != "" {
				continue
			}
			v := variant{name: "cluster " + cluster.Name, options: options, cluster: cluster}
			if madeUp { // One context for all of them lets their renderings be shared.
				v = variant{options: options, cluster: withPlaceholders(anyCluster, options), madeUp: true}
			}
			for _, c := range l.render(ctx, b, v).claims {
				problem := bundle.Problem{File: c.file, Line: c.line}
				first, taken := owners[c.identity]
				if !taken {
					owners[c.identity] = owner{b.Name, problem}
					continue
				}
				first.place.Message = "a cluster that gets both bundles refuses the second"
				problem.Message = fmt.Sprintf("%s %s is also defined by the bundle %s, at %v", c.kind, path.Join(c.namespace, c.name), first.bundle, first.place)
				l.add(Error, b, v.name, problem)
			}
		}
	}
}

func (l *linter) clustersForTargets() (clusters []*offline.Cluster) {
	targets := []v1alpha1.Target{{}}
	for _, b := range l.repo.Scan.Bundles {
		targets = append(targets, b.Config.OverrideTargets...)
		for _, entry := range slices.Concat(b.Config.Targets, b.Config.TargetCustomizations) {
			targets = append(targets, entry.Target)
		}
	}
	seen := map[string]bool{}
	for _, target := range targets {
		target.Name = ""
		if key := model.Hash(target); !seen[key] {
			seen[key] = true
			clusters = append(clusters, l.clusterFor(target))
		}
	}
	return clusters
}
