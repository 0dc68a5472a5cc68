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
