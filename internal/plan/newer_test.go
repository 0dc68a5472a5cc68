package plan

import (
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

func TestClusterThatIsAheadWaitsForGitAndForItsChartsRepository(t *testing.T) {
	w := newWorld(t, "web")
	ahead := w.Observed[slot("eu/web")]
	ahead.Newer = w.Now.UnixMilli() + 1000
	w.Observed[slot("eu/web")] = ahead
	wantUnconfirmed := func(want bool) {
		t.Helper()
		w.plan()
		if got := ahead.Unconfirmed(w.Desired[slot("eu/web")]); got != want || (w.out.Unconfirmed != 0) != want {
			t.Errorf("unconfirmed is %t (%d), want %t", got, w.out.Unconfirmed, want)
		}
	}
	wantUnconfirmed(true)

	w.Confirmed, w.Charts = ahead.Newer, map[string]model.Chart{"web 1": {Content: "old", Resolving: true}}
	wantUnconfirmed(true)
	w.Charts["web 1"] = model.Chart{Content: "old", Unresolved: true}
	wantUnconfirmed(true)
	w.Charts["web 1"] = model.Chart{Content: "new"}
	wantUnconfirmed(false)
}

func TestEveryDeploymentIsReadAgainOnceAfterRedisHasGoneBack(t *testing.T) {
	w := newWorld(t, "web")
	web := slot("eu/web")
	before := w.Desired[web]
	w.RewoundAt = w.Now.Add(time.Second)
	if w.wait(2 * time.Second); w.out.Unconfirmed == 0 || !w.Desired[web].Equal(before) {
		t.Fatalf("before git has answered: unconfirmed is %d, and the entry %+v", w.out.Unconfirmed, w.Desired[web])
	}

	w.Confirmed = w.Now.UnixMilli()
	w.plan()
	renewed := w.Desired[web]
	if w.out.Unconfirmed != 0 || renewed.Digest != before.Digest || w.Observed[web].Available(renewed) {
		t.Fatalf("once git has answered: unconfirmed is %d, and the entry %+v", w.out.Unconfirmed, renewed)
	}
	w.settle()
	if w.wait(time.Minute); w.Desired[web].Generation != renewed.Generation {
		t.Errorf("it was renewed again: %+v", w.Desired[web])
	}
}
