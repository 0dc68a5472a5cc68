// Package plan decides which bundle goes to which cluster, with which options,
// and whether yet. It does no I/O: a Draft says what its caller must read, and then makes the plan.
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
	// Repo is nil if the GitRepo has vanished; Scan then does not count.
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

	Previous model.Plan
	Desired  model.Table[model.Desired]
	Observed model.Table[model.Observed]
	// Approved holds the generation of each removal, or change in a stage, that a person has asked for.
	Approved map[model.Slot]int64
	// SyncAt is when a person last asked for everything to be tried again.
	SyncAt time.Time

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
	Extras
	out             Output
	generation      int64 // of the entries that this plan changes
	clusters        map[string]*config.Cluster
	targeting       *targeting
	unmatchedTarget string // describes a target of the GitRepo that matches no cluster
	// stored is Input.Desired as it was given, before renewOutdated.
	stored model.Table[model.Desired]
	// placements are the scan's bundles. unplaced holds the stored deployments of the slice, until a bundle places them.
	placements []placement
	unplaced   sets.Set[model.Slot]
	// restGeneration is the newest of any entry that is at rest.
	restGeneration int64
	// contexts holds the hash of each cluster's bundle.ClusterContext, once it is needed.
	contexts map[string]string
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
	// siblingWaits is nil until it is needed too.
	siblingWaits *siblingWaits
}

// Make plans a GitRepo for which nothing more is to be read.
func Make(in Input) Output { return NewDraft(in).Make(Extras{}) }

// A Draft is a plan that has chosen its slice. It can be made once.
type Draft struct{ p *planner }

// NewDraft starts a plan.
func NewDraft(in Input) Draft {
	p := &planner{
		Input: in,
		out: Output{
			Desired: map[model.Slot]model.Desired{},
			Needs:   sets.New[model.Bundles](),
			Parts:   make(map[string][]byte, len(in.Scan.Bundles)),
			Looks:   map[model.Slot]time.Time{},
		},
		stored:     in.Desired,
		clusters:   map[string]*config.Cluster{},
		contexts:   map[string]string{},
		unresolved: map[string][]unresolvedDownload{},
	}
	p.atRest = p.isAtRest
	for _, cluster := range in.Namespace.Clusters {
		p.clusters[cluster.Name] = cluster
	}
	p.keepEndpoints()
	if in.Repo == nil {
		p.Scan = bundle.Scan{}
	} else {
		p.targeting = newTargeting(p.Repo, p.Namespace, p.WidenTargets)
		p.unmatchedTarget = p.targeting.unmatched(slices.Concat(p.targeting.targets, p.targeting.restrictions))
	}
	p.chooseSlice()
	p.chooseGeneration()
	p.renewOutdated()
	return Draft{p}
}

// Make places the slice's bundles, and leaves out the entries that are at rest. The later steps deal only with the others.
func (d Draft) Make(extras Extras) Output {
	p := d.p
	p.Extras = extras
	if p.Repo != nil {
		p.checkTargets()
		p.checkSchedules()
		p.readDependencies()
		for _, b := range p.placements {
			p.place(b)
		}
		p.gateDependencies()
	}
	p.retire()
	p.noteNeeds()
	p.gateWindows()
	p.gatePruning()
	p.out.Generation = max(p.Previous.Generation, p.restGeneration)
	for _, d := range p.out.Desired {
		p.out.Generation = max(p.out.Generation, d.Generation)
	}
	p.remember()
	return p.out
}

// chooseGeneration follows the clock, so that generations do not start again when Redis is lost.
func (p *planner) chooseGeneration() {
	p.generation = max(p.Now.UnixMilli(), p.Previous.Generation+1, p.restGeneration+1)
	for slot := range p.unplaced {
		p.generation = max(p.generation, p.Desired.At(slot).Generation+1)
	}
}

// keepEndpoints gives a Cluster whose kubeconfig cannot be read the endpoint that it had before.
func (p *planner) keepEndpoints() {
	given := p.Endpoints
	p.Endpoints = maps.Clone(given)
	for cluster, endpoint := range given {
		if endpoint != "" {
			continue
		}
		for _, d := range p.Desired.On(cluster).All() {
			p.Endpoints[cluster] = max(p.Endpoints[cluster], d.Endpoint)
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

// place plans a bundle on those clusters of the slice that are to have it.
func (p *planner) place(b placement) {
	candidates := b.chosen
	p.out.Warnings = append(p.out.Warnings, b.warnings...)
	p.noteUnresolved(candidates)
	if len(candidates) < len(b.candidates) {
		p.out.Needs.Insert(p.declared[b.Name])
		p.out.Warnings = append(p.out.Warnings, b.rolloutWarnings...)
	}
	deployable := len(b.Errors) == 0 && p.Repo.Refusal == ""
	if deployable && len(candidates) > 0 && p.isStaged(b) {
		r := p.newRollout(b.Bundle, candidates)
		b.staged, b.rolloutWarnings = true, r.warnings
		p.out.Warnings = append(p.out.Warnings, r.warnings...)
		r.run()
		return
	}
	for _, c := range candidates {
		d := c.desired()
		if old := p.Desired.At(c.slot); old.Staging != nil && !deployable {
			d.Staging = suspended(old)
			d.Hold = cmp.Or(d.Hold, &model.Condition{State: model.Failed, Message: p.Repo.Refusal})
		}
		p.set(c.slot, d)
	}
}

// isStaged reports whether a bundle goes through a rollout.
func (p *planner) isStaged(b placement) bool {
	if !strategyOf(p.Repo, b.Bundle).Empty() {
		return true
	}
	until := p.rolloutLastsUntil(b.chosen)
	if !until.IsZero() {
		p.wake(until)
	}
	return !until.IsZero()
}

// rolloutLastsUntil returns zero unless a bundle's strategy has only just left the
// configuration. That may be half-written, so its rollout lasts a moment longer.
func (p *planner) rolloutLastsUntil(candidates []candidate) time.Time {
	if len(p.Previous.Rollouts) == 0 {
		return time.Time{}
	}
	for _, c := range candidates {
		old := p.Desired.At(c.slot)
		if old.Next() != c.digest {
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
	p.unplaced.Delete(slot)
	if p.atRest(d, p.Desired.At(slot), p.Observed.At(slot)) && !d.PlannedBefore(p.RewoundAt) {
		p.restGeneration = max(p.restGeneration, d.Generation)
		p.out.Needs.Insert(d.Needs)
	} else {
		p.out.Desired[slot] = d
	}
}

// planned returns the entry that a deployment has once every bundle is placed. It is zero if none wants it.
func (p *planner) planned(slot model.Slot) model.Desired {
	if d, inPlay := p.out.Desired[slot]; inPlay || p.unplaced.Has(slot) {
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
