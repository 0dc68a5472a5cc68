package lru

import (
	"maps"
	"slices"
	"testing"
)

func TestMemoryCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	c := New[string, int](10)
	c.Put("a", 1, 4)
	c.Put("b", 2, 4)
	c.Get("a")
	c.Put("c", 3, 4)
	if kept := slices.Sorted(maps.Keys(c.items)); !slices.Equal(kept, []string{"a", "c"}) {
		t.Errorf("kept %q", kept)
	}
}
