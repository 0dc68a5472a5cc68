package apply

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/pushboat/pushboat/internal/manifest"
)

var (
	autoscalers  = schema.GroupVersionResource{Group: "autoscaling", Version: "v1", Resource: "horizontalpodautoscalers"}
	replicasPath = fieldpath.MakePathOrDie("spec", "replicas")
)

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
