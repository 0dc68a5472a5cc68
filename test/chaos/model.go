package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// format is how a bundle is written.
type format int

const (
	plain format = iota
	kustomized
	chart
	formats
)

// ref names an object in the one namespace that a cluster is given.
type ref struct{ kind, name string }

func (r ref) String() string { return r.kind + " " + r.name }

type object struct{ bundle, value string }

// tree is what one commit says. It is both the source of the repository's files
// and the answer against which the clusters are checked.
type tree struct {
	bundles map[string]format
	objects map[ref]object
	// broken names a bundle that cannot be deployed, and flaw is the index of what is wrong with it.
	broken string
	flaw   int
	// hookExpires makes the hook's Job delete itself as it ends.
	hookExpires bool
}

// canary is the cluster that staged bundles reach first.
const canary = "cluster-1"

// The bundles that every commit has.
const (
	baseBundle      = "base"
	dependentBundle = "dependent"
	hookedBundle    = "hooked"
	layeredBundle   = "layered"
	probingBundle   = "probing"
)

var (
	extraBundles = []string{"extra-a", "extra-b", "extra-c"}
	// stagedBundles go to the canary first, and then to one cluster at a time.
	stagedBundles = []string{baseBundle, hookedBundle, extraBundles[1]}
	objectKinds   = []string{"ConfigMap", "Secret", "ConfigMap", "Deployment"}
)

const (
	anchors = 6 // objects that are in every commit, though not always in the same bundle
	items   = 8 // objects that come and go
)

func anchor(i int) ref { return ref{objectKinds[i%len(objectKinds)], fmt.Sprint("anchor-", i)} }
func item(i int) ref   { return ref{objectKinds[i%len(objectKinds)], fmt.Sprint("item-", i)} }

// resident is the object that never leaves a bundle, so that none is empty.
func resident(bundle string) ref { return ref{"ConfigMap", "in-" + bundle} }

var (
	// conditional is made by the probing bundle's chart only if the cluster serves the extension's kind.
	conditional = ref{"ConfigMap", "if-served"}
	// behindFailedHook is in the hooked bundle's chart exactly when its hook fails.
	behindFailedHook = ref{"ConfigMap", "behind-failed-hook"}
)

func (r ref) isItem() bool     { return strings.HasPrefix(r.name, "item-") }
func (r ref) isAnchor() bool   { return strings.HasPrefix(r.name, "anchor-") }
func (r ref) isResident() bool { return strings.HasPrefix(r.name, "in-") }

func (r ref) staysInItsBundle() bool { return r.isResident() || r == conditional }

// isModelled is false for hooks, records, Helm's revisions and objects that the server refuses.
func (r ref) isModelled() bool {
	return r.isItem() || r.isAnchor() || r.staysInItsBundle() || r == behindFailedHook
}

func firstTree() tree {
	t := tree{bundles: map[string]format{}, objects: map[ref]object{}}
	for name, f := range map[string]format{baseBundle: plain, dependentBundle: plain, hookedBundle: chart, layeredBundle: kustomized, extraBundles[0]: chart} {
		t.addBundle(name, f, "v0")
	}
	names := t.bundleNames()
	for i := range anchors {
		t.objects[anchor(i)] = object{names[i%len(names)], "v0"}
	}
	for i := range items / 2 {
		t.objects[item(i)] = object{names[i%len(names)], "v0"}
	}
	t.addBundle(probingBundle, chart, "v0")
	t.objects[conditional] = object{probingBundle, "v0"}
	return t
}

func (t tree) clone() tree {
	t.bundles, t.objects = maps.Clone(t.bundles), maps.Clone(t.objects)
	return t
}

func (t tree) bundleNames() []string { return slices.Sorted(maps.Keys(t.bundles)) }

func (t tree) refs() []ref {
	return slices.SortedFunc(maps.Keys(t.objects), func(a, b ref) int { return strings.Compare(a.name, b.name) })
}

func (t tree) addBundle(name string, f format, value string) {
	t.bundles[name], t.objects[resident(name)] = f, object{name, value}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// mutate makes one random edit, and describes it.
func (t *tree) mutate(random *rand.Rand, value string) string {
	switch n := random.IntN(10); {
	case n < 3:
		r := pick(random, t.refs())
		t.objects[r] = object{t.objects[r].bundle, value}
		return fmt.Sprintf("set %s in %s to %s", r.name, t.objects[r].bundle, value)
	case n < 6:
		r := pick(random, slices.DeleteFunc(t.refs(), ref.staysInItsBundle))
		from, to := t.objects[r], pick(random, t.bundleNames())
		t.objects[r] = object{to, from.value}
		return fmt.Sprintf("move %s from %s to %s", r.name, from.bundle, to)
	case n < 8:
		r := item(random.IntN(items))
		if _, ok := t.objects[r]; ok {
			return t.drop(random, r)
		}
		t.objects[r] = object{pick(random, t.bundleNames()), value}
		return fmt.Sprintf("add %s to %s", r.name, t.objects[r].bundle)
	default:
		return t.toggleBundle(random, pick(random, extraBundles), value)
	}
}

// droppable lists the objects that may leave git: items, and the residents of extra bundles.
func (t tree) droppable() []ref {
	return slices.DeleteFunc(t.refs(), func(r ref) bool {
		isExtra := r.isResident() && slices.Contains(extraBundles, t.objects[r].bundle)
		return !r.isItem() && !isExtra
	})
}

// drop removes a droppable object. A resident takes its bundle along.
func (t *tree) drop(random *rand.Rand, r ref) string {
	bundle := t.objects[r].bundle
	if r.isResident() {
		return t.toggleBundle(random, bundle, "")
	}
	delete(t.objects, r)
	return fmt.Sprintf("remove %s from %s", r.name, bundle)
}

// toggleBundle adds a bundle in any format, or removes it and finds its anchors new homes.
func (t *tree) toggleBundle(random *rand.Rand, name, value string) string {
	if _, ok := t.bundles[name]; !ok {
		t.addBundle(name, format(random.IntN(int(formats))), value)
		return fmt.Sprintf("add %s bundle %s", [...]string{"plain", "Kustomize", "chart"}[t.bundles[name]], name)
	}
	delete(t.bundles, name)
	if t.broken == name {
		t.broken = ""
	}
	what := "remove bundle " + name
	for _, r := range t.refs() {
		switch o := t.objects[r]; {
		case o.bundle != name:
		case r.isAnchor():
			t.objects[r] = object{pick(random, t.bundleNames()), o.value}
			what += fmt.Sprintf(", %s to %s", r.name, t.objects[r].bundle)
		default:
			delete(t.objects, r)
		}
	}
	return what
}
