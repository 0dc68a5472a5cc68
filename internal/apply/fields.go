package apply

import (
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

	"github.com/pushboat/pushboat/internal/kube"
)

// predecessors are the field managers of tools that Pushboat takes over from.
var predecessors = []string{"fleetagent", "helm"}

// takeFields makes the predecessors' fields the bundle's own. Otherwise a field
// that is later removed in git would stay, since they would still hold it.
func (c *Change) takeFields(ctx context.Context, kind kube.Kind, o *object) error {
	if o.live == nil || isNamespace(o.ref) {
		return nil
	}
	var others []metav1.ManagedFieldsEntry
	ours, inherited := &fieldpath.Set{}, false
	merged := metav1.ManagedFieldsEntry{Manager: fieldManager, Operation: metav1.ManagedFieldsOperationApply, FieldsType: "FieldsV1"}
	for _, entry := range o.live.GetManagedFields() {
		if entry.Subresource != "" || entry.FieldsV1 == nil || (entry.Manager != fieldManager && !slices.Contains(predecessors, entry.Manager)) {
			others = append(others, entry)
			continue
		}
		old := entry.Manager != fieldManager || entry.Operation != metav1.ManagedFieldsOperationApply
		fields := &fieldpath.Set{}
		if err := fields.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
			return fmt.Errorf("read the fields of manager %s: %w", entry.Manager, err)
		}
		ours, inherited = ours.Union(fields), inherited || old
		merged.APIVersion, merged.Time = entry.APIVersion, entry.Time
	}
	if !inherited {
		return nil
	}
	raw, err := ours.ToJSON()
	if err != nil {
		return err
	}
	merged.FieldsV1 = metav1.NewFieldsV1(string(raw))
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: o.live.GetResourceVersion(), ManagedFields: append(others, merged),
	}})
	if err != nil {
		return err
	}
	live, err := c.session.Client.Objects(kind, o.ref.Namespace).Patch(ctx, o.ref.Name, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: fieldManager})
	if err != nil {
		return fmt.Errorf("take over its fields: %w", err)
	}
	o.live = live
	return nil
}

var autoscalers = schema.GroupVersionResource{Group: "autoscaling", Version: "v1", Resource: "horizontalpodautoscalers"}

// followAutoscaler puts the live replica count into body, if an autoscaler sets it.
func (c *Change) followAutoscaler(ctx context.Context, o *object, body *unstructured.Unstructured) error {
	wanted, declared, _ := unstructured.NestedInt64(body.Object, "spec", "replicas")
	actual, scaled, _ := unstructured.NestedInt64(o.live.Object, "spec", "replicas")
	// Zero is how people stop a workload, and how they switch its autoscaler off.
	if !declared || !scaled || wanted == actual || wanted == 0 {
		return nil
	}
	byOthers, byAutoscaler := scaledBy(o.live)
	if byOthers && !byAutoscaler {
		list, err := c.session.Client.Dynamic.Resource(autoscalers).Namespace(o.ref.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			if apierrors.IsForbidden(err) {
				return nil
			}
			return fmt.Errorf("list autoscalers: %w", err)
		}
		byAutoscaler = actual > 0 && slices.ContainsFunc(list.Items, func(hpa unstructured.Unstructured) bool {
			target, _, _ := unstructured.NestedStringMap(hpa.Object, "spec", "scaleTargetRef")
			return target["kind"] == o.ref.Kind && target["name"] == o.ref.Name && !c.session.Record.dropped(RefOf(&hpa))
		})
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
	replicas := fieldpath.MakePathOrDie("spec", "replicas")
	for _, entry := range live.GetManagedFields() {
		if entry.Manager == fieldManager || entry.FieldsV1 == nil {
			continue
		}
		fields := &fieldpath.Set{}
		if fields.FromJSON(entry.FieldsV1.GetRawReader()) == nil && fields.Has(replicas) {
			other = true
			autoscaler = autoscaler || autoscalerName.MatchString(entry.Manager)
		}
	}
	return other, autoscaler
}
