package shared

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func group(t *testing.T, budget int) *Group[string] {
	g := NewGroup[string](budget)
	t.Cleanup(g.Close)
	return g
}

// slow is a remembered task that takes a while to return value.
func slow(key, value string, takes time.Duration) Task[string] {
	return Task[string]{
		Key:  key,
		Run:  func(context.Context) (string, error) { time.Sleep(takes); return value, nil },
		Cost: func(string, error) int { return 1 },
	}
}

func want(t *testing.T, call *Call[string], value string) {
	t.Helper()
	if got, err := call.Wait(t.Context()); got != value || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, value)
	}
}

func TestCallOutlivesTheCallerThatBeganIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := group(t, 1)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := g.Start(slow("a", "first", time.Minute)).Wait(impatient); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		want(t, g.Start(slow("a", "second", 0)), "first")
	})
}

func TestCallThatBeganTooEarlyIsNeitherSharedNorRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := group(t, 1)
		early := g.Start(slow("a", "old", time.Hour))
		time.Sleep(time.Second)
		later := slow("a", "new", time.Second)
		later.BegunAfter = time.Now()
		want(t, g.Start(later), "new")
		want(t, early, "old")
		want(t, g.Start(slow("a", "third", 0)), "new")
	})
}

func TestWhatIsRemembered(t *testing.T) {
	afterAMinute := func(_ string, _ error, age time.Duration) bool { return age > time.Minute }
	for name, c := range map[string]struct {
		cost      int
		meanwhile func(*Group[string])
		want      string
	}{
		"a result with a cost": {1, func(*Group[string]) { time.Sleep(time.Second) }, "first"},
		"no cost":              {0, func(*Group[string]) {}, "second"},
		"stale":                {1, func(*Group[string]) { time.Sleep(time.Hour) }, "second"},
		"forgotten":            {1, func(g *Group[string]) { g.Forget("a") }, "second"},
		"over the budget":      {1, func(g *Group[string]) { <-g.Start(slow("b", "", 0)).Done() }, "second"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := group(t, 1)
				first, second := slow("a", "first", time.Hour), slow("a", "second", 0)
				first.Cost = func(string, error) int { return c.cost }
				second.Stale = afterAMinute
				want(t, g.Start(first), "first")
				c.meanwhile(g)
				want(t, g.Start(second), c.want)
			})
		})
	}
}

func TestPanicAndCloseBecomeErrors(t *testing.T) {
	g := group(t, 1)
	panics := g.Start(Task[string]{Key: "a", Run: func(context.Context) (string, error) { panic("bad pack") }})
	hangs := g.Start(Task[string]{Key: "b", Run: func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }})
	g.Close()
	for part, call := range map[string]*Call[string]{"bad pack": panics, "canceled": hangs, "closed": g.Start(slow("c", "", 0))} {
		if _, err := call.Wait(t.Context()); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}
