package state

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestAClusterHasOneWatcherUntilThatLetsGoOrItsLeaseEnds(t *testing.T) {
	s := New(testenv.Redis(t).Client())
	eu, us := model.Name{Namespace: "default", Name: "eu"}, model.Name{Namespace: "default", Name: "us"}
	type gaps = map[model.Name]string
	for _, step := range []struct {
		what, token string
		lease       time.Duration
		wanted      gaps
		refused     []model.Name
		watchers    []string
		gapOfEU     string
	}{
		{"the first gets both", "a", time.Hour, gaps{eu: "no Secrets", us: ""}, nil, []string{"a"}, "no Secrets"},
		{"the second gets none", "b", time.Hour, gaps{eu: "", us: ""}, []model.Name{eu, us}, []string{"a", "b"}, "no Secrets"},
		{"the first lets go of one", "a", time.Hour, gaps{eu: "no Jobs"}, nil, []string{"a", "b"}, "no Jobs"},
		{"the second gets that", "b", time.Hour, gaps{eu: "", us: ""}, []model.Name{eu}, []string{"a", "b"}, "no Jobs"},
		{"the first's lease ends", "a", 0, gaps{eu: "no Jobs"}, nil, []string{"b"}, "no Jobs"},
		{"the second gets the other", "b", time.Hour, gaps{eu: "", us: ""}, nil, []string{"b"}, ""},
		{"the first is back too late", "a", time.Hour, gaps{eu: "no Jobs"}, []model.Name{eu}, []string{"a", "b"}, ""},
	} {
		claim, err := s.ClaimWatches(t.Context(), step.token, step.lease, step.wanted)
		if err != nil {
			t.Fatal(err)
		}
		gap, err := s.WatchGap(t.Context(), eu)
		refused := slices.SortedFunc(maps.Keys(claim.Refused), model.Name.Compare)
		if err != nil || gap != step.gapOfEU || !slices.Equal(refused, step.refused) || !slices.Equal(claim.Watchers, step.watchers) {
			t.Fatalf("%s: got %+v, and the gap %q (%v)", step.what, claim, gap, err)
		}
	}
}
