package apply

import (
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// This file reads many objects with one list for each kind. A list only saves requests: an object that
// it does not account for is read by itself. So no decision depends on a label, or on the right to list.

// minListed is the fewest objects of a kind for which a list is made.
const minListed = 2

// sought is an object that is about to be read.
type sought struct {
	ref model.Ref
	// expected means that the bundle has written it before, so that it should exist, with the Cluster's label.
	expected bool
	// labels are those that git declares, if they are known.
	labels map[string]string
}

// listing holds objects that have just been read, with nil for one that is absent.
type listing map[model.Ref]*unstructured.Unstructured

// get is Get, but makes no request for an object that the listing accounts for.
func (l listing) get(ctx context.Context, client *kube.Client, ref model.Ref) (*unstructured.Unstructured, error) {
	if live, listed := l[ref]; listed {
		return live, nil
	}
	return Get(ctx, client, ref)
}

// sought goes by the record as it is now, so a deploy asks before it widens that.
func (c *Change) sought() []sought {
	recorded := map[model.Ref]bool{}
	for _, e := range slices.Concat(c.record.Objects, c.record.Dropped) {
		recorded[e.ID()] = true
	}
	return c.soughtIf(func(o *object) bool { return recorded[o.ref.ID()] })
}

func (c *Change) soughtIf(expected func(*object) bool) []sought {
	all := make([]sought, len(c.objects))
	for i, o := range c.objects {
		all[i] = sought{ref: o.ref, expected: expected(o), labels: o.want.GetLabels()}
	}
	return all
}

// list makes one round of lists. If the record's last change is unfinished, that may not have come to
// create the objects which are still missing then, so a second round looks for those as for new ones.
func (s *Session) list(ctx context.Context, objects []sought) listing {
	found := s.listKinds(ctx, objects)
	if s.Record.Unfinished() == "" {
		return found
	}
	var missing []sought
	for _, o := range found.without(objects) {
		if o.expected {
			missing = append(missing, sought{ref: o.ref})
		}
	}
	maps.Copy(found, s.listKinds(ctx, missing))
	return found
}

// listKinds makes the lists of all kinds side by side.
func (s *Session) listKinds(ctx context.Context, objects []sought) listing {
	type sort struct {
		kind     model.Ref
		expected bool
	}
	kinds := worthListing(objects, func(o sought) sort { return sort{kindOf(o.ref), o.expected} })
	return s.listEach(kinds, func(group []sought) listing { return s.listKind(ctx, group) })
}

func (s *Session) listEach(groups [][]sought, list func([]sought) listing) listing {
	parts, _ := collectWide(s.Client, groups, func(group []sought) (listing, error) { return list(group), nil }) // what is left out is read by itself
	all := listing{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

// worthListing groups objects by a key, and leaves out the groups that are too small.
func worthListing[K comparable](objects []sought, key func(sought) K) [][]sought {
	groups := map[K][]sought{}
	for _, o := range objects {
		groups[key(o)] = append(groups[key(o)], o)
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(groups)), func(group []sought) bool { return len(group) < minListed })
}

// listKind lists objects of one kind, which are all expected or all new. Those of several namespaces are looked for across the cluster first.
func (s *Session) listKind(ctx context.Context, objects []sought) listing {
	kind, err := s.Client.AnyKind(ctx, objects[0].ref)
	switch {
	case errors.Is(err, kube.ErrNotServed):
		return allAbsent(objects)
	case err != nil:
		return nil
	}
	if !kind.Namespaced {
		return s.listPlace(ctx, kind, "", objects)
	}
	objects = slices.DeleteFunc(objects, func(o sought) bool { return o.ref.Namespace == "" })
	found := listing{}
	if slices.ContainsFunc(objects, func(o sought) bool { return o.ref.Namespace != objects[0].ref.Namespace }) {
		found = s.listPlace(ctx, kind, "", objects)
	}
	namespaces := worthListing(found.without(objects), func(o sought) string { return o.ref.Namespace })
	maps.Copy(found, s.listEach(namespaces, func(group []sought) listing { return s.listPlace(ctx, kind, group[0].ref.Namespace, group) }))
	return found
}

// listPlace makes one list. Expected objects are selected by their labels. New ones should be absent,
// which labels cannot show, since someone else's object may have the name. So all names are listed for those.
func (s *Session) listPlace(ctx context.Context, kind kube.Kind, namespace string, objects []sought) listing {
	search := kube.Search{Kind: kind, Namespace: namespace, OnlyNames: !objects[0].expected, Wanted: map[types.NamespacedName]bool{}}
	if !search.OnlyNames {
		search.Labels = selectorFor(s.Owner, objects)
	}
	for _, o := range objects {
		search.Wanted[nameOf(kind, o.ref)] = true
	}
	result, found := s.Client.Search(ctx, search), listing{}
	for _, o := range objects {
		switch live, listed := result.Objects[nameOf(kind, o.ref)]; {
		case live != nil:
			live.SetGroupVersionKind(kind.Resource.GroupVersion().WithKind(o.ref.Kind))
			found[o.ref] = live
		case search.OnlyNames && result.Complete && !listed:
			found[o.ref] = nil
		}
	}
	return found
}

func allAbsent(objects []sought) listing {
	absent := listing{}
	for _, o := range objects {
		absent[o.ref] = nil
	}
	return absent
}

// without returns the objects that the listing does not account for.
func (l listing) without(objects []sought) []sought {
	return slices.DeleteFunc(slices.Clone(objects), func(o sought) bool {
		_, listed := l[o.ref]
		return listed
	})
}

func nameOf(kind kube.Kind, ref model.Ref) types.NamespacedName {
	if !kind.Namespaced {
		return types.NamespacedName{Name: ref.Name}
	}
	return types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
}

// appLabels are the customary labels that say which application an object is part of. Unlike a version, they seldom change.
var appLabels = []string{"app.kubernetes.io/instance", "app.kubernetes.io/name", "app.kubernetes.io/part-of", "app", "release"}

// maxLabelValues keeps a selector short enough for any proxy.
const maxLabelValues = 16

// selectorFor selects a Cluster's objects, and leaves out as many of other bundles as the objects' own labels can.
func selectorFor(owner model.Owner, objects []sought) string {
	selector := clusterLabel(owner.Installation, owner.ClusterName())
	for _, key := range appLabels {
		values := map[string]bool{}
		for _, o := range objects {
			values[o.labels[key]] = true
		}
		if values[""] || len(values) > maxLabelValues {
			continue
		}
		if term, err := labels.NewRequirement(key, selection.In, slices.Sorted(maps.Keys(values))); err == nil {
			selector += "," + term.String()
		}
	}
	return selector
}
