package apply

import (
	"bytes"
	"encoding/base64"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

const caField = "caBundle"

// caPlace is a place in an object where controllers inject a caBundle.
type caPlace struct {
	parent map[string]any
	path   fieldpath.Path
}

func caPlaces(u *unstructured.Unstructured, ref model.Ref) []caPlace {
	var places []caPlace
	add := func(parent any, path ...any) {
		if fields, ok := parent.(map[string]any); ok {
			places = append(places, caPlace{parent: fields, path: fieldpath.MakePathOrDie(append(path, caField)...)})
		}
	}
	switch {
	case ref.Group == "admissionregistration.k8s.io":
		for _, webhook := range manifest.MapsAt(u.Object, "webhooks") {
			name, _ := webhook["name"].(string)
			add(webhook["clientConfig"], "webhooks", fieldpath.KeyByFields("name", name), "clientConfig")
		}
	case isCRD(ref):
		add(valueAt(u.Object, "spec", "conversion", "webhook", "clientConfig"), "spec", "conversion", "webhook", "clientConfig")
	case ref.Is("apiregistration.k8s.io", "APIService"):
		add(u.Object["spec"], "spec")
	}
	return places
}

// dropEmptyCAs leaves an empty caBundle to the controller that injects the real one.
func dropEmptyCAs(u *unstructured.Unstructured, ref model.Ref) {
	for _, place := range caPlaces(u, ref) {
		if value, _ := place.parent[caField].(string); value == "" || value == "Cg==" { // a line break, the usual placeholder
			delete(place.parent, caField)
		}
	}
}

// followInjector puts into body each caBundle that a controller has written over
// the declared one. A real certificate in git wins when its object changes there.
func (c *Change) followInjector(o *object, body *unstructured.Unstructured) {
	for _, want := range caPlaces(body, o.ref) {
		declared, ok := want.parent[caField].(string)
		gitWins := !c.sameHash(o) && isCertificate(declared)
		if !ok || gitWins || !slices.ContainsFunc(holders(o.live, want.path), isInjector) {
			continue
		}
		for _, live := range caPlaces(o.live, o.ref) {
			if injected, ok := live.parent[caField].(string); ok && live.path.Equals(want.path) {
				want.parent[caField] = injected
			}
		}
	}
}

func isInjector(manager string) bool {
	return manager != fieldManager && !isKubectl(manager) && !slices.Contains(predecessors, manager)
}

func isCertificate(encoded string) bool {
	data, err := base64.StdEncoding.DecodeString(encoded)
	return err == nil && bytes.Contains(data, []byte("-----BEGIN CERTIFICATE-----"))
}
