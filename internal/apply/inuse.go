package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
// must stay, or returns "". It reads from the cluster what the records cannot tell.
func (p *pruner) inUse(ctx context.Context, live *unstructured.Unstructured) (string, error) {
	if manifest.RefOf(live).Is("", "PersistentVolume") {
		return p.volumeInUse(ctx, live)
	}
	if reason := decideInUse(p.pruneFacts, live, p.sparedSoFar()); reason != "" {
		return reason, nil
	}
	dependent, err := p.findDependent(ctx, live)
	if errors.Is(err, errUnlistable) {
		return err.Error(), nil
	}
	if dependent == "" {
		return "", err
	}
	return dependent + " needs it", nil
}

func (p *pruner) volumeInUse(ctx context.Context, volume *unstructured.Unstructured) (string, error) {
	ref := model.Ref{
		Version: "v1", Kind: "PersistentVolumeClaim",
		Namespace: stringAt(volume, "spec", "claimRef", "namespace"), Name: stringAt(volume, "spec", "claimRef", "name"),
	}
	if ref.Namespace == "" || ref.Name == "" {
		return "", nil
	}
	claim, err := Get(ctx, p.session.Client, ref)
	if !p.claimNeedsVolume(claim, p.sparedSoFar()) {
		return "", err
	}
	return ref.String() + " needs it", nil
}

// findDependent names an object in the cluster that would go with a Namespace or a CRD, and must not.
func (p *pruner) findDependent(ctx context.Context, live *unstructured.Unstructured) (string, error) {
	wouldGo := goesWith(live)
	for _, ref := range p.keptEarlier() {
		if wouldGo(ref) && p.session.stillKept(ctx, ref) {
			return ref.String(), nil
		}
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if isNamespace(manifest.RefOf(live)) {
		return p.unlistedIn(ctx, live.GetName())
	}
	crd, _ := manifest.Object{Unstructured: live}.AsCRD()
	return p.unlistedOf(ctx, model.Ref{Group: crd.Group, Version: storageVersion(live), Kind: crd.Kind}, "")
}

// errUnlistable means that a kind cannot be listed, for want of rights or of its webhook.
// The Namespace or CRD that may hold its objects is then kept, and the removal goes on.
var errUnlistable = errors.New("cannot be listed")

// listFailure tells a refusal that is likely to last from an error that a retry may clear.
func listFailure(kind string, err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInternalError(err) || apierrors.IsTooManyRequests(err) {
		return fmt.Errorf("objects of the kind %s %w, and one of them may need it: %w", kind, errUnlistable, err)
	}
	return err
}

// storageVersion is the one in which a CRD's objects can be listed once its conversion webhook has gone.
func storageVersion(crd *unstructured.Unstructured) string {
	for _, version := range manifest.MapsAt(crd.Object, "spec", "versions") {
		if version["storage"] == true {
			name, _ := version["name"].(string)
			return name
		}
	}
	return ""
}

// unlistedIn names an object that would go with a namespace, and must not.
func (p *pruner) unlistedIn(ctx context.Context, namespace string) (string, error) {
	// No record lists the claims that a StatefulSet has made.
	claims, err := p.session.Client.Core.PersistentVolumeClaims(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", listFailure("PersistentVolumeClaim", fmt.Errorf("list the claims in namespace %s: %w", namespace, err))
	}
	for _, claim := range claims.Items {
		if claimNeedsNamespace(claim.ObjectMeta) {
			return "the PersistentVolumeClaim " + claim.Name, nil
		}
	}
	kinds, err := p.servedKinds(ctx)
	if err != nil {
		return "", err
	}
	for _, kind := range kinds {
		if dependent, err := p.unlistedOf(ctx, kind, namespace); dependent != "" || err != nil {
			return dependent, err
		}
	}
	return "", nil
}

// servedKinds returns each of the cluster's kinds, in one version.
func (p *pruner) servedKinds(ctx context.Context) ([]model.Ref, error) {
	served, err := p.session.Client.Served(ctx, time.Now())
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
			seen[kind.ID()] = true
			kinds = append(kinds, kind)
		}
	}
	return kinds, err
}

// unlistedOf names an object of a kind that must stay, and that none of this Cluster's
// records need know of. It looks in a namespace or, given "", anywhere.
func (p *pruner) unlistedOf(ctx context.Context, ref model.Ref, namespace string) (dependent string, err error) {
	kind, err := p.session.Client.AnyKind(ctx, ref)
	if err == nil && (kind.Namespaced || namespace == "") {
		err = listIn(ctx, p.session.Client, ref, []string{namespace}, "", func(live *unstructured.Unstructured) {
			dependent = cmp.Or(dependent, p.describeUnlisted(live))
		})
	}
	if errors.Is(err, kube.ErrNotServed) || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
		return dependent, nil
	}
	return dependent, listFailure(ref.Kind, err)
}
