package fetch

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/source"
)

func TestOneGitRepoRetriesForAServerThatIsDownAndWakesTheRest(t *testing.T) {
	var h hosts
	now := time.Now()
	name := func(n string) model.Name { return model.Name{Namespace: "ns", Name: n} }
	down := &source.UnavailableError{Host: "git", Err: errors.New("refused")}
	var slowed []bool
	for _, repo := range []string{"a", "b", "c", "a", "b"} {
		slowed = append(slowed, h.failed("git", name(repo), down, now))
	}
	if want := []bool{false, false, true, false, true}; !slices.Equal(slowed, want) {
		t.Errorf("slowed %v, want %v", slowed, want)
	}
	if err := h.admit("git", now); err != nil {
		t.Errorf("a poll was kept from a server that asked for no pause: %v", err)
	}
	if woken := slices.SortedFunc(slices.Values(h.answered("git", name("a"), now)), model.Name.Compare); !slices.Equal(woken, []model.Name{name("b"), name("c")}) {
		t.Errorf("woke %v", woken)
	}

	h.failed("git", name("a"), &source.UnavailableError{Host: "git", RetryAfter: time.Hour, Err: errors.New("429")}, now)
	if h.admit("git", now) == nil || h.admit("other", now) != nil {
		t.Error("Retry-After must stop the requests to its own server, and only those")
	}
	if err := h.admit("git", now.Add(time.Hour)); err != nil {
		t.Errorf("after the hour: %v", err)
	}
}
