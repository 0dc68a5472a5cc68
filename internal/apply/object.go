package apply

import (
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// object is one object of a bundle, as wanted and as found.
type object struct {
	ref   model.Ref
	place string // where it is defined
	want  *unstructured.Unstructured
	hash  string
	live  *unstructured.Unstructured // nil if absent
	// previous is what the set's Previous declared for it, or nil.
	previous *unstructured.Unstructured
	// guessed means that a tolerated field or absence was left alone, though git may have changed it.
	guessed bool
	// ignored lists the fields that the server did not know, when the object was last sent.
	ignored []string
	// written means that this change has applied it, and before is what it was until then.
	written   bool
	writtenAt time.Time
	before    *unstructured.Unstructured
	// onlyMarked means that the write has left its content as it was: see adoptsAsItIs.
	onlyMarked bool
	// inCRDsFolder means that it comes from a chart's crds/ folder, which other releases of the chart hold too.
	inCRDsFolder bool
	// borrowed means that it is someone else's, and is left alone: see decideBorrowing.
	borrowed bool
	// copied objects are among a set's Copies.
	copied bool
	// unread means that its kind failed when the change was staged.
	unread bool
}

// newObject copies an object and tidies it.
func newObject(source manifest.Object) *object {
	o := &object{want: source.DeepCopy(), ref: manifest.RefOf(source.Unstructured), place: source.Source()}
	tidy(o.want, o.ref)
	return o
}

// prepare is newObject with the owner's marks.
func prepare(source manifest.Object, owner model.Owner, release *Release) (*object, error) {
	o := newObject(source)
	o.hash = model.Hash(o.want.Object, release)[:16]

	ownerKey, hashKey := markKeys(owner, o.ref)
	marks := map[string]map[string]string{
		"annotations": {ownerKey: owner.String(), hashKey: o.hash},
		"labels":      {clusterLabel(owner.Installation, owner.ClusterName()): "true"},
	}
	if release != nil && !isNamespace(o.ref) {
		marks["annotations"][helmNameAnnotation] = release.Name
		marks["annotations"][helmNamespaceAnnotation] = release.Namespace
		marks["labels"][helmManagedLabel] = "Helm"
	}
	for field, entries := range marks {
		for key, value := range entries {
			if err := unstructured.SetNestedField(o.want.Object, value, "metadata", field, key); err != nil {
				return nil, o.fail(fmt.Errorf("metadata.%s must be a map", field))
			}
		}
	}
	return o, nil
}

// fail says where the object is defined.
func (o *object) fail(err error) error {
	err = o.withoutValues(err)
	if o.place == "" {
		return fmt.Errorf("%s: %w", o.ref, err)
	}
	return fmt.Errorf("%s: %s: %w", o.place, o.ref, err)
}

func (o *object) entry() Entry {
	_, expires, _ := unstructured.NestedFieldNoCopy(o.want.Object, "spec", "ttlSecondsAfterFinished")
	return Entry{Ref: o.ref, Transient: expires && o.ref.Is("batch", "Job")}
}

func (o *object) reference() model.Ref { return o.ref }

// defines reports whether the object is the CRD of ref's kind.
func (o *object) defines(ref model.Ref) bool {
	return isCRD(o.ref) && ref.Is(stringAt(o.want, "spec", "group"), stringAt(o.want, "spec", "names", "kind"))
}

func isNamespace(ref model.Ref) bool { return ref.Is("", "Namespace") }
func isCRD(ref model.Ref) bool       { return ref.Is("apiextensions.k8s.io", "CustomResourceDefinition") }
func isClaim(ref model.Ref) bool     { return ref.Is("", "PersistentVolumeClaim") }

func isSecretOrConfigMap(ref model.Ref) bool { return ref.Is("", "Secret") || ref.Is("", "ConfigMap") }

// withMetadataOf returns u with the metadata of other. It shares their maps.
func withMetadataOf(u, other *unstructured.Unstructured) *unstructured.Unstructured {
	fields := maps.Clone(u.Object)
	fields["metadata"] = other.Object["metadata"]
	return &unstructured.Unstructured{Object: fields}
}

// terminating reports whether an object exists, and is being deleted.
func terminating(live *unstructured.Unstructured) bool {
	return live != nil && live.GetDeletionTimestamp() != nil
}

// stringAt returns "" for a field that is absent, or no string.
func stringAt(u *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(u.Object, path...)
	return value
}
