package apply

import (
	"encoding/json"
	"maps"
	"reflect"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// A tolerated field is one that diff.comparePatches names. It is written when its
// object is created, and afterwards only when git changes it. To tell, each write
// notes on the object what git declared. The note is no part of the object's hash.

// declarations hold, for each tolerated pointer, a short hash of every value that
// git declares at or below it, by that value's pointer. A list counts as one value.
type declarations map[string]map[string]string

// maxNote keeps the note well within the room that an object has for annotations.
const maxNote = 32 << 10

func declarationsOf(u *unstructured.Unstructured, pointers []string) declarations {
	all, id := declarations{}, manifest.RefOf(u).ID()
	for _, pointer := range pointers {
		hashes := map[string]string{}
		var add func(path string, value any)
		add = func(path string, value any) {
			fields, _ := value.(map[string]any)
			for key, child := range fields {
				add(health.Below(path, key), child)
			}
			if value != nil && len(fields) == 0 && !isMarkAt(path) {
				hashes[path] = model.Hash(id, path, value)[:8]
			}
		}
		add(pointer, valueAt(u.Object, health.Steps(pointer)...))
		all[pointer] = hashes
	}
	return all
}

func valueAt(value any, steps ...string) any {
	for _, step := range steps {
		items, _ := value.([]any)
		fields, _ := value.(map[string]any)
		value = fields[step]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(items) {
			value = items[i]
		}
	}
	return value
}

// isMarkAt reports whether a pointer names one of the labels and annotations by which objects are tracked.
func isMarkAt(pointer string) bool {
	steps := health.Steps(pointer)
	return len(steps) == 3 && steps[0] == "metadata" && isMark(steps[2])
}

// earlierDeclarations returns what git declared when the live object was last
// written. It lacks the pointers for which nothing tells.
func (c claimant) earlierDeclarations(o *object, pointers []string) declarations {
	if c.sameHash(o) {
		return declarationsOf(o.want, pointers)
	}
	earlier, noted := declarations{}, declarations{}
	if o.previous != nil {
		earlier = declarationsOf(o.previous, pointers)
	}
	note := o.live.GetAnnotations()[health.DeclaredAnnotation]
	if err := json.Unmarshal([]byte(note), &noted); err == nil {
		maps.Copy(earlier, noted)
	}
	return earlier
}

// body returns a copy of the object as it is to be applied: as git has it, but for
// the tolerated fields that git has not changed. It also reports whether a field
// was left alone for want of a note.
func (c claimant) body(o *object) (body *unstructured.Unstructured, guessed bool) {
	body = o.want.DeepCopy()
	pointers := c.set.Tolerance.Pointers(o.ref)
	if len(pointers) == 0 {
		return body, false
	}
	declared := declarationsOf(o.want, pointers)
	if o.live != nil {
		earlier := c.earlierDeclarations(o, pointers)
		root := rootField(body, o.live, managerOf(c.owner, o.ref))
		for _, pointer := range pointers {
			m := merge{ownObject: marked(c.owner, o.live)}
			if hashes, known := earlier[pointer]; known {
				m.changed = changedPaths(hashes, declared[pointer])
			}
			root.along(health.Steps(pointer), m.value)
			guessed = guessed || (m.guessed && m.ownObject)
		}
	}
	if note, err := json.Marshal(declared); err == nil && len(note) <= maxNote {
		_ = unstructured.SetNestedField(body.Object, string(note), "metadata", "annotations", health.DeclaredAnnotation) // prepare has made the map
	}
	return body, guessed
}

// changedPaths returns the pointers whose hashes differ, and all that lead to them.
func changedPaths(earlier, now map[string]string) map[string]bool {
	changed := map[string]bool{}
	for path := range sets.KeySet(earlier).Union(sets.KeySet(now)) {
		if earlier[path] == now[path] {
			continue
		}
		for end := len(path); end > 0; end = strings.LastIndex(path[:end], "/") {
			changed[path[:end]] = true
		}
	}
	return changed
}

// merge works out the values to apply below one tolerated pointer.
type merge struct {
	// changed holds the paths that git has changed. It is nil if that is not known.
	changed map[string]bool
	// ownObject means that the live object has this bundle's mark.
	ownObject bool
	guessed   bool
}

// value returns what to apply for a tolerated field, or nil to leave it out.
func (m *merge) value(f field) any {
	if isMarkAt(f.path) {
		return f.want
	}
	value := f.live
	want, wantsMap := f.want.(map[string]any)
	live, hasMap := f.live.(map[string]any)
	onlyMaps := (wantsMap || hasMap) && (wantsMap || f.want == nil) && (hasMap || f.live == nil)
	switch {
	case onlyMaps:
		merged := map[string]any{}
		for key := range sets.KeySet(want).Union(sets.KeySet(live)) {
			merged[key] = m.value(f.child(key))
		}
		maps.DeleteFunc(merged, func(_ string, value any) bool { return value == nil })
		staysWhenEmpty := wantsMap && (hasMap || m.gitChanged(f))
		if len(merged) == 0 && !staysWhenEmpty {
			return nil
		}
		value = merged
	case m.gitChanged(f):
		return f.want
	case f.want == nil && !f.inAtomic():
		return nil
	case m.changed == nil && f.want != nil && !reflect.DeepEqual(f.want, f.live):
		m.guessed = true
	}
	if f.staysIfOmitted() && reflect.DeepEqual(value, f.live) {
		return nil
	}
	return value
}

// gitChanged reports whether git's value of a field is to be applied. Without a note, it goes by
// the field's managers. A value that only Pushboat has written is git's to change. An absent one
// is taken to be new in git, unless another manager writes in the same map and may have removed it.
func (m *merge) gitChanged(f field) bool {
	switch {
	case m.changed != nil:
		return m.changed[f.path]
	case f.live == nil:
		return m.ownObject && !f.besideTheirs
	}
	return f.ours.holds() && !f.theirs.holds()
}

// keepTolerated is for an undo. It copies from live into old the tolerated
// fields in which the change had no part, as others may have written them since.
func (c claimant) keepTolerated(o *object, old, live *unstructured.Unstructured) {
	pointers := c.set.Tolerance.Pointers(o.ref)
	before := *o
	before.live = o.before
	earlier, declared := c.earlierDeclarations(&before, pointers), declarationsOf(o.want, pointers)
	for _, pointer := range pointers {
		hashes, known := earlier[pointer]
		steps := health.Steps(pointer)
		holdsMarks := steps[0] == "metadata" && len(steps) < 3
		if known && !holdsMarks && maps.Equal(hashes, declared[pointer]) {
			rootField(old, live, fieldManager).along(steps, func(f field) any { return f.live })
		}
	}
}
