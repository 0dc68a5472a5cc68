package resync

import (
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/state"
)

func TestWorkerThatIsBehindWaitsForTheOthersAfterALongOutageOfRedis(t *testing.T) {
	var s staleness
	now := time.Now()
	if !s.note("old", state.Stale, now) || s.note("old", state.Stale, now) {
		t.Error("only the first answer is news")
	}

	now = now.Add(time.Hour)
	s.note("old", state.First, now)
	s.note("old", state.Current, now.Add(staleFor/2))
	if !s.holds("old", now.Add(staleFor/2)) {
		t.Error("it took Redis' loss for the others' consent")
	}
	if s.holds("new", now) {
		t.Error("its next configuration is held back too")
	}
	if s.holds("old", now.Add(staleFor)) {
		t.Error("it still waits, though no other worker has spoken")
	}
}
