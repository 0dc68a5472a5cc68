package memory

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var testLimits = Limits{Total: 4 << 30, Size: 1000, Reserve: 200, Small: 20, Share: 400}

// ask starts a Need, and returns where its result arrives once all that can happen has.
func ask(t *testing.T, c *Claim, bytes int64) chan error {
	result := make(chan error, 1)
	go func() { result <- c.Need(t.Context(), "part", bytes) }()
	synctest.Wait()
	return result
}

func hold(t *testing.T, c *Claim, bytes int64) *Claim {
	t.Helper()
	wantResult(t, ask(t, c, bytes), nil)
	return c
}

func wantResult(t *testing.T, result chan error, want error) {
	t.Helper()
	synctest.Wait()
	if len(result) == 0 {
		t.Fatalf("it waits, want %v", want)
	}
	if err := <-result; !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func wantWaiting(t *testing.T, result chan error) {
	t.Helper()
	if synctest.Wait(); len(result) > 0 {
		t.Fatalf("got %v, want it to wait", <-result)
	}
}

func TestLargeClaimsTakeTurnsAndHoldUpNoSmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(testLimits)
		first, second := hold(t, p.NewClaim(), 500), p.NewClaim()
		largest := ask(t, second, 800)
		later := ask(t, p.NewClaim(), 100) // It would fit.
		wantWaiting(t, later)
		for range 10 {
			hold(t, p.NewClaim(), 20)
		}
		wantWaiting(t, ask(t, p.NewClaim(), 20)) // It would keep the largest out.

		first.Release()
		wantResult(t, largest, nil)
		wantWaiting(t, later)
		second.Release()
		wantResult(t, later, nil)
	})
}

func TestOneKeyGetsOnlyItsShareAndTheRestOfItsJobsArePutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(testLimits)
		first := hold(t, p.NewRepeatableClaim("heavy"), 300)
		next := ask(t, p.NewRepeatableClaim("heavy"), 300)
		wantWaiting(t, ask(t, p.NewRepeatableClaim("heavy"), 300))
		turnedAway := p.NewRepeatableClaim("heavy")
		wantResult(t, ask(t, turnedAway, 300), ErrBusy)
		if a, b := turnedAway.RetryDelay(), turnedAway.RetryDelay(); !turnedAway.Refused() || a != retryAfter || b != a+retryApart {
			t.Errorf("jobs come back after %s and %s", a, b)
		}
		hold(t, p.NewRepeatableClaim("other"), 300)
		first.Release()
		wantResult(t, next, nil)
	})
}

func TestClaimsThatGrowIntoEachOtherGiveWayAndThenAskForAllAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(testLimits)
		a, b := hold(t, p.NewRepeatableClaim("a"), 400), hold(t, p.NewRepeatableClaim("b"), 400)
		growA := ask(t, a, 700)
		time.Sleep(shortPatience / 2)
		growB := ask(t, b, 700)
		time.Sleep(shortPatience / 2)
		wantResult(t, growA, ErrBusy)
		a.Release()
		wantResult(t, growB, nil)

		again := ask(t, p.NewRepeatableClaim("a"), 1)
		wantWaiting(t, again)
		b.Release()
		wantResult(t, again, nil)
		if held := p.Usage().Claimed; held != 700 {
			t.Errorf("the second run holds %d", held)
		}
	})
}

func TestLargeClaimsRunAloneWhileMemoryIsShortOfWhatTheyClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := testLimits
		limits.Crowded = func() bool { return true }
		p := NewPool(limits)
		first := hold(t, p.NewClaim(), 100)
		second := ask(t, p.NewClaim(), 100)
		wantWaiting(t, second)
		hold(t, p.NewClaim(), 10)
		first.Release()
		wantResult(t, second, nil)
	})
}

func TestWhatCannotFitNamesTheLimit(t *testing.T) {
	c := Divide(4<<30, 0).JobPool(nil).NewRepeatableClaim("a")
	err := errors.Join(c.Need(t.Context(), "a", 500<<20), c.Need(t.Context(), "b", 500<<20))
	if want := "limit for one job is 768 MiB of the worker's 4096 MiB (--memory-limit)"; err == nil || !strings.Contains(err.Error(), want) || c.Refused() {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestEveryJobEndsAndThePoolIsNeverPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(testLimits)
		ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
		defer cancel()
		run := func(c *Claim, need int64, random *rand.Rand) error {
			defer c.Release()
			for step := range int64(3) {
				if err := c.Need(ctx, "part", need*(step+1)/3); err != nil {
					return err
				}
				if usage := p.Usage(); usage.Claimed > usage.Size {
					t.Errorf("%d of %d are claimed", usage.Claimed, usage.Size)
				}
				time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
			}
			return nil
		}
		var jobs sync.WaitGroup
		for i := range 300 {
			jobs.Go(func() {
				need, random := []int64{3, 18, 90, 300, 800}[i%5], rand.New(rand.NewPCG(uint64(i), 0))
				for {
					c := p.NewRepeatableClaim(fmt.Sprint(i % 10))
					if err := run(c, need, random); !errors.Is(err, ErrBusy) {
						if err != nil {
							t.Errorf("job %d: %v", i, err)
						}
						return
					}
					time.Sleep(c.RetryDelay())
				}
			})
		}
		jobs.Wait()
		if usage := p.Usage(); usage.Claimed != 0 || usage.Waiting != 0 || len(p.heldByKey) != 0 {
			t.Errorf("left over: %+v, %v", usage, p.heldByKey)
		}
	})
}
