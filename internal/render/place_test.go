package render

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/bundle"
)

const (
	elsewhere = "  namespace: other\n"
	widgetCRD = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: widgets}\n" +
		"spec: {group: example.com, scope: Cluster, names: {kind: Widget}}\n"
)

func TestScopeComesFromTheBundleThenTheClusterThenTheTable(t *testing.T) {
	out := Output{
		Objects: parse(t, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: widget}}\n", widgetCRD,
			object("Gadget", "gadget"), object("Namespace", "ns")+elsewhere, object("Unknown", "unknown"), object("Pod", "pod")+elsewhere),
		Hooks: parse(t, object("Pod", "hook")),
	}
	err := Place(out, bundle.Options{}, "prod", func(kind schema.GroupKind) (bool, bool) {
		return kind.Kind == "Gadget", kind.Kind == "Gadget" || kind.Kind == "Widget"
	})
	if err != nil {
		t.Fatal(err)
	}
	wantObjects(t, append(out.Objects, out.Hooks...), "widget widgets gadget ns prod/unknown other/pod prod/hook")
}

func TestNamespaceConfinesABundle(t *testing.T) {
	confined := bundle.Options{Namespace: "prod"}
	out := Output{CRDs: parse(t, widgetCRD), Objects: parse(t, object("Pod", "pod")+elsewhere)}
	if err := Place(out, confined, "prod", nil); err != nil {
		t.Fatal(err)
	}
	wantObjects(t, append(out.CRDs, out.Objects...), "widgets prod/pod")
	wantError(t, Place(Output{Objects: parse(t, object("Namespace", "ns"))}, confined, "prod", nil), "a.yaml:1: Namespace ns is cluster-scoped")
}

func TestAnObjectDefinedTwiceNamesBothPlaces(t *testing.T) {
	twice := Output{Objects: parse(t, object("Pod", "a"), object("Pod", "a")+elsewhere)}
	wantError(t, Place(twice, bundle.Options{}, "other", nil), "a.yaml:6: Pod other/a is already defined at a.yaml:1")

	hook := func(event string) string {
		return object("Pod", "a") + "  annotations: {helm.sh/hook: " + event + "}\n"
	}
	out := Output{Objects: parse(t, object("Pod", "a")), Hooks: parse(t, hook("pre-install"), hook("pre-delete"))}
	if err := Place(out, bundle.Options{}, "prod", nil); err != nil {
		t.Errorf("hooks for different events: %v", err)
	}
	wantError(t, Place(Output{Hooks: parse(t, hook("test"), hook("test"))}, bundle.Options{}, "prod", nil), "already defined")
}
