package apply

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// The bundle under test is me. Each of the others differs from it in one part.
var (
	me                = ownerNamed("hub/team/shop/eu/web")
	sibling           = ownerNamed("hub/team/shop/eu/db")
	otherRepo         = ownerNamed("hub/team/blog/eu/web")
	otherCluster      = ownerNamed("hub/team/shop/us/web")
	otherTenant       = ownerNamed("hub/rival/shop/eu/web")
	otherInstallation = ownerNamed("lab/team/shop/eu/web")

	myRelease = Release{Name: "web", Namespace: "prod"}
)

func ownerNamed(text string) model.Owner {
	owner, _ := model.ParseOwner(text)
	return owner
}

type (
	resource = *unstructured.Unstructured
	edit     = func(resource)
)

func makerOf(apiVersion, kind, namespace, name string, always ...edit) func(...edit) resource {
	return func(edits ...edit) resource {
		u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
		u.SetNamespace(namespace)
		u.SetName(name)
		for _, change := range append(always, edits...) {
			change(u)
		}
		return u
	}
}

var (
	configMap = makerOf("v1", "ConfigMap", "prod", "settings", withField("1", "data", "value"))
	job       = makerOf("batch/v1", "Job", "prod", "migrate")
	claim     = makerOf("v1", "PersistentVolumeClaim", "prod", "data")
	volume    = makerOf("v1", "PersistentVolume", "", "disk")
	namespace = makerOf("v1", "Namespace", "", "prod")
	widget    = makerOf("example.com/v1", "Widget", "lab", "one")
	widgetCRD = makerOf("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "widgets.example.com",
		withField("example.com", "spec", "group"), withField("Widget", "spec", "names", "kind"))
)

func withField(value any, path ...string) edit {
	return func(u resource) {
		if err := unstructured.SetNestedField(u.Object, value, path...); err != nil {
			panic(err)
		}
	}
}

func annotated(key, value string) edit { return withField(value, "metadata", "annotations", key) }
func labelled(key, value string) edit  { return withField(value, "metadata", "labels", key) }

func ownedBy(owner model.Owner) edit {
	return func(u resource) {
		key, _ := markKeys(owner, manifest.RefOf(u))
		annotated(key, owner.String())(u)
	}
}

func inRelease(name string) edit {
	return func(u resource) {
		annotated(helmNameAnnotation, name)(u)
		annotated(helmNamespaceAnnotation, "prod")(u)
	}
}

func managedBy(manager string, at metav1.Time, fields string) edit {
	return func(u resource) {
		entry := metav1.ManagedFieldsEntry{Manager: manager, Time: &at, FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(fields)}
		u.SetManagedFields(append(u.GetManagedFields(), entry))
	}
}

var (
	mine         = ownedBy(me)
	letGo        = annotated(OwnerAnnotation, disowned)
	neverPrune   = annotated(manifest.PruneAnnotation, "false")
	doPrune      = annotated(manifest.PruneAnnotation, "true")
	helmKeeps    = annotated(manifest.ResourcePolicyAnnotation, "keep")
	beingDeleted = withField("2024-01-01T00:00:00Z", "metadata", "deletionTimestamp")
)

func refsOf(objects ...resource) (refs []model.Ref) {
	for _, u := range objects {
		refs = append(refs, manifest.RefOf(u))
	}
	return refs
}

func entriesOf(objects ...resource) (entries []Entry) {
	for _, ref := range refsOf(objects...) {
		entries = append(entries, Entry{Ref: ref})
	}
	return entries
}

// claimantWith returns me, at generation 5 of a plan that knows of generation 4.
func claimantWith(set Set, record Record) claimant {
	set.Adoption.Release = myRelease
	return claimant{owner: me, plan: Plan{Stamp: Stamp{Generation: 5}, Known: 4}, record: &record, set: set}
}

// declared returns an object that me declares, and that is absent.
func declared(t *testing.T, u resource) *object {
	t.Helper()
	o, err := prepare(manifest.Object{Unstructured: u}, me, nil)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// found returns an object that the cluster has, and for which me declares other content.
func found(live resource) *object {
	return &object{ref: manifest.RefOf(live), hash: "new", live: live}
}

// wantReason checks that a reason holds want, or is empty if want is.
func wantReason(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || (want == "" && got != "") {
		t.Errorf("got the reason %q, want %q", got, want)
	}
}

func wantVerdict[V comparable](t *testing.T, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("got the verdict %v, want %v", got, want)
	}
}
