package watch

import (
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestOnlyWhatTheLastRunDidNotSeeQueuesAJob(t *testing.T) {
	type facts struct {
		sighting
		state.Deployment
	}
	lagging := func(f *facts) { f.Versions, f.Observed.ReadAt = 99, now }
	for name, c := range map[string]struct {
		change func(*facts)
		want   verdict
	}{
		"someone changed it":                   {func(*facts) {}, queueJob},
		"while nothing watched":                {func(f *facts) { f.changed = false }, queueJob},
		"just after a run":                     {func(f *facts) { f.Observed.ReadAt = now }, queueJob},
		"its own write":                        {func(f *facts) { f.sighting.Seen = model.Seen{Checksum: "stored", Versions: 100} }, nothingNew},
		"only some of its own writes":          {lagging, waitAndSee},
		"those have had their time":            {func(f *facts) { lagging(f); f.Observed.ReadAt = now.Add(-time.Minute) }, queueJob},
		"the job's worker has a fast clock":    {func(f *facts) { lagging(f); f.Observed.ReadAt = now.Add(time.Hour) }, queueJob},
		"a deletion just after a run":          {func(f *facts) { lagging(f); f.deleted = true }, queueJob},
		"its job runs":                         {func(f *facts) { f.Running = true }, waitAndSee},
		"a workload that had failed":           {func(f *facts) { f.Observed.Failure = &model.Failure{} }, queueJob},
		"the writes of a run that failed":      {func(f *facts) { f.Observed.Failure, f.Observed.Seen = &model.Failure{}, model.Seen{} }, nothingNew},
		"it is being removed":                  {func(f *facts) { f.Observed = model.Observed{} }, nothingNew},
		"it has no plan":                       {func(f *facts) { f.Planned = false }, nothingNew},
		"the first release saw it last":        {func(f *facts) { f.Observed.Seen = model.Seen{} }, queueJob},
		"that alone is no reason to look":      {func(f *facts) { f.Observed.Seen, f.changed = model.Seen{}, false }, nothingNew},
		"one of its kinds cannot be watched":   {func(f *facts) { f.partial = true }, queueJob},
		"that alone is no reason to look, too": {func(f *facts) { f.partial, f.changed = true, false }, nothingNew},
	} {
		f := facts{
			sighting{Seen: model.Seen{Checksum: "other", Versions: 101}, changed: true},
			state.Deployment{Planned: true, Observed: model.Observed{Fingerprint: "f", ReadAt: now.Add(-time.Hour), Seen: model.Seen{Checksum: "stored", Versions: 100}}},
		}
		c.change(&f)
		if got := decide(f.sighting, f.Deployment, now); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
