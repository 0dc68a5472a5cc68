package apply

import (
	"slices"
	"strconv"
	"unique"

	"github.com/cespare/xxhash/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/model"
)

// A watch holds something of every object of a whole fleet. This file makes that small:
// a Trace for each object and an Outline for each record, of which it makes a checksum.

// ObjectKey stands for an object, in one version of its kind.
type ObjectKey uint64

// KeyOf returns the key of an object.
func KeyOf(ref model.Ref) ObjectKey {
	return ObjectKey(xxhash.Sum64String(ref.Group + "/" + ref.Version + "/" + ref.Kind + "/" + ref.Namespace + "/" + ref.Name))
}

// Trace is all that is needed to tell that an object has changed. The zero Trace is that of an absent object.
type Trace struct {
	// content changes with all that matters to a deployment, and resourceVersion with anything.
	content, resourceVersion uint64
	owners                   []unique.Handle[string]
}

// TraceOf returns the trace of a live object, which may be nil.
func TraceOf(live *unstructured.Unstructured) Trace {
	if live == nil {
		return Trace{}
	}
	found := summarize(live)
	t := Trace{content: xxhash.Sum64String(found.version), resourceVersion: numberOf(live.GetResourceVersion())}
	for _, owner := range found.owners {
		t.owners = append(t.owners, unique.Make(owner))
	}
	return t
}

// numberOf returns a resourceVersion as a number, which rises with every write. It is zero for a server that has other kinds.
func numberOf(resourceVersion string) uint64 {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return n
}

// Equal reports whether nothing that matters to a deployment has changed between two traces.
func (t Trace) Equal(other Trace) bool {
	return t.content == other.content && slices.Equal(t.owners, other.owners)
}

// Owners lists those whose marks the object carries.
func (t Trace) Owners() (owners []model.Owner) {
	for _, mark := range t.owners {
		if owner, ok := model.ParseOwner(mark.Value()); ok {
			owners = append(owners, owner)
		}
	}
	return owners
}

// Outline is what a watch keeps of a record.
type Outline struct {
	// Places holds each kind that the record lists, once with each of its namespaces.
	Places []unique.Handle[model.Ref]

	owner   unique.Handle[string]
	version string
	objects []ObjectKey
}

// OutlineOf reads a record's ConfigMap. It returns false if that is damaged, or of a newer version.
func OutlineOf(cm *corev1.ConfigMap) (Outline, bool) {
	r, err := decodeRecord(cm)
	if err != nil {
		return Outline{}, false
	}
	return r.outline(), true
}

func (r *Record) outline() Outline {
	o := Outline{owner: unique.Make(r.Owner), version: r.resourceVersion}
	for _, e := range r.Objects {
		o.objects = append(o.objects, KeyOf(e.Ref))
		place := unique.Make(model.Ref{Group: e.Group, Version: e.Version, Kind: e.Kind, Namespace: e.Namespace})
		if !slices.Contains(o.Places, place) {
			o.Places = append(o.Places, place)
		}
	}
	return o
}

// Owner is the record's owner.
func (o Outline) Owner() model.Owner {
	owner, _ := model.ParseOwner(o.owner.Value()) // decodeRecord has checked it
	return owner
}

// Sum sums up the record, and the objects that it lists. The checksum changes whenever the record's Fingerprint
// does. It is another value, since it is stored, and the fingerprint must not be: see converge.Fingerprint.
func (o Outline) Sum(find func(ObjectKey) Trace) model.Seen {
	contents, versions := make([]uint64, len(o.objects)), numberOf(o.version)
	for i, key := range o.objects {
		if t := find(key); slices.Contains(t.owners, o.owner) {
			contents[i] = t.content
			versions += t.resourceVersion
		}
	}
	return model.Seen{Checksum: model.Hash(o.version, contents)[:16], Versions: versions}
}

// Sum is what a watch finds while the record and its objects are as given.
func (r *Record) Sum(live Live) model.Seen {
	traces := map[ObjectKey]Trace{}
	for _, e := range r.Objects {
		traces[KeyOf(e.Ref)] = TraceOf(live[e.ID()])
	}
	return r.outline().Sum(func(key ObjectKey) Trace { return traces[key] })
}
