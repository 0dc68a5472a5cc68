// Package plan decides which bundle goes to which cluster, with which options,
// and whether yet. It does no I/O.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

// Input is one GitRepo's configuration, bundles and state.
type Input struct {
	Now time.Time
	// Repo is nil if the GitRepo has vanished; Scan is then empty.
	Repo      *config.Repo
	Namespace *config.Namespace
	// Endpoints holds model.Desired.Endpoint for each Cluster, by name.
	Endpoints map[string]string
	// Unchecked names a Cluster whose records have not been looked for yet, if there is one.
	Unchecked string

	Commit string
	Scan   bundle.Scan
	// Charts holds the outcome of each download, by ChartKey.
	Charts map[string]model.Chart
	// Peers are needed only if the output says UsesPeers. UnknownPeer names one
	// whose bundles are not known, or is any text while Peers have not been read.
	Peers       []*Peer
	UnknownPeer string

	Previous model.Plan
	Desired  map[model.Slot]model.Desired
	Observed map[model.Slot]model.Observed
	// Approved holds the generation of each removal, or change in a stage, that a person has asked for.
	Approved map[model.Slot]int64
	// SyncAt is when a person last asked for everything to be tried again.
	SyncAt time.Time
	// Lost holds the parts of earlier digests that can no longer be deployed.
	Lost map[string]bool

	Safety Safety
	// WidenTargets lets overrideTargets reach clusters that the GitRepo does not.
	WidenTargets bool
}

// Safety holds the brakes on removal.
type Safety struct {
	// Delay is how long a removal or pruning waits unless a commit asked for it,
	// in case the configuration was only half-written.
	Delay time.Duration
	// A removal of more than MassCount deployments that is also more than
	// MassPercent of the GitRepo's needs approval.
	MassCount, MassPercent int
}

// Output is the new plan.
type Output struct {
	// Desired replaces the old entries. A deployment that it lacks is forgotten.
	Desired map[model.Slot]model.Desired
	// Specs holds the JSON of each Spec of this commit, by hash. A rollout's entries also name earlier ones.
	Specs map[string][]byte
	// Rollouts are those under way, by bundle.
	Rollouts []model.Rollout
	// Looks says when deployments that soak are to be looked at, and Wake when a progress deadline next passes.
	Looks map[model.Slot]time.Time
	Wake  time.Time
	// Errors are faults of the GitRepo as a whole.
	Errors, Warnings []string
	// NeedsChart means that a chart is needed that has not been asked for.
	NeedsChart bool
	// UsesPeers means that a change depends on other GitRepos, and Lagging names one that is behind.
	UsesPeers bool
	Lagging   model.Name
}

type planner struct {
	Input
	out        Output
	generation int64
	clusters   map[string]*config.Cluster
	targeting  *targeting
	idleTarget string // describes a target of the GitRepo that matches no cluster
	// excluded holds the deployments that doNotDeploy rules out.
	excluded map[model.Slot]bool
}

// Make plans one GitRepo.
func Make(in Input) Output {
	p := &planner{
		Input:      in,
		out:        Output{Desired: map[model.Slot]model.Desired{}, Specs: map[string][]byte{}, Looks: map[model.Slot]time.Time{}},
		generation: in.Now.UnixMilli(), // so that it does not start again when state is lost
		clusters:   map[string]*config.Cluster{}, excluded: map[model.Slot]bool{},
	}
	for _, d := range in.Desired {
		p.generation = max(p.generation, d.Generation+1)
	}
	for _, cluster := range in.Namespace.Clusters {
		p.clusters[cluster.Name] = cluster
	}
	if in.Repo != nil {
		p.chooseClusters()
		for i := range in.Scan.Bundles {
			p.place(&in.Scan.Bundles[i])
		}
		p.gateDependencies()
	}
	p.retire()
	p.gatePruning()
	return p.out
}

func (p *planner) chooseClusters() {
	p.targeting = newTargeting(p.Repo, p.Namespace, p.WidenTargets)
	p.idleTarget = p.targeting.idle(p.targeting.targets)
	anywhere := slices.ContainsFunc(p.Scan.Bundles, func(b bundle.Bundle) bool { return len(p.targeting.clustersOf(&b)) > 0 })
	switch {
	case p.idleTarget == "":
	case len(p.targeting.chosen) > 0 || anywhere:
		p.warn("target %s matches no cluster", p.idleTarget)
	case len(p.Repo.Spec.Targets) == 0:
		p.fail("no cluster matches: the GitRepo has no targets, and the default %s chooses no Cluster in namespace %s", p.idleTarget, p.Repo.Namespace)
	default:
		p.fail("no cluster matches: target %s chooses no Cluster in namespace %s", p.idleTarget, p.Repo.Namespace)
	}
}

func (p *planner) fail(format string, args ...any) {
	p.out.Errors = append(p.out.Errors, fmt.Sprintf(format, args...))
}

func (p *planner) warn(format string, args ...any) {
	p.out.Warnings = append(p.out.Warnings, fmt.Sprintf(format, args...))
}

// place plans a bundle on each cluster that is to have it.
func (p *planner) place(b *bundle.Bundle) {
	clusters := p.targeting.clustersOf(b)
	if override := b.Config.OverrideTargets; len(override) > 0 {
		if idle := p.targeting.idle(override); idle != "" {
			p.warn("bundle %s: target %s of overrideTargets matches no cluster", b.Name, idle)
		}
		if len(p.targeting.among(p.targeting.all, override)) > len(clusters) {
			p.warn("bundle %s: overrideTargets matches clusters that the GitRepo does not, which needs the worker's --allow-override-targets", b.Name)
		}
	}
	strategy := &b.Config.RolloutStrategy
	if strategy.Empty() {
		strategy = p.Repo.Spec.RolloutStrategy
	}
	staged := !strategy.Empty() && len(b.Errors) == 0 && p.Repo.Refusal == ""
	var members []*member
	for _, cluster := range clusters {
		slot := model.Slot{Cluster: cluster.Name, Bundle: b.Name}
		d := model.Desired{Action: model.Deploy, Dir: b.Dir, Endpoint: p.Endpoints[cluster.Name]}
		if len(b.Errors) > 0 {
			d.Digest = model.Hash("broken", b.Content, b.Errors)
			d.Hold = &model.Condition{State: model.Failed, Message: model.Clip(b.Errors[0].Error())}
		} else if r := Resolve(p.Repo.Spec, b, cluster.Cluster, p.targeting.Matcher); r.Deploy {
			p.specify(&d, b, cluster.Cluster, r)
		} else {
			p.excluded[slot] = true
			continue
		}
		old := p.Desired[slot]
		if staged {
			members = append(members, &member{slot: slot, want: d, old: old, seen: p.Observed[slot]})
			continue
		}
		if len(b.Errors) > 0 && old.Staging != nil {
			d.Staging = &model.Staging{Stage: old.Staging.Stage, Good: old.Staging.Good}
		}
		p.set(slot, d)
	}
	if len(members) > 0 {
		p.newRollout(b.Name, strategy, members).run()
	}
}

// specify fills in what a sound bundle's deployment is made from.
func (p *planner) specify(d *model.Desired, b *bundle.Bundle, cluster *v1alpha1.Cluster, r Resolved) {
	spec := Spec{Dir: b.Dir, Content: b.Content, Options: r.Options, ForceSync: p.Repo.Spec.ForceSyncGeneration, AgentNamespace: cluster.Spec.AgentNamespace}
	if spec.Binding = p.Repo.Binding; spec.Binding.Account {
		spec.Options.ServiceAccount = p.Repo.Spec.ServiceAccount
	}
	if ref, remote := b.Download(r.Options); remote {
		chart, asked := p.Charts[ChartKey(b, ref)]
		p.out.NeedsChart = p.out.NeedsChart || !asked
		if spec.Chart = chart.Content; spec.Chart == "" {
			d.Digest = model.Hash("no chart", spec)
			if d.Hold = (&model.Condition{State: model.Pending, Message: "downloading its chart"}); chart.Error != "" {
				d.Hold = &model.Condition{State: model.Failed, Message: chart.Error}
			}
			return
		}
	}
	d.Spec = store(&p.out, spec)
	if r.Options.UsesCluster() {
		d.Context = store(&p.out, bundle.ContextOf(cluster))
	}
	d.Digest, d.Hold = model.Hash(d.Spec, d.Context), p.pause(cluster, r.Paused)
}

func (p *planner) pause(cluster *v1alpha1.Cluster, bundlePaused bool) *model.Condition {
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
	return &model.Condition{State: model.Paused, Message: "a change is held, as " + what + " is paused"}
}

// set adds an entry, giving it a new generation if it asks for something new.
func (p *planner) set(slot model.Slot, d model.Desired) {
	old, had := p.Desired[slot]
	d.Generation, d.Commit, d.Since = p.generation, cmp.Or(d.Commit, p.Commit), p.generation
	switch {
	case !had:
		d.Since = 0 // its record may be older than every entry here, so any sibling may be about to adopt from it
	case old.Action == d.Action && old.Digest == d.Digest && old.Endpoint == d.Endpoint:
		d.Generation, d.Commit, d.Since = old.Generation, old.Commit, old.Since
	case !p.Observed[slot].Settled(old):
		d.Since = old.Since
	case old.Behind():
		d.Since = old.Staging.NextSince // the siblings that changed with it did so before its turn came
	}
	if d.Action == model.Deploy {
		d.RemoveAt = p.pruneAt(old, d)
	}
	p.out.Desired[slot] = d
}

// pruneAt delays the pruning that follows a change of configuration, as a file
// that is cut short may lack a targetNamespace, a branch or a label.
func (p *planner) pruneAt(old, d model.Desired) time.Time {
	due := time.Time{}
	if old.Action == model.Deploy {
		due = old.RemoveAt
	}
	if old.Action != "" && (old.Digest != d.Digest || d.Behind()) && p.Previous.Config != p.Repo.PlanHash {
		due = p.Now.Add(p.Safety.Delay)
	}
	if !due.After(p.Now) {
		return time.Time{}
	}
	return due
}

// gatePruning lets a bundle delete what it has dropped only when every sibling
// that changed along with it has applied, since one of them may adopt the objects.
func (p *planner) gatePruning() {
	type change struct {
		bundle     string
		generation int64
	}
	newestUnapplied := map[string]change{} // by cluster
	for slot, d := range p.out.Desired {
		if d.Action != model.Deploy || p.Observed[slot].Current(d) {
			continue
		}
		this := change{slot.Bundle, max(d.Generation, stagingOf(d).NextGeneration)}
		other, ok := newestUnapplied[slot.Cluster]
		if !ok || this.generation > other.generation || (this.generation == other.generation && this.bundle < other.bundle) {
			newestUnapplied[slot.Cluster] = this
		}
	}
	for slot, d := range p.out.Desired {
		o := p.Observed[slot]
		if o.Dropped == 0 || o.Generation != d.Generation || (d.Action != model.Remove && !o.Applied(d)) {
			continue
		}
		// What the failed change brought may have come from a sibling, and what a waiting one wants may be among the dropped.
		if d.Behind() {
			continue
		}
		sibling, contested := newestUnapplied[slot.Cluster]
		if contested && sibling.generation >= d.Since {
			d.Prune.After = sibling.bundle
		} else if d.RemoveAt.IsZero() {
			d.Prune.Allowed = true
		}
		p.out.Desired[slot] = d
	}
}
