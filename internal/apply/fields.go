package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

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

func isPredecessor(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && entry.FieldsV1 != nil && slices.Contains(predecessors, entry.Manager)
}

// heldByPredecessor reports whether live may have fields that git does not, as after `helm rollback`.
func heldByPredecessor(live *unstructured.Unstructured) bool {
	return !isNamespace(RefOf(live)) && slices.ContainsFunc(live.GetManagedFields(), isPredecessor)
}

// takeFields makes the predecessors' fields the bundle's own. Otherwise a field
// that is later removed in git would stay, since they would still hold it.
func (c *Change) takeFields(ctx context.Context, kind kube.Kind, o *object) error {
	if o.live == nil {
		return nil
	}
	reassign := mergeManagers
	if isNamespace(o.ref) {
		reassign = freeDeclaredKeys
	}
	entries, err := reassign(o)
	if entries == nil || err != nil {
		return err
	}
	if err := c.patch(ctx, kind, o, map[string]any{"managedFields": entries}, nil); err != nil {
		return fmt.Errorf("take over its fields: %w", err)
	}
	return nil
}

// patch merges metadata and spec into the object, if it is still as it was read.
func (c *Change) patch(ctx context.Context, kind kube.Kind, o *object, metadata, spec map[string]any) error {
	metadata["resourceVersion"] = o.live.GetResourceVersion()
	body := map[string]any{"metadata": metadata}
	if spec != nil {
		body["spec"] = spec
	}
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	live, err := c.session.Client.Objects(kind, o.ref.Namespace).Patch(ctx, o.ref.Name, types.MergePatchType, data,
		metav1.PatchOptions{FieldManager: fieldManager})
	if err == nil {
		o.live = live
	}
	return err
}

func fieldsOf(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	fields := &fieldpath.Set{}
	if err := fields.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
		return nil, fmt.Errorf("read the fields of manager %s: %w", entry.Manager, err)
	}
	return fields, nil
}

// mergeManagers returns the object's managers with the predecessors folded into Pushboat, or nil if there are none.
func mergeManagers(o *object) ([]metav1.ManagedFieldsEntry, error) {
	var others []metav1.ManagedFieldsEntry
	ours, inherited := &fieldpath.Set{}, false
	merged := metav1.ManagedFieldsEntry{Manager: fieldManager, Operation: metav1.ManagedFieldsOperationApply, FieldsType: "FieldsV1"}
	for _, entry := range o.live.GetManagedFields() {
		if !isPredecessor(entry) && (entry.Manager != fieldManager || entry.Subresource != "" || entry.FieldsV1 == nil) {
			others = append(others, entry)
			continue
		}
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, err
		}
		updated := entry.Operation != metav1.ManagedFieldsOperationApply
		if updated {
			fields = withoutPullPolicies(fields)
		}
		ours, inherited = ours.Union(fields), inherited || updated || entry.Manager != fieldManager
		merged.APIVersion, merged.Time = entry.APIVersion, entry.Time
	}
	if !inherited {
		return nil, nil
	}
	raw, err := ours.ToJSON()
	merged.FieldsV1 = metav1.NewFieldsV1(string(raw))
	return append(others, merged), err
}

// withoutPullPolicies leaves out imagePullPolicy. A client-side manager holds
// defaults too, and this one depends on the image of its day: were it dropped
// and defaulted again, pods could restart.
func withoutPullPolicies(fields *fieldpath.Set) *fieldpath.Set {
	rest := &fieldpath.Set{}
	fields.Iterate(func(path fieldpath.Path) {
		if name := path[len(path)-1].FieldName; name == nil || *name != "imagePullPolicy" {
			rest.Insert(path)
		}
	})
	return rest
}

// freeDeclaredKeys takes from a Namespace's predecessors only the labels and
// annotations that the bundle declares: the rest may be other bundles'. It
// returns nil if they hold none.
func freeDeclaredKeys(o *object) ([]metav1.ManagedFieldsEntry, error) {
	declared := &fieldpath.Set{}
	for field, keys := range map[string]map[string]string{"labels": o.want.GetLabels(), "annotations": o.want.GetAnnotations()} {
		for key := range keys {
			declared.Insert(fieldpath.MakePathOrDie("metadata", field, key))
		}
	}
	var changed []metav1.ManagedFieldsEntry
	entries := o.live.GetManagedFields()
	for i, entry := range entries {
		if !isPredecessor(entry) {
			continue
		}
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, err
		}
		if rest := fields.Difference(declared); !rest.Equals(fields) {
			raw, err := rest.ToJSON()
			if err != nil {
				return nil, err
			}
			entries[i].FieldsV1, changed = metav1.NewFieldsV1(string(raw)), entries
		}
	}
	return changed, nil
}

// leaveRollingUpdate removes the rollingUpdate settings that the server filled
// in, when git picks another strategy. An apply cannot, and would be refused.
func (c *Change) leaveRollingUpdate(ctx context.Context, kind kube.Kind, o *object) error {
	if o.live == nil || o.ref.Group != "apps" {
		return nil
	}
	for _, field := range []string{"strategy", "updateStrategy"} {
		wanted, _, _ := unstructured.NestedString(o.want.Object, "spec", field, "type")
		actual, _, _ := unstructured.NestedString(o.live.Object, "spec", field, "type")
		if wanted != "" && wanted != actual && actual == "RollingUpdate" {
			return c.patch(ctx, kind, o, map[string]any{}, map[string]any{field: map[string]any{"type": wanted, "rollingUpdate": nil}})
		}
	}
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
	others := slices.DeleteFunc(holders(live, fieldpath.MakePathOrDie("spec", "replicas")), func(m string) bool { return m == fieldManager })
	return len(others) > 0, slices.ContainsFunc(others, autoscalerName.MatchString)
}

// holders names the managers of a field.
func holders(live *unstructured.Unstructured, path fieldpath.Path) []string {
	var managers []string
	for _, entry := range live.GetManagedFields() {
		if entry.FieldsV1 == nil {
			continue
		}
		if fields, err := fieldsOf(entry); err == nil && fields.Has(path) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

// setByKubectl reports whether an annotation was last written with kubectl.
// `kubectl rollout undo` brings back the annotations of an earlier apply.
func setByKubectl(live *unstructured.Unstructured, annotation string) bool {
	managers := holders(live, fieldpath.MakePathOrDie("metadata", "annotations", annotation))
	return len(managers) > 0 && !slices.ContainsFunc(managers, func(m string) bool { return !strings.HasPrefix(m, "kubectl") })
}
