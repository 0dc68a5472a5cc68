package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// inUse says why deleting a Namespace, CRD or volume would take with it something that
// must stay, or returns "".
func (p *pruner) inUse(ctx context.Context, live *unstructured.Unstructured) (string, error) {
	ref := manifest.RefOf(live)
	var holds func(model.Ref) bool
	var unlisted func() (string, error) // finds what no record knows of
	switch {
	case isNamespace(ref):
		if otherSharers(p.Owner, live, p.leaving[ref.ID()]) {
			return "another bundle declares it", nil
		}
		if ref.Name == p.Client.RecordNamespace() {
			return "it holds Pushboat's records", nil
		}
		holds = func(r model.Ref) bool { return r.Namespace == ref.Name }
		unlisted = func() (string, error) { return p.unlistedIn(ctx, ref.Name) }
	case isCRD(ref):
		crd, _ := manifest.Object{Unstructured: live}.AsCRD()
		holds = func(r model.Ref) bool { return r.Is(crd.Group, crd.Kind) || r.ID() == ref.ID() }
		unlisted = func() (string, error) {
			return p.unlistedOf(ctx, model.Ref{Group: crd.Group, Version: storageVersion(live), Kind: crd.Kind}, "")
		}
	case ref.Is("", "PersistentVolume"):
		return p.claimOf(ctx, live)
	default:
		return "", nil
	}
	if len(p.unreadable) > 0 {
		return fmt.Sprintf("the record %s/%s cannot be read, and its bundle may need it", p.Client.RecordNamespace(), p.unreadable[0]), nil
	}
	holder, err := p.listed(ctx, holds)
	if holder == "" && err == nil {
		holder, err = unlisted()
	}
	if unlistable, ok := errors.AsType[*unlistableError](err); ok {
		return unlistable.Error(), nil
	}
	if holder == "" {
		return "", err
	}
	return holder + " needs it", nil
}

// claimOf says which claim that stays is bound to a volume, or returns "".
func (p *pruner) claimOf(ctx context.Context, volume *unstructured.Unstructured) (string, error) {
	ref := model.Ref{Version: "v1", Kind: "PersistentVolumeClaim"}
	ref.Namespace, _, _ = unstructured.NestedString(volume.Object, "spec", "claimRef", "namespace")
	ref.Name, _, _ = unstructured.NestedString(volume.Object, "spec", "claimRef", "name")
	if ref.Namespace == "" || ref.Name == "" {
		return "", nil
	}
	claim, err := Get(ctx, p.Client, ref)
	if claim == nil || claim.GetDeletionTimestamp() != nil {
		return "", err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Record.dropped(ref) && marked(p.Owner, claim) && !slices.Contains(p.spared, ref) {
		return "", nil // in a forecast, where it would have gone by now
	}
	return ref.String() + " needs it", nil
}

// unlistableError means that a kind may never be listed, for want of rights or of its
// webhook. What might hold its objects is then kept, and does not hold up the removal.
type unlistableError struct {
	kind  string
	cause error
}

func (e *unlistableError) Error() string {
	return fmt.Sprintf("objects of the kind %s cannot be listed, and one of them may need it: %v", e.kind, e.cause)
}

// listFailure tells a refusal that is likely to last from an error that a retry may clear.
func listFailure(kind string, err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInternalError(err) || apierrors.IsTooManyRequests(err) {
		return &unlistableError{kind, err}
	}
	return err
}

// storageVersion is the one in which a CRD's objects can be listed once its conversion webhook has gone.
func storageVersion(crd *unstructured.Unstructured) string {
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	for _, entry := range versions {
		if version, _ := entry.(map[string]any); version["storage"] == true {
			name, _ := version["name"].(string)
			return name
		}
	}
	return ""
}

// listed names an object that matches, among those that a record lists or this pruning has spared.
func (p *pruner) listed(ctx context.Context, matches func(model.Ref) bool) (string, error) {
	var present []model.Ref
	earlier := slices.Clone(p.Record.Kept)
	for _, r := range p.neighbours {
		entries := r.Objects
		if r.Owner != p.Record.Owner {
			entries, earlier = slices.Concat(r.Objects, r.Dropped), append(earlier, r.Kept...)
		}
		for _, e := range entries {
			present = append(present, e.Ref)
		}
	}
	p.mu.Lock()
	present = append(present, p.spared...)
	p.mu.Unlock()
	if i := slices.IndexFunc(present, matches); i >= 0 {
		return present[i].String(), nil
	}
	for _, ref := range earlier {
		if matches(ref) && p.stillKept(ctx, ref) {
			return ref.String(), nil
		}
	}
	return "", ctx.Err()
}

// unlistedIn names an object that would go with a namespace, and must not.
func (p *pruner) unlistedIn(ctx context.Context, namespace string) (string, error) {
	// No record lists the claims that a StatefulSet has made.
	claims, err := p.Client.Core.PersistentVolumeClaims(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", listFailure("PersistentVolumeClaim", fmt.Errorf("list the claims in namespace %s: %w", namespace, err))
	}
	for _, claim := range claims.Items {
		if claim.DeletionTimestamp == nil && claim.Annotations[manifest.PruneAnnotation] != "true" {
			return "the PersistentVolumeClaim " + claim.Name, nil
		}
	}
	kinds, err := p.servedKinds(ctx)
	if err != nil {
		return "", err
	}
	for _, kind := range kinds {
		if holder, err := p.unlistedOf(ctx, kind, namespace); holder != "" || err != nil {
			return holder, err
		}
	}
	return "", nil
}

// servedKinds returns each of the cluster's kinds, in one version.
func (p *pruner) servedKinds(ctx context.Context) ([]model.Ref, error) {
	served, err := p.Client.Served(ctx, time.Now())
	if len(served.Unknown) > 0 {
		return nil, fmt.Errorf("cannot tell what a Namespace holds, as discovery of %s fails; check its APIService", served.Unknown[0])
	}
	var kinds []model.Ref
	seen := map[model.Ref]bool{}
	for _, api := range served.APIVersions {
		var kind model.Ref
		switch parts := strings.Split(api, "/"); {
		case len(parts) == 3:
			kind = model.Ref{Group: parts[0], Version: parts[1], Kind: parts[2]}
		case len(parts) == 2 && parts[0] == "v1":
			kind = model.Ref{Version: parts[0], Kind: parts[1]}
		}
		if kind.Kind != "" && !seen[kind.ID()] {
			kinds, seen[kind.ID()] = append(kinds, kind), true
		}
	}
	return kinds, err
}

// unlistedOf names an object of a kind that must stay, and that none of this Cluster's
// records need know of. It looks in a namespace or, given "", anywhere.
func (p *pruner) unlistedOf(ctx context.Context, ref model.Ref, namespace string) (holder string, err error) {
	kind, err := p.Client.AnyKind(ctx, ref)
	if err == nil && (kind.Namespaced || namespace == "") {
		err = listIn(ctx, p.Client, ref, []string{namespace}, "", func(live *unstructured.Unstructured) {
			holder = cmp.Or(holder, p.describeHolder(live))
		})
	}
	if errors.Is(err, kube.ErrNotServed) || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
		return holder, nil
	}
	return holder, listFailure(ref.Kind, err)
}

// describeHolder names an object that a bundle has kept, or that is deployed through another
// Cluster or installation, and otherwise returns "". Controllers copy marks to what they own.
func (p *pruner) describeHolder(live *unstructured.Unstructured) string {
	mark := live.GetAnnotations()[OwnerAnnotation]
	owner, owned := model.ParseOwner(mark)
	switch {
	case live.GetDeletionTimestamp() != nil || len(live.GetOwnerReferences()) > 0:
		return ""
	case mark == released:
		return manifest.RefOf(live).String()
	case !owned || p.IsOwner(mark) || (owner.SameTenant(p.Owner) && owner.Cluster == p.Owner.Cluster):
		return ""
	}
	return "an object of " + owner.DescribeTo(p.Owner)
}
