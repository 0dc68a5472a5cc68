package differential

import "slices"

// This file says what is right where Helm's result is not. It shares no code with Pushboat.

func (v views) asFirstInstall() bool { return same(v.pushboat, v.fresh) }

func (v views) asLive() bool { return same(v.pushboat, v.live) }

// addedByOthers reports whether the live value is not one that the old chart put there.
func (v views) addedByOthers() bool { return v.live != nil && !same(v.live, v.oldFresh) }

// theirs reports whether someone else wrote the place, and neither chart declares it.
func (v views) theirs() bool { return v.chart == nil && v.oldChart == nil && v.addedByOthers() }

// asGitDeclares reports whether Pushboat's result is that of a first install, plus what others have added.
// It may lack such an addition only if Helm's result does, or if that was part of an atomic value.
func (v views) asGitDeclares() bool {
	switch {
	case v.theirs() && same(v.pushboat, v.live):
		return true
	case v.inAtomicMap():
		return v.asFirstInstall()
	case v.theirs() && v.oldFresh == nil && v.fresh == nil && same(v.helm, v.live):
		return false
	case len(asMap(v.pushboat))+len(asMap(v.fresh)) > 0:
		return !slices.ContainsFunc(fieldsOf(v.pushboat, v.fresh, v.helm), func(name string) bool { return !v.field(name).asGitDeclares() })
	case v.keyedList() && len(asList(v.pushboat)) > 0:
		return v.listAsGitDeclares()
	}
	return v.asFirstInstall()
}

// listAsGitDeclares wants git's items in git's order, and beside them only those that others have added.
func (v views) listAsGitDeclares() bool {
	ours := slices.DeleteFunc(slices.Clone(asList(v.pushboat)), func(item any) bool { return v.item(keyOf(item)).theirs() })
	keys := keysOf(asList(v.fresh))
	if !slices.Equal(keysOf(ours), keys) {
		return false
	}
	for i, key := range keys {
		repeated := slices.Contains(keys[:i], key) || slices.Contains(keys[i+1:], key)
		if !same(ours[i], asList(v.fresh)[i]) && (repeated || !v.item(key).asGitDeclares()) {
			return false
		}
	}
	return !slices.ContainsFunc(keysOf(asList(v.helm)), func(key string) bool { return v.item(key).theirs() && !v.item(key).asGitDeclares() })
}
