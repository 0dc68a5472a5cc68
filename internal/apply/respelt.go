package apply

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
)

// The server respells some values of its own kinds: it stores the quantity 0.5 as 500m, and leaves out
// `hostNetwork: false`. Such an object never has git's values to the letter. But a value that the bundle's
// apply still holds is as that apply left it, since whoever changes or removes a field takes it from its manager.

// isOnlyRespelt reports whether the live object differs from want only as the server made it when want was applied.
// To apply it again would then change nothing, so that takes neither a write nor a dry run.
func (c claimant) isOnlyRespelt(o *object, want *unstructured.Unstructured) bool {
	if !isBuiltIn(o.ref) || !c.isCurrent(o) || len(health.Tolerance(nil).Fields(o.ref, o.live, want, health.Lenient)) > 0 {
		return false
	}
	held := managersOf(o.live.GetManagedFields(), managerOf(c.owner, o.ref))
	return spot{want: want.Object, live: o.live.Object, managers: held}.isAsApplied()
}

// isAsApplied reports whether each declared value is the live one, or is still held by the bundle's apply.
func (s spot) isAsApplied() bool {
	if reflect.DeepEqual(s.want, s.live) {
		return true
	}
	if s.isAtomic() && !s.ours() {
		return false // someone has taken all of it, and may have added to it
	}
	liveFields, liveIsMap := s.live.(map[string]any)
	switch want := s.want.(type) {
	case nil:
		return liveIsMap && len(liveFields) == 0
	case map[string]any:
		for name := range want {
			if !liveIsMap || !s.field(name).isAsApplied() {
				return false
			}
		}
		return true
	case []any:
		if s.isDivided() {
			return s.itemsAreAsApplied(want)
		}
		if health.Contains(s.live, want) {
			return true
		}
	}
	return s.applied.itself
}

func (s spot) itemsAreAsApplied(want []any) bool {
	live, _ := s.live.([]any)
	keys := s.itemKeys()
	return slices.EqualFunc(want, live, func(wantItem, liveItem any) bool {
		item := s.item(liveItem, keys)
		item.want = wantItem
		return item.isAsApplied()
	})
}
