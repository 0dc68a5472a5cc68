// Package plan decides which bundle goes to which cluster, with which options,
// and whether yet. It does no I/O.
package plan

import (
	"cmp"
	"fmt"
	"maps"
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
	// Confirmed is the model.Source.Confirmed of Scan.
	Confirmed int64
	// RewoundAt is when Redis was last found to have gone back to an earlier state, if it has lately.
	RewoundAt time.Time
	// Charts holds the outcome of each download, by ChartKey.
	Charts map[string]model.Chart
	// Peers are needed only if the output says UsesPeers. UnknownPeer names one
	// whose bundles are not known, or is any text while Peers have not been read.
	Peers       []*Peer
	UnknownPeer string
	// Dependants are the other GitRepos that depend on a bundle which has objects to prune.
	Dependants []*Peer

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
	// Memory is that of any earlier Output, or zero.
	Memory Memory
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
	// Generation is no lower than that of any entry.
	Generation int64
	// Specs holds the JSON of each Spec of this commit, by hash. A rollout's entries also name earlier ones.
	Specs map[string][]byte
	// Rollouts are those under way, by bundle.
	Rollouts []model.Rollout
	// Looks says when deployments that a gate relies on are to be read again, and Wake when a progress deadline next passes.
	Looks map[model.Slot]time.Time
	Wake  time.Time
	// Errors are faults of the GitRepo as a whole.
	Errors, Warnings []string
	// NeedsChart means that a chart is needed that has not been asked for.
	NeedsChart bool
	// UsesPeers means that a change depends on other GitRepos, and Lagging names one that is behind.
	UsesPeers bool
	Lagging   model.Name
	// AwaitsPeers means that pruning waits for a bundle of another GitRepo.
	AwaitsPeers bool
	// Unconfirmed is as in model.Plan.
	Unconfirmed int64
	Memory      Memory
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
	// renewed holds the deployments that are planned afresh, since their clusters are ahead of the old entries.
	renewed map[model.Slot]bool
	graph   *graph // nil unless a bundle has dependsOn
}

// Make plans one GitRepo.
func Make(in Input) Output {
	p := &planner{
		Input: in,
		out: Output{
			Desired: make(map[model.Slot]model.Desired, len(in.Desired)), Specs: make(map[string][]byte, len(in.Scan.Bundles)),
			Looks: map[model.Slot]time.Time{},
		},
		generation: max(in.Now.UnixMilli(), in.Previous.Generation+1), // so that it does not start again when state is lost
		clusters:   map[string]*config.Cluster{}, excluded: map[model.Slot]bool{},
	}
	for _, d := range in.Desired {
		p.generation = max(p.generation, d.Generation+1)
	}
	for _, cluster := range in.Namespace.Clusters {
		p.clusters[cluster.Name] = cluster
	}
	p.keepEndpoints()
	p.followClusters()
	if in.Repo != nil {
		p.chooseClusters()
		p.startMemory()
		for i := range in.Scan.Bundles {
			p.place(&in.Scan.Bundles[i])
		}
		p.gateDependencies()
	}
	p.retire()
	p.noteNeeds()
	p.gatePruning()
	p.out.Generation = in.Previous.Generation
	for _, d := range p.out.Desired {
		p.out.Generation = max(p.out.Generation, d.Generation)
	}
	return p.out
}

// keepEndpoints takes a Cluster whose kubeconfig cannot be read to lead where it did.
func (p *planner) keepEndpoints() {
	if !slices.Contains(slices.Collect(maps.Values(p.Endpoints)), "") {
		return
	}
	p.Endpoints = maps.Clone(p.Endpoints)
	for slot, d := range p.Desired {
		if endpoint, configured := p.Endpoints[slot.Cluster]; configured && endpoint == "" {
			p.Endpoints[slot.Cluster] = d.Endpoint
		}
	}
}

func (p *planner) chooseClusters() {
	p.targeting = newTargeting(p.Repo, p.Namespace, p.WidenTargets)
	p.idleTarget = p.targeting.idle(p.targeting.targets)
	anywhere := func(b bundle.Bundle) bool { return len(p.targeting.clustersOf(&b)) > 0 }
	switch {
	case p.idleTarget == "":
	case len(p.targeting.chosen) > 0 || slices.ContainsFunc(p.Scan.Bundles, anywhere):
		p.warn("target %s matches no cluster", p.idleTarget)
	case len(p.Repo.Spec.Targets) == 0:
		p.fail(model.NoClusterMatches+": the GitRepo has no targets, and the default %s chooses no Cluster in namespace %s", p.idleTarget, p.Repo.Namespace)
	default:
		p.fail(model.NoClusterMatches+": target %s chooses no Cluster in namespace %s", p.idleTarget, p.Repo.Namespace)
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
	strategy := &b.Config.RolloutStrategy
	if strategy.Empty() {
		strategy = p.Repo.Spec.RolloutStrategy
	}
	entries := p.awaitCharts(b, p.wishesOf(b).entries)
	// A strategy that has just vanished from the configuration holds its rollout for a moment longer.
	lingers := func(w wish) bool {
		old := p.Desired[model.Slot{Cluster: w.cluster, Bundle: b.Name}]
		return old.Behind() && old.Staging.Next == w.desired.Digest && !p.settled(*old.Staging).IsZero()
	}
	if len(entries) > 0 && len(b.Errors) == 0 && p.Repo.Refusal == "" && (!strategy.Empty() || (len(p.Previous.Rollouts) > 0 && slices.ContainsFunc(entries, lingers))) {
		members := make([]*member, len(entries))
		for i, w := range entries {
			slot := model.Slot{Cluster: w.cluster, Bundle: b.Name}
			members[i] = &member{slot: slot, want: w.desired, old: p.Desired[slot], seen: p.Observed[slot]}
		}
		p.newRollout(b, cmp.Or(strategy, &v1alpha1.RolloutStrategy{}), members).run()
		return
	}
	for _, w := range entries {
		slot, d := model.Slot{Cluster: w.cluster, Bundle: b.Name}, w.desired
		if old := p.Desired[slot]; old.Staging != nil && (len(b.Errors) > 0 || p.Repo.Refusal != "") {
			d.Staging = suspended(old)
			d.Hold = cmp.Or(d.Hold, &model.Condition{State: model.Failed, Message: p.Repo.Refusal})
		}
		p.set(slot, d)
	}
}

// awaitCharts holds a change back while its chart's version is being resolved, or it would be deployed with the earlier chart.
func (p *planner) awaitCharts(b *bundle.Bundle, entries []wish) []wish {
	resolving := func(w wish) bool { return w.chart != "" && p.Charts[w.chart].Resolving }
	if !slices.ContainsFunc(entries, resolving) {
		return entries
	}
	entries = slices.Clone(entries)
	for i, w := range entries {
		old := p.Desired[model.Slot{Cluster: w.cluster, Bundle: b.Name}]
		underWay := givenTo(old).Digest == w.desired.Digest || stagingOf(old).Next == w.desired.Digest
		if resolving(w) && !underWay {
			entries[i].desired.Hold = cmp.Or(w.desired.Hold, &model.Condition{State: model.Pending, Message: "resolving the version of its chart"})
		}
	}
	return entries
}

// set adds an entry, giving it a new generation if it asks for something new.
func (p *planner) set(slot model.Slot, d model.Desired) {
	old, had := p.Desired[slot]
	d.Generation, d.Commit, d.Since = p.generation, cmp.Or(d.Commit, p.Commit), p.generation
	d.Replaces = max(old.Replaces, min(old.Generation, p.Confirmed))
	switch {
	case !had || p.renewed[slot]:
		d.Since = 0 // its record may be older than every entry here, so any sibling may be about to adopt from it
		d.Replaces = p.Confirmed
	case old.Action == d.Action && old.Digest == d.Digest && old.Endpoint == d.Endpoint:
		d.Generation, d.Commit, d.Since, d.Replaces = old.Generation, old.Commit, old.Since, old.Replaces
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

// settled is when a change that already waited may go on, or zero for now. A
// file that is cut short may lack the canary, its label or the whole strategy.
func (p *planner) settled(before model.Staging) time.Time {
	at := before.NotBefore
	if at.IsZero() && p.Previous.Config != p.Repo.PlanHash {
		at = p.Now.Add(p.Safety.Delay)
	}
	if !at.After(p.Now) {
		return time.Time{}
	}
	p.wake(at)
	return at
}
