// Package plan decides which bundle goes to which cluster, with which options,
// and whether yet. It does no I/O: ReadsFor says what its caller must read, and Make plans.
//
// An entry is the model.Desired of one deployment. An entry is released when it
// has no hold, so that its deploy job may carry it out.
package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

// Input is one GitRepo's configuration, bundles and state.
type Input struct {
	Now time.Time
	// Repo is nil if the GitRepo has vanished; Scan is then empty.
	Repo *config.Repo
	// Name and Deleting say which Schedules apply if Repo is nil. Deleting is set while a finalizer keeps the GitRepo.
	Name      model.Name
	Deleting  *config.Repo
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
	// Peers are the other GitRepos of the namespace, and UnknownPeer names one whose bundles are not
	// known yet. Unless PeersRead is set, a change that may depend on one of them is held.
	Peers       []*Peer
	UnknownPeer string
	PeersRead   bool
	// Dependants are the other GitRepos that depend on a bundle which has objects to prune.
	Dependants []*Peer

	Previous model.Plan
	Desired  model.Table[model.Desired]
	Observed model.Table[model.Observed]
	// Approved holds the generation of each removal, or change in a stage, that a person has asked for.
	Approved map[model.Slot]int64
	// SyncAt is when a person last asked for everything to be tried again.
	SyncAt time.Time
	// Lost holds those of Reads.Parts that can no longer be deployed, because Redis lacks them or their files.
	Lost map[string]bool

	Safety Safety
	// Memory is that of any earlier Output, or zero.
	Memory Memory
	// WidenTargets lets overrideTargets reach clusters that the GitRepo does not.
	WidenTargets bool
}

// Safety holds the limits on removal.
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
	// Desired holds the entries that are in play. Those at rest stay as they are, and are left out.
	Desired map[model.Slot]model.Desired
	// Forgotten are the deployments that have left no trace, and get no entry.
	Forgotten []model.Slot
	// Needs holds the model.Desired.Needs of all entries, in play or at rest.
	Needs sets.Set[model.Bundles]
	// Generation is no lower than that of any entry.
	Generation int64
	// Parts holds the JSON of this commit's definitions and contexts, by hash. A rollout's entries also name earlier ones.
	Parts map[string][]byte
	// Rollouts are those under way, by bundle.
	Rollouts []model.Rollout
	// Looks says when each deployment that a rollout waits for is to be read again.
	Looks map[model.Slot]time.Time
	// Wake is when a progress deadline or a delay next ends, or a window opens, so that the plan must be made again.
	Wake time.Time
	// Errors are faults of the GitRepo as a whole.
	Errors, Warnings []string
	// NeedsChart means that a chart is needed that has not been asked for.
	NeedsChart bool
	// UsesPeers means that a change depends on other GitRepos, and Lagging names one that is behind.
	UsesPeers bool
	Lagging   model.Name
	// AwaitsPeers means that pruning waits for a bundle of another GitRepo.
	AwaitsPeers bool
	// AwaitsDownload and Unconfirmed are as in model.Plan.
	AwaitsDownload bool
	Unconfirmed    int64
	Memory         Memory
}

type planner struct {
	Input
	out             Output
	generation      int64 // of the entries that this plan changes
	clusters        map[string]*config.Cluster
	targeting       *targeting
	unmatchedTarget string // describes a target of the GitRepo that matches no cluster
	// wanted holds the deployments that the scan asks for, in play or at rest.
	wanted map[model.Slot]bool
	// excluded holds the deployments that doNotDeploy rules out.
	excluded map[model.Slot]bool
	// renewed holds the deployments that are planned afresh, since their clusters are ahead of the old entries.
	renewed map[model.Slot]bool
	// unresolved holds, by cluster, the downloads that may yet bring other objects than the ones planned.
	unresolved map[string][]unresolvedDownload
	graph      *graph // nil unless a bundle has dependsOn
	// declared and partial are the results of declaredNeeds.
	declared map[string]model.Bundles
	partial  map[string]bool
	// atRest is isAtRest, but for the test that compares a plan with one that leaves nothing out.
	atRest func(d, old model.Desired, o model.Observed) bool
	// These are nil until they are needed. The maps are by cluster.
	windows    *Windows
	windowOf   map[string]Window
	recordedOn map[string]bool
}

// Make plans one GitRepo. It first places every bundle, and leaves out the entries that are at rest.
// The later steps deal only with the others, so their cost follows what has changed or is under way.
func Make(in Input) Output {
	return newPlanner(in).make(in)
}

func (p *planner) make(in Input) Output {
	if in.Repo != nil {
		p.checkTargets()
		p.checkSchedules()
		p.readDependencies()
		for i := range in.Scan.Bundles {
			p.place(&in.Scan.Bundles[i])
		}
		p.gateDependencies()
	}
	p.retire(in.Desired)
	p.noteNeeds()
	p.gateWindows()
	p.gatePruning()
	for _, d := range p.out.Desired {
		p.out.Generation = max(p.out.Generation, d.Generation)
	}
	return p.out
}

func newPlanner(in Input) *planner {
	p := &planner{
		Input: in,
		out: Output{
			Desired:    map[model.Slot]model.Desired{},
			Needs:      sets.New[model.Bundles](),
			Generation: in.Previous.Generation,
			Parts:      make(map[string][]byte, len(in.Scan.Bundles)),
			Looks:      map[model.Slot]time.Time{},
		},
		// Generations follow the clock, so that they do not start again when Redis is lost.
		generation: max(in.Now.UnixMilli(), in.Previous.Generation+1),
		clusters:   map[string]*config.Cluster{},
		atRest:     isAtRest,
		wanted:     make(map[model.Slot]bool, in.Desired.Len()),
		excluded:   map[model.Slot]bool{},
		unresolved: map[string][]unresolvedDownload{},
	}
	for _, d := range in.Desired.All() {
		p.generation = max(p.generation, d.Generation+1)
	}
	for _, cluster := range in.Namespace.Clusters {
		p.clusters[cluster.Name] = cluster
	}
	p.keepEndpoints()
	p.renewOutdated()
	if in.Repo != nil {
		p.targeting = newTargeting(p.Repo, p.Namespace, p.WidenTargets)
		p.unmatchedTarget = p.targeting.unmatched(slices.Concat(p.targeting.targets, p.targeting.restrictions))
		p.startMemory()
	}
	return p
}

// keepEndpoints gives a Cluster whose kubeconfig cannot be read the endpoint that it had before.
func (p *planner) keepEndpoints() {
	if !slices.Contains(slices.Collect(maps.Values(p.Endpoints)), "") {
		return
	}
	p.Endpoints = maps.Clone(p.Endpoints)
	for slot, d := range p.Desired.All() {
		if endpoint, configured := p.Endpoints[slot.Cluster]; configured && endpoint == "" {
			p.Endpoints[slot.Cluster] = d.Endpoint
		}
	}
}

// checkTargets reports a target that matches no cluster. That is an error if nothing is deployed anywhere.
func (p *planner) checkTargets() {
	anywhere := func(b bundle.Bundle) bool { return len(p.targeting.clustersOf(&b)) > 0 }
	switch {
	case p.unmatchedTarget == "":
	case len(p.targeting.chosen) > 0 || slices.ContainsFunc(p.Scan.Bundles, anywhere):
		p.warn("target %s matches no cluster", p.unmatchedTarget)
	case len(p.Repo.Spec.Targets) == 0:
		p.fail(model.NoClusterMatches+": the %s has no targets, and the default %s chooses no Cluster in namespace %s",
			p.Repo.Key().RepoKind(), p.unmatchedTarget, p.Repo.Namespace)
	default:
		p.fail(model.NoClusterMatches+": target %s chooses no Cluster in namespace %s", p.unmatchedTarget, p.Repo.Namespace)
	}
}

func (p *planner) fail(format string, args ...any) {
	p.out.Errors = append(p.out.Errors, fmt.Sprintf(format, args...))
}

func (p *planner) warn(format string, args ...any) {
	p.out.Warnings = append(p.out.Warnings, fmt.Sprintf(format, args...))
}

func (p *planner) wake(at time.Time) {
	if p.out.Wake.IsZero() || at.Before(p.out.Wake) {
		p.out.Wake = at
	}
}

// place plans a bundle on each cluster that is to have it.
func (p *planner) place(b *bundle.Bundle) {
	candidates := p.addBundle(b)
	p.noteUnresolved(candidates)
	deployable := len(b.Errors) == 0 && p.Repo.Refusal == ""
	if deployable && len(candidates) > 0 {
		if !strategyOf(p.Repo, b).Empty() {
			p.newRollout(b, candidates).run()
			return
		}
		if until := p.rolloutLastsUntil(candidates); !until.IsZero() {
			p.wake(until)
			p.newRollout(b, candidates).run()
			return
		}
	}
	for _, c := range candidates {
		d := c.desired
		if old := p.Desired.At(c.slot); old.Staging != nil && !deployable {
			d.Staging = suspended(old)
			d.Hold = cmp.Or(d.Hold, &model.Condition{State: model.Failed, Message: p.Repo.Refusal})
		}
		p.set(c.slot, d)
	}
}

// rolloutLastsUntil returns zero unless a bundle's strategy has only just left the
// configuration. That may be half-written, so its rollout lasts a moment longer.
func (p *planner) rolloutLastsUntil(candidates []candidate) time.Time {
	if len(p.Previous.Rollouts) == 0 {
		return time.Time{}
	}
	for _, c := range candidates {
		old := p.Desired.At(c.slot)
		if old.Next() != c.desired.Digest {
			continue
		}
		if until := p.notBefore(*old.Staging); !until.IsZero() {
			return until
		}
	}
	return time.Time{}
}

// sameChange reports whether two entries ask for the same thing, and so may share a generation.
func sameChange(a, b model.Desired) bool {
	return a.Action == b.Action && a.Digest == b.Digest && a.Endpoint == b.Endpoint
}

// set adds the entry of a deployment that is wanted, unless it is at rest.
func (p *planner) set(slot model.Slot, d model.Desired) {
	d = p.entry(slot, d)
	d.Needs = p.declared[slot.Bundle]
	p.wanted[slot] = true
	if !p.atRest(d, p.Desired.At(slot), p.Observed.At(slot)) {
		p.out.Desired[slot] = d
		return
	}
	p.out.Generation = max(p.out.Generation, d.Generation)
	p.out.Needs.Insert(d.Needs)
}

// isAtRest reports whether an entry is as it was, has been carried out, and waits for nothing. No later
// step of a plan would change it, it names no part of an earlier commit, and it keeps no sibling from pruning.
func isAtRest(d, old model.Desired, o model.Observed) bool {
	done := o.Available(d) && o.Complete(d) && !o.WindowClosed
	waits := d.Hold != nil || !d.RemoveAt.IsZero() || d.Behind()
	remembers := d.Staging != nil && (d.Staging.Good != versionOf(d) || d.Staging.Given != model.Version{})
	return done && !waits && !remembers && d.Equal(old)
}

// planned returns the entry that a deployment has in this plan so far.
func (p *planner) planned(slot model.Slot) model.Desired {
	if d, inPlay := p.out.Desired[slot]; inPlay || !p.wanted[slot] {
		return d
	}
	return p.Desired.At(slot)
}

// entry completes d from the old entry. It gets a new generation if it asks for something new.
func (p *planner) entry(slot model.Slot, d model.Desired) model.Desired {
	old, had := p.Desired.At(slot), p.Desired.Has(slot)
	d.Generation, d.Since = p.generation, p.generation
	d.Commit = cmp.Or(d.Commit, p.Commit)
	if p.Repo != nil {
		d.Signers = p.Repo.SignersHash
	}
	d.Replaces = max(old.Replaces, min(old.Generation, p.Confirmed))
	switch {
	case !had || p.renewed[slot]:
		d.Since = 0 // its record may be older than every entry here, so any sibling may be about to adopt from it
		d.Replaces = p.Confirmed
	case sameChange(old, d):
		d.Generation, d.Commit, d.Since, d.Replaces = old.Generation, old.Commit, old.Since, old.Replaces
	case !p.Observed.At(slot).Complete(old):
		d.Since = old.Since
	case old.Behind():
		d.Since = old.Staging.NextSince // the siblings that changed with it did so before its turn came
	}
	if d.Action == model.Deploy {
		d.RemoveAt = p.pruneAt(old, d)
	}
	return d
}

func (p *planner) configChanged() bool { return p.Previous.Config != p.Repo.PlanHash }

// pruneAt delays the pruning that follows a change of configuration, as a file
// that is cut short may lack a targetNamespace, a branch or a label.
func (p *planner) pruneAt(old, d model.Desired) time.Time {
	due := time.Time{}
	if old.Action == model.Deploy {
		due = old.RemoveAt
	}
	changed := old.Action != "" && (old.Digest != d.Digest || d.Behind())
	if changed && p.configChanged() {
		due = p.Now.Add(p.Safety.Delay)
	}
	if !due.After(p.Now) {
		return time.Time{}
	}
	return due
}

// notBefore is when a change that was already waiting for its turn may go on, or zero for now. A change of
// configuration delays it, as a file that is cut short may lack the canary, its label or the whole strategy.
func (p *planner) notBefore(before model.Staging) time.Time {
	at := before.NotBefore
	if at.IsZero() && p.configChanged() {
		at = p.Now.Add(p.Safety.Delay)
	}
	if !at.After(p.Now) {
		return time.Time{}
	}
	return at
}
