package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"

	"github.com/pushboat/pushboat/internal/testenv"
)

// ofKind reaches the objects of a kind that these tests use.
func (c *cluster) ofKind(kind string) dynamic.ResourceInterface {
	group := map[string]string{
		"Deployment": "apps", "Job": "batch", "HorizontalPodAutoscaler": "autoscaling", "CustomResourceDefinition": "apiextensions.k8s.io",
		"ClusterRole": "rbac.authorization.k8s.io", "Widget": c.widgetGroup(),
	}[kind]
	resource, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Group: group, Version: "v1", Kind: kind})
	if kind == "HorizontalPodAutoscaler" {
		resource.Version = "v2"
	}
	if kind == "Namespace" || kind == "CustomResourceDefinition" || kind == "ClusterRole" {
		return c.Server.Dynamic.Resource(resource)
	}
	return c.Server.Dynamic.Resource(resource).Namespace(c.Namespace)
}

func (c *cluster) widgetGroup() string { return c.Namespace + ".example.com" }

// liveObject returns nil for an object that is absent or being deleted.
func (c *cluster) liveObject(kind, name string) *unstructured.Unstructured {
	c.e.t.Helper()
	object, err := c.ofKind(kind).Get(c.e.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || (err == nil && object.GetDeletionTimestamp() != nil) {
		return nil
	}
	must(c.e.t, err)
	return object
}

// liveField returns a field of an object that must exist, as JSON.
func (c *cluster) liveField(kind, name string, path ...string) string {
	c.e.t.Helper()
	object := c.liveObject(kind, name)
	if object == nil {
		c.e.t.Fatalf("there is no %s %s", kind, name)
	}
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	data, err := json.Marshal(value)
	must(c.e.t, err)
	return string(data)
}

func (c *cluster) liveUID(kind, name string) string {
	c.e.t.Helper()
	return c.liveField(kind, name, "metadata", "uid")
}

func (c *cluster) awaitLive(kind, name string) {
	c.e.t.Helper()
	c.e.Eventually(func() error {
		if c.liveObject(kind, name) == nil {
			return errors.New("there is no " + kind + " " + name)
		}
		return nil
	})
}

func (c *cluster) mergePatch(kind, name, manager, patch string) {
	c.e.t.Helper()
	_, err := c.ofKind(kind).Patch(c.e.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager})
	must(c.e.t, err)
}

func (c *cluster) setByHand(configMap, value string) {
	c.e.t.Helper()
	c.mergePatch("ConfigMap", configMap, "kubectl-edit", fmt.Sprintf(`{"data":{"value":%q}}`, value))
}

func (c *cluster) deleteByHand(kind, name string) {
	c.e.t.Helper()
	background := metav1.DeletePropagationBackground
	must(c.e.t, c.ofKind(kind).Delete(c.e.t.Context(), name, metav1.DeleteOptions{PropagationPolicy: &background}))
}

// reportStatus stands in for an object's controller. GENERATION stands for the object's.
func (c *cluster) reportStatus(kind, name, status string) {
	c.e.t.Helper()
	patch := `{"status":` + strings.ReplaceAll(status, "GENERATION", c.liveField(kind, name, "metadata", "generation")) + `}`
	_, err := c.ofKind(kind).Patch(c.e.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	must(c.e.t, err)
}

// letPodGo waits for a Pod that heldByKubelet holds, and lets it become ready.
func (c *cluster) letPodGo() {
	c.e.t.Helper()
	c.e.Eventually(func() error {
		pods, err := c.ofKind("Pod").List(c.e.t.Context(), metav1.ListOptions{})
		must(c.e.t, err)
		for _, pod := range pods.Items {
			if pod.GetAnnotations()[testenv.KubeletAnnotation] == testenv.Unready {
				c.mergePatch("Pod", pod.GetName(), "person", letKubeletGo)
				return nil
			}
		}
		return errors.New("no Pod is held")
	})
}

// threePods is the status of a Deployment of three.
func threePods(updated, ready int, reason string) string {
	return fmt.Sprintf(`{"observedGeneration":GENERATION,"replicas":3,"updatedReplicas":%d,"readyReplicas":%[2]d,"availableReplicas":%[2]d,
		"conditions":[{"type":"Available","status":"True"},{"type":"Progressing","status":"True","reason":%q}]}`, updated, ready, reason)
}

func (c *cluster) applySecret(name string, data map[string]string) {
	c.e.t.Helper()
	_, err := c.Server.Client.CoreV1().Secrets(c.Namespace).Apply(c.e.t.Context(),
		applycore.Secret(name, c.Namespace).WithStringData(data), metav1.ApplyOptions{FieldManager: "test"})
	must(c.e.t, err)
}
