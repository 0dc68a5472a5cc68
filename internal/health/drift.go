package health

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Contains reports whether live has every value that want declares. It errs
// towards false: the server may have spelt an equal value differently.
func Contains(live, want any) bool { return len(differences("", live, want, Declared)) == 0 }

// Comparison says what counts as a difference.
type Comparison int

const (
	// Declared counts each declared value that the live object does not have to the letter.
	Declared Comparison = iota
	// Lenient is Declared, less empty values and other spellings of a quantity.
	// It is for when the server will not say what an apply would change.
	Lenient
	// Whole compares two complete objects, so what only the live one has counts too.
	Whole
)

// differences lists the paths at which live differs from want. It never quotes
// a value, as that may be a secret.
func differences(path string, live, want any, how Comparison) []string {
	var found []string
	switch want := want.(type) {
	case map[string]any:
		fields, ok := live.(map[string]any)
		if !ok && live != nil {
			return []string{path}
		}
		keys := slices.Collect(maps.Keys(want))
		if how == Whole {
			keys = slices.AppendSeq(keys, maps.Keys(fields))
		}
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			found = append(found, differences(strings.TrimPrefix(path+"."+key, "."), fields[key], want[key], how)...)
		}
	case []any:
		items, ok := live.([]any)
		if (!ok && live != nil) || len(items) != len(want) {
			return []string{path}
		}
		for i := range want {
			found = append(found, differences(fmt.Sprintf("%s[%d]", path, i), items[i], want[i], how)...)
		}
	default:
		if !reflect.DeepEqual(live, want) && (how != Lenient || !equivalent(live, want)) {
			return []string{path}
		}
	}
	return found
}

func equivalent(live, want any) bool {
	if want == nil || (live == nil && reflect.ValueOf(want).IsZero()) {
		return true
	}
	a, errA := resource.ParseQuantity(fmt.Sprint(live))
	b, errB := resource.ParseQuantity(fmt.Sprint(want))
	return errA == nil && errB == nil && a.Equal(b)
}
