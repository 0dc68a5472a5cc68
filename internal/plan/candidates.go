package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

// candidate is the entry that a bundle would have on one cluster if no rollout and no dependency held it back.
type candidate struct {
	slot model.Slot
	*shared
	endpoint, context, digest string
	hold                      *model.Condition
}

// shared is what the candidates of one variant have in common.
type shared struct {
	dir, definition string
	downloads       []download
}

func (c candidate) desired() model.Desired {
	return model.Desired{
		Action: model.Deploy, Dir: c.dir, Digest: c.digest, Definition: c.definition, Context: c.context, Endpoint: c.endpoint, Hold: c.hold,
	}
}

// download is one that a deployment needs.
type download struct {
	// key is its ChartKey.
	key string
	ref bundle.ChartRef
}

// subject names it in a hold's message.
func (d download) subject() string {
	if d.ref.Kustomization {
		return "its remote Kustomize resources"
	}
	return "its chart"
}

// resolvedBundle is what follows from a bundle and the configuration alone, whatever
// has been deployed so far. Plans share it through Memory, so it must not be changed.
type resolvedBundle struct {
	// text is the bundle's.
	text string
	// candidates are sorted by cluster.
	candidates []candidate
	// excluded are the clusters that doNotDeploy rules out, sorted too.
	excluded []string
	parts    map[string][]byte
	// charts are the downloads that were looked up; nil for one that has not been asked for.
	charts   map[string]*model.Chart
	warnings []string
}

// addResolved adds a bundle's parts to the output, and says whether it lacks a chart.
func (p *planner) addResolved(r *resolvedBundle) {
	maps.Copy(p.out.Parts, r.parts)
	for _, chart := range r.charts {
		p.out.NeedsChart = p.out.NeedsChart || chart == nil
	}
}

// stillResolves reports whether a bundle is the one that was resolved, and its downloads still have the same outcome.
func (p *planner) stillResolves(b *bundle.Bundle, r *resolvedBundle) bool {
	if b.Text == "" || b.Text != r.text {
		return false
	}
	for key, was := range r.charts {
		is, asked := p.Charts[key]
		if asked != (was != nil) {
			return false
		}
		if asked && (is.Content != was.Content || is.Error != was.Error) {
			return false
		}
	}
	return true
}

// holdForCharts holds a change back while its chart's version is being resolved, or it would be deployed with the earlier chart.
func (p *planner) holdForCharts(candidates []candidate) []candidate {
	resolving := func(d download) bool { return p.Charts[d.key].Resolving }
	if !slices.ContainsFunc(candidates, func(c candidate) bool { return slices.ContainsFunc(c.downloads, resolving) }) {
		return candidates
	}
	candidates = slices.Clone(candidates)
	for i, c := range candidates {
		old := p.Desired.At(c.slot)
		underWay := givenTo(old).Digest == c.digest || old.Next() == c.digest
		if at := slices.IndexFunc(c.downloads, resolving); at >= 0 && !underWay {
			hold := &model.Condition{State: model.Pending, Message: "resolving the version of " + c.downloads[at].subject()}
			candidates[i].hold = cmp.Or(c.hold, hold)
		}
	}
	return candidates
}

// variant is how a bundle is deployed to the clusters that match the same customizations.
type variant struct {
	Resolved
	// candidate lacks what differs between those clusters: the slot, the endpoint, a pause and the context.
	candidate
}

func (p *planner) resolveBundle(b *bundle.Bundle) *resolvedBundle {
	clusters := p.targeting.clustersOf(b)
	r := &resolvedBundle{
		text:       b.Text,
		candidates: make([]candidate, 0, len(clusters)),
		parts:      map[string][]byte{},
		charts:     map[string]*model.Chart{},
		warnings:   p.targeting.overrideWarnings(b),
	}
	type variantKey struct{ customizations, agentNamespace string }
	variants := map[variantKey]variant{}
	for _, cluster := range clusters {
		key := variantKey{p.matchedCustomizations(b, cluster.Cluster), cluster.Spec.AgentNamespace}
		v, ok := variants[key]
		if !ok {
			v = p.resolveVariant(r, b, cluster.Cluster)
			variants[key] = v
		}
		if !v.Deploy {
			r.excluded = append(r.excluded, cluster.Name)
			continue
		}
		c := v.candidate
		c.slot, c.endpoint = model.Slot{Cluster: cluster.Name, Bundle: b.Name}, p.Endpoints[cluster.Name]
		if c.hold == nil {
			c.hold = p.pause("a change", cluster.Cluster, v.Paused)
			if v.Options.UsesCluster() {
				c.context = p.contextOf(cluster, r.parts)
				c.digest = digestOf(c.definition, c.context)
			}
		}
		r.candidates = append(r.candidates, c)
	}
	return r
}

// contextOf adds a cluster's context to parts, and returns its hash. All bundles share the work.
func (p *planner) contextOf(cluster *config.Cluster, parts map[string][]byte) string {
	hash, known := p.contexts[cluster.Name]
	if !known {
		hash = store(p.out.Parts, bundle.ContextOf(cluster.Cluster))
		p.contexts[cluster.Name] = hash
	}
	parts[hash] = p.out.Parts[hash]
	return hash
}

// matchedCustomizations has a byte for each of a bundle's customizations, which says whether it matches the cluster.
func (p *planner) matchedCustomizations(b *bundle.Bundle, cluster *v1alpha1.Cluster) string {
	var matches []byte
	for _, list := range [][]bundle.TargetCustomization{b.Config.Targets, b.Config.TargetCustomizations} {
		for i := range list {
			if p.targeting.Matches(list[i].Target, cluster) {
				matches = append(matches, 'y')
			} else {
				matches = append(matches, 'n')
			}
		}
	}
	return string(matches)
}

// resolveVariant works out a cluster's variant, and adds to r the part and the downloads that it uses.
// A bundle that is broken, or lacks a download, gets a hold and a digest that stands for the fault.
func (p *planner) resolveVariant(r *resolvedBundle, b *bundle.Bundle, cluster *v1alpha1.Cluster) variant {
	v := variant{candidate: candidate{shared: &shared{dir: b.Dir}}}
	if len(b.Errors) > 0 {
		v.Deploy = true
		v.digest = model.Hash("broken", b.Content, b.Errors)
		v.hold = &model.Condition{State: model.Failed, Message: model.Clip(b.Errors[0].Error())}
		return v
	}
	v.Resolved = Resolve(p.Repo.Spec, b, cluster, p.targeting.Matcher)
	if !v.Deploy {
		return v
	}
	definition := Definition{
		Dir: b.Dir, Content: b.Content, Options: v.Options,
		ForceSync: p.Repo.Spec.ForceSyncGeneration, Binding: p.Repo.Binding, AgentNamespace: cluster.Spec.AgentNamespace,
	}
	if definition.Binding.Account {
		definition.Options.ServiceAccount = p.Repo.Spec.ServiceAccount
	}
	for _, ref := range b.Downloads(v.Options) {
		d := download{ChartKey(b, ref), ref}
		v.downloads = append(v.downloads, d)
		chart, asked := p.Charts[d.key]
		r.charts[d.key] = nil
		if asked {
			r.charts[d.key] = &chart
		}
		switch {
		case chart.Content == "":
			v.digest = model.Hash("no chart", definition)
			v.hold = d.missing(chart)
			return v
		case ref.Kustomization:
			definition.Content = chart.Content
		default:
			definition.Chart = chart.Content
		}
		if p.Repo.Chart != nil {
			definition.InUse = chartInUse(b, ref, chart)
		}
	}
	v.definition = store(r.parts, definition)
	v.digest = digestOf(v.definition, "")
	return v
}

// missing returns the hold for a download that has no files.
func (d download) missing(chart model.Chart) *model.Condition {
	if chart.Error != "" {
		return &model.Condition{State: model.Failed, Message: chart.Error}
	}
	return &model.Condition{State: model.Pending, Message: "downloading " + d.subject()}
}

// pause returns the hold that a pause puts on something, or nil.
func (p *planner) pause(held string, cluster *v1alpha1.Cluster, bundlePaused bool) *model.Condition {
	var why string
	switch {
	case p.Repo.Spec.Paused:
		why = p.Repo.Key().RepoIsPaused() + p.Repo.Controls().PauseTerms().Text()
	case cluster.Spec.Paused:
		why = model.ClusterIsPaused + (&config.Cluster{Cluster: cluster}).Controls().PauseTerms().Text()
	case bundlePaused:
		why = model.BundleIsPaused
	default:
		return nil
	}
	return &model.Condition{State: model.Paused, Message: held + " is held, as " + why}
}
