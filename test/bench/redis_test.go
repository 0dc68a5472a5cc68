package main

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

func newRedisOnly(t *testing.T) *installation {
	return (&stage{bench: &bench{ctx: t.Context()}, t: t}).newInstallation()
}

func TestSlowestCallCountsATransactionWhole(t *testing.T) {
	in := newRedisOnly(t)
	in.noteSlowCalls()
	_, err := in.keys.TxPipelined(in.ctx, func(tx redis.Pipeliner) error {
		for range 8 {
			tx.Eval(in.ctx, "for i = 1, 5e6 do end return 1", nil)
		}
		return nil
	})
	in.must(err)
	if call := in.slowestCall(); call.took == 0 || !strings.Contains(call.what, "EXEC") {
		t.Errorf("eight slow scripts in one transaction gave %v", call)
	}
}

func TestTrafficLeavesOutTheBenchmarksOwn(t *testing.T) {
	in := newRedisOnly(t)
	other := in.redis.Client()
	in.must(other.Set(in.ctx, "key", strings.Repeat("x", 1000), 0).Err())
	in.awaitQuiet()
	got := in.trafficDuring(func() {
		in.must(other.Get(in.ctx, "key").Err())
		in.must(in.keys.Get(in.ctx, "key").Err())
		in.awaitQuiet()
	})
	if want := (traffic{commands: 1, bytesOut: float64(1000 + len("$1000\r\n\r\n"))}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
