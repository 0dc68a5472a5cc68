package plan

import (
	"testing"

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
