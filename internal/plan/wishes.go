package plan

import (
	"maps"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

// wishes is what one bundle asks for, whatever has been deployed so far. It never changes.
type wishes struct {
	entries []wish
	// excluded are the clusters that doNotDeploy rules out.
	excluded []string
	parts    map[string][]byte
	// charts are the downloads that were looked up; nil for one that has not been asked for.
	charts   map[string]*model.Chart
	warnings []string
}

type wish struct {
	cluster string
	desired model.Desired
	// chart is the ChartKey of its download, if it has one.
	chart string
}

// Memory is what a plan has worked out, which spares the next the bundles that have not changed. It never changes.
type Memory struct {
	// basis is a hash of all else that wishes are made from.
	basis  string
	wishes map[string]*wishes // by bundle.Bundle.Text
	// Size is about how many bytes it takes.
	Size int
}

func (p *planner) startMemory() {
	basis := model.Hash(p.Repo.PlanHash, p.Endpoints, p.WidenTargets)
	if p.out.Memory = (Memory{basis: basis, wishes: make(map[string]*wishes, len(p.Scan.Bundles))}); p.Memory.basis != basis {
		p.Memory = Memory{}
	}
}

// wishesOf also adds to the output what goes with them.
func (p *planner) wishesOf(b *bundle.Bundle) *wishes {
	w := p.Memory.wishes[b.Text]
	if w == nil || !p.sameCharts(w) {
		w = p.wish(b)
	}
	if b.Text != "" {
		p.out.Memory.wishes[b.Text] = w
		p.out.Memory.Size += 500 + 300*len(w.entries) + len(w.parts)*len(b.Text)
	}
	maps.Copy(p.out.Specs, w.parts)
	p.out.Warnings = append(p.out.Warnings, w.warnings...)
	for _, chart := range w.charts {
		p.out.NeedsChart = p.out.NeedsChart || chart == nil
	}
	for _, cluster := range w.excluded {
		p.excluded[model.Slot{Cluster: cluster, Bundle: b.Name}] = true
	}
	return w
}

func (p *planner) sameCharts(w *wishes) bool {
	for key, was := range w.charts {
		if is, asked := p.Charts[key]; asked != (was != nil) || (asked && (is.Content != was.Content || is.Error != was.Error)) {
			return false
		}
	}
	return true
}

func (p *planner) wish(b *bundle.Bundle) *wishes {
	clusters := p.targeting.clustersOf(b)
	w := &wishes{entries: make([]wish, 0, len(clusters)), parts: map[string][]byte{}}
	if override := b.Config.OverrideTargets; len(override) > 0 {
		if idle := p.targeting.idle(override); idle != "" {
			w.warnings = append(w.warnings, "bundle "+b.Name+": target "+idle+" of overrideTargets matches no cluster")
		}
		if len(p.targeting.among(p.targeting.all, override)) > len(clusters) {
			w.warnings = append(w.warnings, "bundle "+b.Name+": overrideTargets matches clusters that the GitRepo does not, which needs the worker's --allow-override-targets")
		}
	}
	// Clusters that match the same customizations get the same options.
	type kind struct{ matches, agentNamespace string }
	type made struct {
		Resolved
		desired model.Desired
		chart   string
	}
	kinds := map[kind]made{}
	for _, cluster := range clusters {
		k := kind{p.matched(b, cluster.Cluster), cluster.Spec.AgentNamespace}
		m, ok := kinds[k]
		if !ok {
			if m.desired = (model.Desired{Action: model.Deploy, Dir: b.Dir}); len(b.Errors) > 0 {
				m.Deploy, m.desired.Digest = true, model.Hash("broken", b.Content, b.Errors)
				m.desired.Hold = &model.Condition{State: model.Failed, Message: model.Clip(b.Errors[0].Error())}
			} else if m.Resolved = Resolve(p.Repo.Spec, b, cluster.Cluster, p.targeting.Matcher); m.Deploy {
				m.chart = p.specify(w, &m.desired, b, k.agentNamespace, m.Options)
			}
			kinds[k] = m
		}
		if !m.Deploy {
			w.excluded = append(w.excluded, cluster.Name)
			continue
		}
		d := m.desired
		if d.Endpoint = p.Endpoints[cluster.Name]; d.Hold == nil {
			if d.Hold = p.pause("a change", cluster.Cluster, m.Paused); m.Options.UsesCluster() {
				d.Context = store(w.parts, bundle.ContextOf(cluster.Cluster))
				d.Digest = model.Hash(d.Spec, d.Context)
			}
		}
		w.entries = append(w.entries, wish{cluster.Name, d, m.chart})
	}
	return w
}

// matched has a byte for each of a bundle's customizations: whether it matches the cluster.
func (p *planner) matched(b *bundle.Bundle, cluster *v1alpha1.Cluster) string {
	var matches []byte
	for _, list := range [][]bundle.TargetCustomization{b.Config.Targets, b.Config.TargetCustomizations} {
		for i := range list {
			if matches = append(matches, 'n'); p.targeting.Matches(list[i].Target, cluster) {
				matches[len(matches)-1] = 'y'
			}
		}
	}
	return string(matches)
}

// specify fills in what a sound bundle's deployment is made from, apart from the Cluster's own fields.
// It returns the ChartKey of its download, if it has one.
func (p *planner) specify(w *wishes, d *model.Desired, b *bundle.Bundle, agentNamespace string, options bundle.Options) (key string) {
	spec := Spec{Dir: b.Dir, Content: b.Content, Options: options, ForceSync: p.Repo.Spec.ForceSyncGeneration, AgentNamespace: agentNamespace}
	if spec.Binding = p.Repo.Binding; spec.Binding.Account {
		spec.Options.ServiceAccount = p.Repo.Spec.ServiceAccount
	}
	if ref, remote := b.Download(options); remote {
		key = ChartKey(b, ref)
		chart, asked := p.Charts[key]
		if w.charts == nil {
			w.charts = map[string]*model.Chart{}
		}
		if w.charts[key] = nil; asked {
			w.charts[key] = &chart
		}
		if spec.Chart = chart.Content; spec.Chart == "" {
			d.Digest = model.Hash("no chart", spec)
			if d.Hold = (&model.Condition{State: model.Pending, Message: "downloading its chart"}); chart.Error != "" {
				d.Hold = &model.Condition{State: model.Failed, Message: chart.Error}
			}
			return key
		}
	}
	d.Spec = store(w.parts, spec)
	d.Digest = model.Hash(d.Spec, d.Context)
	return key
}

// pause returns the hold that a pause puts on something, or nil.
func (p *planner) pause(held string, cluster *v1alpha1.Cluster, bundlePaused bool) *model.Condition {
	var what string
	switch {
	case p.Repo.Spec.Paused:
		what = "the GitRepo"
	case cluster.Spec.Paused:
		what = "the Cluster"
	case bundlePaused:
		what = "the bundle"
	default:
		return nil
	}
	return &model.Condition{State: model.Paused, Message: held + " is held, as " + what + " is paused"}
}
