package outside

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyWaitsCountAndTheyAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slow atomic.Bool
		ctx := Track(t.Context(), 2*time.Second, slow.Store)
		after := func(d time.Duration, want bool, step string) {
			t.Helper()
			time.Sleep(d)
			if synctest.Wait(); slow.Load() != want {
				t.Fatalf("%s: slow is %t", step, !want)
			}
		}
		after(time.Minute, false, "long work")
		first, second := Wait(ctx), Wait(ctx)
		after(1500*time.Millisecond, false, "two waits at once")
		first()
		second()
		end := Wait(ctx)
		after(time.Second, true, "a further wait")
		end()
		after(time.Minute, false, "work again")
		defer Wait(ctx)()
		after(0, true, "the next wait")
	})
}
