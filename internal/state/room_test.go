package state

import (
	"errors"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestTwoFetchesCannotCountOnTheSameRoom(t *testing.T) {
	ctx, rdb := t.Context(), testenv.Redis(t, "--maxmemory", "100mb").Client()
	s, first, second := New(rdb), model.Name{Namespace: "a", Name: "shop"}, model.Name{Namespace: "b", Name: "shop"}
	const size = 50 << 20
	fits := func(repo model.Name) bool {
		t.Helper()
		err := s.reserve(ctx, repo, size, size)
		if err != nil && !errors.As(err, new(*NoRoomError)) {
			t.Fatal(err)
		}
		return err == nil
	}
	reserved, reservedAgain := fits(first), fits(first)
	if !reserved || !reservedAgain || fits(second) {
		t.Error("the room must go to the first alone, however often it asks")
	}
	// The first one's worker has died, and its time is up.
	if err := rdb.HSet(ctx, uploadsKey, first.String(), "52428800 1").Err(); err != nil {
		t.Fatal(err)
	}
	if !fits(second) {
		t.Error("a reservation outlived its time")
	}
}

func TestSmallCommitsPassWhenLargeOnesNoLongerDo(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		used, limit, needed int64
		fits                bool
	}{
		{10 * mib, 100 * mib, 65 * mib, true},
		{10 * mib, 100 * mib, 66 * mib, false},
		{80 * mib, 100 * mib, 2 * mib, false},
		{80 * mib, 100 * mib, 1 * mib, true},
		{95 * mib, 100 * mib, 1000, false},
		{900 * mib, 0, 900 * mib, true},
	} {
		if err := (redisMemory{known: true, used: c.used, limit: c.limit}).refusal(c.needed, c.needed, 0); (err == nil) != c.fits {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAScanAloneCanBeTooLarge(t *testing.T) {
	s := New(testenv.Redis(t, "--maxmemory", "8mb").Client())
	scan := &Scan{SourceHash: string(make([]byte, 1<<20))}
	if err := s.PutContents(t.Context(), nil, new(queue.Tx), model.Name{}, Upload{Scan: scan}); !errors.As(err, new(*NoRoomError)) {
		t.Errorf("got %v", err)
	}
}
