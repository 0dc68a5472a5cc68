package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/pushboat/pushboat/internal/manifest"
)

var (
	autoscalers   = schema.GroupVersionResource{Group: "autoscaling", Version: "v1", Resource: "horizontalpodautoscalers"}
	scaledObjects = schema.GroupVersionResource{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"}
	replicasPath  = fieldpath.MakePathOrDie("spec", "replicas")
)

// followAutoscaler puts the live replica count into body, if an autoscaler sets it.
func (c *Change) followAutoscaler(ctx context.Context, o *object, body *unstructured.Unstructured) error {
	if valueAt(body.Object, "spec", "replicas") == nil {
		unstructured.RemoveNestedField(body.Object, "spec", "replicas") // to apply a null would reset the count
	}
	wanted, declared, _ := unstructured.NestedInt64(body.Object, "spec", "replicas")
	actual, scaled, _ := unstructured.NestedInt64(o.live.Object, "spec", "replicas")
	// Zero is how people stop a workload, and how they switch its autoscaler off.
	if !declared || !scaled || wanted == actual || wanted == 0 {
		return nil
	}
	byOthers, byAutoscaler := scaledBy(o.live)
	if byOthers && !byAutoscaler {
		list, err := c.session.Client.Dynamic.Resource(autoscalers).Namespace(o.ref.Namespace).List(ctx, metav1.ListOptions{})
		if apierrors.IsForbidden(err) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("list autoscalers: %w", err)
		}
		byAutoscaler = actual > 0 && c.anyScales(list, o)
	}
	if byAutoscaler {
		// Leaving the field out would reset it if this bundle held it last.
		return unstructured.SetNestedField(body.Object, actual, "spec", "replicas")
	}
	return nil
}

// autoscalerName matches autoscalers that may work without a HorizontalPodAutoscaler.
var autoscalerName = regexp.MustCompile(`(?i)autoscal|^keda|\bhpa\b`)

// scaledBy reports whether another manager holds spec.replicas, and whether its name says that it is an autoscaler.
func scaledBy(live *unstructured.Unstructured) (other, autoscaler bool) {
	others := slices.DeleteFunc(holders(live, replicasPath), func(m string) bool { return m == fieldManager })
	return len(others) > 0, slices.ContainsFunc(others, autoscalerName.MatchString)
}

// scales reports whether u is a HorizontalPodAutoscaler or a KEDA ScaledObject for the object.
func scales(u *unstructured.Unstructured, o *object) bool {
	ref := manifest.RefOf(u)
	if !ref.Is(autoscalers.Group, "HorizontalPodAutoscaler") && !ref.Is(scaledObjects.Group, "ScaledObject") {
		return false
	}
	kind, name := stringAt(u, "spec", "scaleTargetRef", "kind"), stringAt(u, "spec", "scaleTargetRef", "name")
	return ref.Namespace == o.ref.Namespace && name == o.ref.Name && cmp.Or(kind, "Deployment") == o.ref.Kind
}

// anyScales reports whether one of the listed autoscalers is for the object, and is not about to be pruned.
func (c claimant) anyScales(list *unstructured.UnstructuredList, o *object) bool {
	return slices.ContainsFunc(list.Items, func(u unstructured.Unstructured) bool {
		return scales(&u, o) && !c.record.dropped(manifest.RefOf(&u))
	})
}

// When git drops spec.replicas, the API server resets it to one, unless another
// manager holds it. An autoscaler holds it only from its first change. So the count
// is kept while an autoscaler may be on its way, and is handed over once there is one.

// handoverManager holds a replica count until the autoscaler writes it.
const handoverManager = "pushboat-handover"

// replicasAtRisk returns the live count if applying the object as git has it would lower that, and otherwise zero.
func replicasAtRisk(o *object) int64 {
	if o.live == nil || valueAt(o.want.Object, "spec", "replicas") != nil {
		return 0
	}
	count, _, _ := unstructured.NestedInt64(o.live.Object, "spec", "replicas")
	if count <= 1 {
		return 0
	}
	ours, theirs := holdingsOf(o.live, fieldManager)
	if !ours.field("spec").field("replicas").holds() || theirs.field("spec").field("replicas").holds() {
		return 0
	}
	return count
}

// hasAutoscaler looks in the change, and then in the cluster. Where it may not look, it assumes one.
func (c *Change) hasAutoscaler(ctx context.Context, o *object) (bool, error) {
	if slices.ContainsFunc(slices.Concat(c.objects, c.siblings), func(other *object) bool { return scales(other.want, o) }) {
		return true, nil
	}
	for _, resource := range []schema.GroupVersionResource{autoscalers, scaledObjects} {
		list, err := c.session.Client.Dynamic.Resource(resource).Namespace(o.ref.Namespace).List(ctx, metav1.ListOptions{})
		switch {
		case apierrors.IsForbidden(err) && resource == autoscalers:
			return true, nil
		case apierrors.IsForbidden(err) || apierrors.IsNotFound(err): // a kind that the cluster lacks may be answered either way
			continue
		case err != nil:
			return false, fmt.Errorf("list %s: %w", resource.Resource, err)
		}
		if c.anyScales(list, o) {
			return true, nil
		}
	}
	return false, nil
}

// replicasKeeper says why a count that git has dropped is to stay: there is an
// autoscaler, or the named sibling has yet to apply and may bring one.
func (c *Change) replicasKeeper(ctx context.Context, o *object) (autoscaled bool, sibling string, err error) {
	// The sibling is asked for first, as it may apply between the two looks.
	if c.set.PendingSibling != nil {
		sibling, err = c.set.PendingSibling(ctx)
		if err != nil {
			return false, "", err
		}
	}
	autoscaled, err = c.hasAutoscaler(ctx, o)
	return autoscaled, sibling, err
}

// keepDroppedReplicas puts the live count into body, if git has dropped it and it is to stay.
func (c *Change) keepDroppedReplicas(ctx context.Context, o *object, body *unstructured.Unstructured) error {
	count := replicasAtRisk(o)
	if count == 0 {
		return nil
	}
	autoscaled, sibling, err := c.replicasKeeper(ctx, o)
	if err != nil || (!autoscaled && sibling == "") {
		return err
	}
	return unstructured.SetNestedField(body.Object, count, "spec", "replicas")
}

// HandOverReplicas deals with the counts that were kept when git dropped them. Each
// goes to its autoscaler, or is dropped after all. It describes those that still wait for a sibling.
func (c *Change) HandOverReplicas(ctx context.Context) (waiting []string, err error) {
	for _, o := range c.objects {
		count := replicasAtRisk(o)
		if count == 0 || !c.appliedReplicas(o) {
			continue
		}
		autoscaled, sibling, err := c.replicasKeeper(ctx, o)
		switch {
		case err != nil:
			return nil, o.fail(err)
		case autoscaled:
			err = c.shareReplicas(ctx, o)
		case sibling != "":
			waiting = append(waiting, fmt.Sprintf("%s keeps its %d replicas until bundle %s has applied, as that may bring an autoscaler", o.ref, count, sibling))
		default:
			err = c.write(ctx, o)
		}
		if err != nil {
			return nil, o.fail(err)
		}
	}
	return waiting, nil
}

// appliedReplicas reports whether the count was sent with this very content, and is not held by way of an undo or a predecessor.
func (c *Change) appliedReplicas(o *object) bool {
	return c.isCurrent(o) &&
		slices.ContainsFunc(o.live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			if !isOurs(entry) || entry.Operation != metav1.ManagedFieldsOperationApply {
				return false
			}
			fields, err := fieldsOf(entry)
			return err == nil && fields.Has(replicasPath)
		})
}

// shareReplicas has handoverManager hold the count too, so that later applies can leave it out.
func (c *Change) shareReplicas(ctx context.Context, o *object) error {
	kind, err := c.session.Client.Kind(ctx, o.ref)
	if err != nil {
		return err
	}
	data, err := json.Marshal(map[string]any{
		"apiVersion": o.want.GetAPIVersion(), "kind": o.ref.Kind,
		"metadata": map[string]any{"name": o.ref.Name, "uid": o.live.GetUID()},
		"spec":     map[string]any{"replicas": replicasAtRisk(o)},
	})
	if err != nil {
		return err
	}
	live, err := c.session.Client.Objects(kind, o.ref.Namespace).Patch(ctx, o.ref.Name, types.ApplyPatchType, data, metav1.PatchOptions{FieldManager: handoverManager})
	if apierrors.IsConflict(err) {
		return c.read(ctx, o) // the autoscaler has changed the count, and so holds it
	}
	if err == nil {
		o.live = live
	}
	return err
}
