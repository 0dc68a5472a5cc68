package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// keepReason says why an object must outlive its place in git, or returns "".
func keepReason(policy Policy, live *unstructured.Unstructured) string {
	ref, annotations := RefOf(live), live.GetAnnotations()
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

// Prune deals with the dropped objects, and takes them off the record. Those
// that a sibling is about to adopt stay on it.
func (s *Session) Prune(ctx context.Context, p Pruning) error {
	pruner := pruner{Session: s, Pruning: p, done: map[model.Ref]bool{}}
	// Even a sibling that has applied may want one: a late write can have taken it from that sibling since.
	if len(s.Record.Dropped) > 0 {
		var err error
		if pruner.neighbours, pruner.unreadable, err = listRecords(ctx, s.Client, s.Owner.Installation, s.Owner.ClusterName()); err != nil {
			return err
		}
		s.forgetGone(ctx)
	}
	var failure error
	for _, wave := range slices.Backward(inWaves(s.Record.Dropped, func(e Entry) model.Ref { return e.Ref })) {
		if failure = each(wave, func(e Entry) error { return pruner.prune(ctx, e.Ref) }); failure != nil {
			break
		}
	}
	s.Record.Dropped = slices.DeleteFunc(s.Record.Dropped, func(e Entry) bool { return pruner.done[e.Ref] })
	s.Record.keep(pruner.left...)
	slices.Sort(s.Kept)
	if err := s.Save(ctx); failure == nil {
		return err
	}
	return failure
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
		err = p.delete(ctx, live)
	case fate == kept || fate == leftToSharer:
		err = p.release(ctx, live)
	}
	if err != nil {
		return false, err
	}
	p.note(RefOf(live), fate, reason)
	return fate != postponed, nil
}

// fate is what becomes of a dropped object that exists.
type fate int

const (
	forgotten    fate = iota // it is another's by now, or wanted after all
	postponed                // it stays on the record, for a sibling or until pruning is allowed
	leftToSharer             // it loses the mark, as a sibling has it too
	keptAsItIs               // it has no mark to lose
	kept                     // it loses the mark
	deleted
)

// decide gives the fate of a dropped object, and the reason to report if it is
// kept. It only reads, and serves a forecast as it does a deploy.
func (p *pruner) decide(ctx context.Context, live *unstructured.Unstructured) (fate, string, error) {
	// The record's entry may have a namespace that the object has not.
	ref, mark := RefOf(live), live.GetAnnotations()[OwnerAnnotation]
	ours, wanted := marked(p.Owner, live), p.heirOf(ref) != ""
	// A sibling shares a Namespace, and may only borrow a CRD, so it would never come to adopt one.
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

// heirOf names a sibling that wants the object, or returns "".
func (p *pruner) heirOf(ref model.Ref) string {
	for _, r := range p.neighbours {
		if owner, _ := model.ParseOwner(r.Owner); owner.Repo == p.Owner.Repo && r.Wants(ref) {
			return owner.Bundle
		}
	}
	return ""
}

// Heir names another bundle of the cluster that wants one of the objects, or returns "".
func (s *Session) Heir(ctx context.Context, refs []model.Ref) (string, error) {
	records, unreadable, err := listRecords(ctx, s.Client, s.Owner.Installation, s.Owner.ClusterName())
	refs = slices.DeleteFunc(slices.Clone(refs), isNamespace)
	for _, r := range records {
		if owner, _ := model.ParseOwner(r.Owner); owner != s.Owner && slices.ContainsFunc(refs, r.Wants) {
			return owner.Describe(), nil
		}
	}
	if len(unreadable) == 0 {
		return "", err
	}
	// Of a bundle whose record cannot be read, only its marks tell.
	for _, ref := range refs {
		live, err := Get(ctx, s.Client, ref)
		if err != nil {
			return "", err
		}
		if live == nil {
			continue
		}
		if owner, ok := model.ParseOwner(live.GetAnnotations()[OwnerAnnotation]); ok && owner != s.Owner {
			return owner.Describe(), nil
		}
	}
	return "", nil
}

// release takes the owner's mark off an object, so that any bundle may adopt it.
func (s *Session) release(ctx context.Context, live *unstructured.Unstructured) error {
	ref := RefOf(live)
	ownerKey, hashKey := markKeys(s.Owner, ref)
	annotations := map[string]any{ownerKey: nil, hashKey: nil}
	if !isNamespace(ref) {
		annotations[ownerKey] = released
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"resourceVersion": live.GetResourceVersion(), "annotations": annotations,
	}})
	if err != nil {
		return err
	}
	kind, err := s.Client.Kind(ctx, ref)
	if err != nil {
		return err
	}
	_, err = s.Client.Objects(kind, ref.Namespace).Patch(ctx, ref.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("let go of %s: %w", ref, err)
	}
	return nil
}
