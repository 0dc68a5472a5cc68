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
		if pruner.neighbours, err = Records(ctx, s.Client, s.Owner.Installation, s.Owner.ClusterName()); err != nil {
			return err
		}
	}
	var failure error
	for _, wave := range slices.Backward(inWaves(s.Record.Dropped, func(e Entry) model.Ref { return e.Ref })) {
		if failure = each(wave, func(e Entry) error { return pruner.prune(ctx, e.Ref) }); failure != nil {
			break
		}
	}
	s.Record.Dropped = slices.DeleteFunc(s.Record.Dropped, func(e Entry) bool { return pruner.done[e.Ref] })
	slices.Sort(s.Kept)
	if err := s.Save(ctx); failure == nil {
		return err
	}
	return failure
}

type pruner struct {
	*Session
	Pruning
	neighbours []*Record // all records on the cluster
	done       map[model.Ref]bool
	spared     []model.Ref // kept, or left for a sibling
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
	if !marked(p.Owner, live) {
		if !isNamespace(ref) && !isCRD(ref) && live.GetAnnotations()[OwnerAnnotation] == "" {
			p.spare(ref, "it does not carry this bundle's mark")
		}
		return true, nil
	}
	// A sibling shares a Namespace, and may only borrow a CRD, so it would never come to adopt one.
	shareable, wanted := isNamespace(ref) || isCRD(ref), p.siblingWants(ref)
	if p.OnlyForget && shareable && wanted {
		return true, p.release(ctx, live)
	}
	if p.OnlyForget || (wanted && !shareable) {
		p.spare(ref, "")
		return false, nil
	}
	reason := keepReason(p.Record.Policy, live)
	if p.KeepAll {
		reason = "keepResources is set"
	}
	if reason == "" {
		reason = p.inUse(live)
	}
	if reason == "" && isNamespace(ref) {
		if reason, err = p.claimIn(ctx, ref.Name); err != nil {
			return false, err
		}
	}
	if reason == "" {
		return true, p.delete(ctx, live)
	}
	if err := p.release(ctx, live); err != nil {
		return false, err
	}
	p.spare(ref, reason)
	return true, nil
}

func (p *pruner) spare(ref model.Ref, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spared = append(p.spared, ref)
	if reason != "" {
		p.Kept = append(p.Kept, fmt.Sprintf("%s was kept: %s", ref, reason))
	}
}

func (p *pruner) siblingWants(ref model.Ref) bool {
	return slices.ContainsFunc(p.neighbours, func(r *Record) bool {
		owner, _ := model.ParseOwner(r.Owner)
		return owner.Repo == p.Owner.Repo && r.Wants(ref)
	})
}

// inUse says why deleting a Namespace or CRD would take with it something that
// must stay, or returns "".
func (p *pruner) inUse(live *unstructured.Unstructured) string {
	ref := RefOf(live)
	var holds func(model.Ref) bool
	switch {
	case isNamespace(ref):
		if otherSharers(p.Owner, live) {
			return "another bundle declares it"
		}
		if ref.Name == p.Client.RecordNamespace() {
			return "it holds Pushboat's records"
		}
		holds = func(r model.Ref) bool { return r.Namespace == ref.Name }
	case isCRD(ref):
		group, _, _ := unstructured.NestedString(live.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(live.Object, "spec", "names", "kind")
		holds = func(r model.Ref) bool { return r.Is(group, kind) || r.ID() == ref.ID() }
	default:
		return ""
	}
	for _, r := range p.neighbours {
		entries := r.Objects
		if r.Owner != p.Record.Owner {
			entries = slices.Concat(r.Objects, r.Dropped)
		}
		if i := slices.IndexFunc(entries, func(e Entry) bool { return holds(e.Ref) }); i >= 0 {
			return entries[i].String() + " needs it"
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.spared, holds); i >= 0 {
		return p.spared[i].String() + " needs it"
	}
	return ""
}

// claimIn names a PersistentVolumeClaim that would go with a namespace. No
// record lists those that were kept earlier, or that a StatefulSet has made.
func (p *pruner) claimIn(ctx context.Context, namespace string) (string, error) {
	claims, err := p.Client.Core.PersistentVolumeClaims(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", fmt.Errorf("list the claims in namespace %s: %w", namespace, err)
	}
	for _, claim := range claims.Items {
		if claim.DeletionTimestamp == nil && claim.Annotations[manifest.PruneAnnotation] != "true" {
			return "the PersistentVolumeClaim " + claim.Name + " needs it", nil
		}
	}
	return "", nil
}

// Heir names another bundle of the cluster that wants one of the objects, or returns "".
func (s *Session) Heir(ctx context.Context, refs []model.Ref) (string, error) {
	records, err := Records(ctx, s.Client, s.Owner.Installation, s.Owner.ClusterName())
	refs = slices.DeleteFunc(slices.Clone(refs), isNamespace)
	for _, r := range records {
		if owner, _ := model.ParseOwner(r.Owner); owner != s.Owner && slices.ContainsFunc(refs, r.Wants) {
			return owner.Describe(), nil
		}
	}
	return "", err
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
