package main

import (
	"testing"
	"time"
)

func TestLongestChainCountsOnlyRequestsThatWaited(t *testing.T) {
	span := func(from, to int64) trip { return trip{time.Unix(from, 0), time.Unix(to, 0)} }
	for name, c := range map[string]struct {
		trips []trip
		want  int
	}{
		"side by side":       {[]trip{span(0, 10), span(1, 11), span(9, 19)}, 1},
		"two waves":          {[]trip{span(12, 22), span(0, 10), span(1, 11), span(12, 23)}, 2},
		"beside a slow one":  {[]trip{span(0, 50), span(1, 11), span(12, 22), span(23, 33)}, 3},
		"after the slow one": {[]trip{span(0, 50), span(1, 11), span(51, 61)}, 2},
	} {
		if got := longestChain(c.trips); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
