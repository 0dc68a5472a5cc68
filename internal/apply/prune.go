package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// keepReason says why an object must outlive its place in git, or returns "".
func keepReason(policy Policy, live *unstructured.Unstructured) string {
	ref, annotations := manifest.RefOf(live), live.GetAnnotations()
	optIn := fmt.Sprintf("the annotation %s: \"true\"", manifest.PruneAnnotation)
	switch {
	case annotations[manifest.PruneAnnotation] == "false":
		return "it has the annotation " + manifest.PruneAnnotation + `: "false"`
	case isCRD(ref) && !policy.DeleteCRDs && annotations[manifest.PruneAnnotation] != "true":
		return "a CRD is deleted only with deleteCRDResources or " + optIn
	case annotations[manifest.ResourcePolicyAnnotation] == "keep" && (!isCRD(ref) || annotations[manifest.PruneAnnotation] != "true"): // rendering adds it to CRDs
		return "it has the annotation " + manifest.ResourcePolicyAnnotation + ": keep"
	case annotations[manifest.PruneAnnotation] == "true":
		return ""
	case isNamespace(ref) && !policy.DeleteNamespaces:
		return "a Namespace is deleted only with deleteNamespace or " + optIn
	case ref.Is("", "PersistentVolumeClaim"):
		return "a PersistentVolumeClaim is deleted only with " + optIn
	}
	return ""
}

// Withdraw records that the bundle wants nothing any more, which lets siblings
// adopt its objects. It deletes nothing.
func (s *Session) Withdraw(ctx context.Context, held bool) error {
	if !s.Record.Exists() {
		return nil
	}
	s.Record.want(nil, nil)
	s.Record.Applied, s.Record.Removing, s.Record.Held = Applied{}, true, held
	return s.Save(ctx)
}

// Remember adds objects that may have been written behind the record's back to those to be pruned.
func (s *Session) Remember(refs []model.Ref) {
	for _, ref := range refs {
		if !s.Record.Wants(ref) && !s.Record.dropped(ref) {
			s.Record.Dropped = append(s.Record.Dropped, Entry{Ref: ref})
		}
	}
}

// Pruning says what Prune may do.
type Pruning struct {
	// KeepAll lets go of the objects without deleting any.
	KeepAll bool
	// OnlyForget deletes nothing, and only forgets objects that are gone, or that a sibling has taken on.
	OnlyForget bool
}

// Obstacle is what keeps a pruning from ending. The zero value is none.
type Obstacle struct {
	Message string
	// Heir is set if it is a bundle that has yet to adopt an object.
	Heir model.Owner
}

// Prune deals with the dropped objects, in the reverse of the order in which they
// were applied, and takes them off the record. It never waits: an object that is
// still being deleted stays on the record with all later waves, for another run.
// So does one that another bundle is about to adopt, which holds up nothing else.
func (s *Session) Prune(ctx context.Context, p Pruning) (Obstacle, error) {
	pruner := pruner{Session: s, Pruning: p, done: map[model.Ref]bool{}}
	// Even a sibling that has applied may want one: a late write can have taken it from that sibling since.
	if len(s.Record.Dropped) > 0 {
		var err error
		if pruner.neighbours, pruner.unreadable, err = listRecords(ctx, s.Client, s.Owner.Installation, s.Owner.ClusterName()); err != nil {
			return Obstacle{}, err
		}
		s.forgetGone(ctx)
	}
	var failure error
	for _, wave := range slices.Backward(inWaves(s.Record.Dropped, func(e Entry) model.Ref { return e.Ref })) {
		failure = each(wave, func(e Entry) error { return pruner.prune(ctx, e.Ref) })
		if failure != nil || len(pruner.terminating) > 0 {
			break
		}
	}
	s.Record.Dropped = slices.DeleteFunc(s.Record.Dropped, func(e Entry) bool { return pruner.done[e.Ref] })
	s.Record.keep(pruner.left...)
	slices.Sort(s.Kept)
	return pruner.obstacle(), cmp.Or(failure, s.Save(ctx))
}

func (p *pruner) obstacle() Obstacle {
	if len(p.terminating) > 0 {
		slices.Sort(p.terminating)
		return Obstacle{Message: abridge(p.terminating, 3, "; ")}
	}
	for _, e := range p.Record.Dropped {
		if heir, wanted := p.heirAmong(p.neighbours, wanting(e.Ref)); wanted {
			return Obstacle{Message: fmt.Sprintf("%s waits to be adopted by %s", e.Ref, heir.DescribeTo(p.Owner)), Heir: heir}
		}
	}
	return Obstacle{}
}

type pruner struct {
	*Session
	Pruning
	neighbours []*Record // the readable records on the cluster
	unreadable []string  // the names of the others
	// leaving holds the keys of the marks that other bundles are about to take off Namespaces, in a forecast.
	leaving map[model.Ref][]string

	done   map[model.Ref]bool
	spared []model.Ref // kept, or left for a sibling
	left   []model.Ref // kept
	// terminating says, of each object that was deleted and is still there, what it waits for.
	terminating []string
}

func (p *pruner) prune(ctx context.Context, ref model.Ref) error {
	for attempt := 1; ; attempt++ {
		done, err := p.pruneOnce(ctx, ref)
		if apierrors.IsConflict(err) && attempt < attempts {
			continue
		}
		p.mu.Lock()
		p.done[ref] = done && err == nil
		p.mu.Unlock()
		return err
	}
}

func (p *pruner) pruneOnce(ctx context.Context, ref model.Ref) (done bool, err error) {
	live, err := Get(ctx, p.Client, ref)
	if err != nil || live == nil {
		return true, err
	}
	fate, reason, err := p.decide(ctx, live)
	switch {
	case err != nil:
	case fate == deleted:
		return p.deleteAndFollow(ctx, live)
	case fate == kept || fate == leftToSharer:
		err = p.release(ctx, live)
	}
	if err != nil {
		return false, err
	}
	p.note(manifest.RefOf(live), fate, reason)
	return fate != postponed, nil
}

// deleteAndFollow deletes an object, unless that is under way, and reports whether it is gone.
func (p *pruner) deleteAndFollow(ctx context.Context, live *unstructured.Unstructured) (gone bool, err error) {
	if live.GetDeletionTimestamp() == nil {
		if err := p.delete(ctx, live); err != nil || !mayLinger(live) {
			return err == nil, err
		}
		uid := live.GetUID()
		if live, err = Get(ctx, p.Client, manifest.RefOf(live)); live == nil || live.GetUID() != uid {
			return err == nil, err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.terminating = append(p.terminating, describeDeletion(live))
	return false, nil
}

// fate is what becomes of a dropped object that exists.
type fate int

const (
	forgotten    fate = iota // it is another's by now, or wanted after all
	postponed                // it stays on the record, for another bundle or until pruning is allowed
	leftToSharer             // it loses the mark, as another bundle has it too
	keptAsItIs               // it has no mark to lose
	kept                     // it loses the mark
	deleted
)

// decide gives the fate of a dropped object, and the reason to report if it is
// kept. It only reads, and serves a forecast as it does a deploy.
func (p *pruner) decide(ctx context.Context, live *unstructured.Unstructured) (fate, string, error) {
	// The record's entry may have a namespace that the object has not.
	ref, mark := manifest.RefOf(live), live.GetAnnotations()[OwnerAnnotation]
	ours := marked(p.Owner, live)
	_, wanted := p.heirAmong(p.neighbours, wanting(ref))
	// Another bundle shares a Namespace, and may only borrow a CRD, so it would never come to adopt one.
	shareable := isNamespace(ref) || isCRD(ref)
	switch {
	case p.Record.Wants(ref):
		return forgotten, "", nil
	case !shareable && mark == "":
		return keptAsItIs, "it does not carry this bundle's mark", nil
	case !shareable && mark == released: // by a run that ended before it saved the record
		return keptAsItIs, "", nil
	case !ours:
		return forgotten, "", nil
	case p.OnlyForget && shareable && wanted:
		return leftToSharer, "", nil
	case p.OnlyForget || (wanted && !shareable):
		return postponed, "", nil
	case p.KeepAll:
		return kept, "keepResources is set", nil
	case live.GetDeletionTimestamp() != nil:
		return deleted, "", nil
	}
	if reason := keepReason(p.Record.Policy, live); reason != "" {
		return kept, reason, nil
	}
	if reason, err := p.inUse(ctx, live); reason != "" || err != nil {
		return kept, reason, err
	}
	return deleted, "", nil
}

// note lets an object that stays hold its Namespace and CRD, which are pruned after it.
func (p *pruner) note(ref model.Ref, fate fate, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch fate {
	case kept, keptAsItIs:
		p.spared, p.left = append(p.spared, ref), append(p.left, ref)
	case postponed:
		p.spared = append(p.spared, ref)
	}
	if reason != "" {
		p.reportKept(ref, reason)
	}
}

// release takes the owner's mark off an object, so that any bundle may adopt it.
func (s *Session) release(ctx context.Context, live *unstructured.Unstructured) error {
	ref := manifest.RefOf(live)
	ownerKey, hashKey := markKeys(s.Owner, ref)
	annotations := map[string]any{ownerKey: nil, hashKey: nil}
	if !isNamespace(ref) {
		annotations[ownerKey] = released
	}
	if err := s.patchMetadata(ctx, live, map[string]any{"annotations": annotations}); err != nil {
		return fmt.Errorf("let go of %s: %w", ref, err)
	}
	return nil
}
