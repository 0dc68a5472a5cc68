package fetch

import (
	"testing"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

func TestWhatAHelmOpRemembersOfItsVersion(t *testing.T) {
	asked := time.Unix(1000, 0)
	slot, other := model.Slot{Cluster: "eu", Bundle: "web"}, model.Slot{Cluster: "us", Bundle: "web"}
	failure := &model.Failure{}
	const address = "oci://charts.example/web"
	id := config.ChartID(bundle.ChartRef{Repo: address})
	runs := func(version string) model.Observed {
		return model.Observed{Chart: model.ChartInUse{ID: id, Version: version}}
	}
	for name, c := range map[string]struct {
		polled bool
		change func(*state.Planning)
		want   knownVersion
	}{
		"at rest":         {change: func(*state.Planning) {}, want: knownVersion{"1.1.0", true, "1.1.0", ""}},
		"polled":          {polled: true, change: func(*state.Planning) {}, want: knownVersion{"1.1.0", false, "1.1.0", ""}},
		"another range":   {change: func(s *state.Planning) { s.Source.ChartHash = "old" }, want: knownVersion{running: "1.1.0"}},
		"synced":          {change: func(s *state.Planning) { s.SyncAt = asked.Add(-1) }, want: knownVersion{"1.1.0", false, "1.1.0", ""}},
		"Redis went back": {change: func(s *state.Planning) { s.RewoundAt = asked.Add(1) }, want: knownVersion{"1.1.0", false, "1.1.0", ""}},
		"held by a pin":   {change: func(s *state.Planning) { s.Held = "1.3.0" }, want: knownVersion{"1.3.0", true, "1.1.0", ""}},
		"failing for now": {change: func(s *state.Planning) { s.Source.Failure = failure }, want: knownVersion{"1.1.0", true, "1.1.0", ""}},
		"never installed": {change: func(s *state.Planning) { s.Source.Failure, s.Observed = failure, model.Table[model.Observed]{} }, want: knownVersion{version: "1.1.0"}},
		"new":             {change: func(s *state.Planning) { *s = state.Planning{} }},
		"Redis was lost": {want: knownVersion{"1.10.0", true, "1.10.0", ""}, change: func(s *state.Planning) {
			s.Source = model.Source{}
			s.Observed = s.Observed.With(map[model.Slot]*model.Observed{other: new(runs("1.10.0"))})
		}},
		"a cluster returns with a newer version": {want: knownVersion{"1.2.0", true, "1.2.0", ""}, change: func(s *state.Planning) {
			s.Observed = s.Observed.With(map[model.Slot]*model.Observed{other: new(runs("1.2.0"))})
		}},
		"a version outside the range runs": {change: func(s *state.Planning) {
			s.Source = model.Source{}
			s.Observed = s.Observed.With(map[model.Slot]*model.Observed{slot: new(runs("2.0.0"))})
		}},
		"another chart runs": {want: knownVersion{"1.1.0", true, "1.1.0", ""}, change: func(s *state.Planning) {
			s.Observed = s.Observed.With(map[model.Slot]*model.Observed{other: new(model.Observed{Chart: model.ChartInUse{ID: "other", Version: "1.9.0"}})})
		}},
		"a target has its own version": {want: knownVersion{"1.1.0", true, "1.1.0", ""}, change: func(s *state.Planning) {
			s.Observed = s.Observed.With(map[model.Slot]*model.Observed{other: new(model.Observed{Chart: model.ChartInUse{ID: id, Version: "1.9.0", Own: true}})})
		}},
	} {
		repo := &config.Repo{GitRepo: &v1alpha1.GitRepo{Spec: v1alpha1.GitRepoSpec{DisablePolling: !c.polled}}, Chart: &config.Chart{Hash: "now"}}
		repo.Chart.Bundle.Config.Helm.Repo, repo.Chart.Bundle.Config.Helm.Version = address, "^1"
		var stored state.Planning
		stored.Source = model.Source{ChartHash: "now", Commit: "1.1.0", ContactAt: asked}
		stored.Observed = model.TableOf(map[model.Slot]model.Observed{slot: runs("1.1.0")})
		c.change(&stored)
		if got := recallVersion(repo, stored); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
