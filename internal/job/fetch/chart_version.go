package fetch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/chartrepo"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/state"
)

// Git always says where a ref points, but a chart's range has a past. Without polling it stays at the version that it was
// resolved to, and with polling it never goes back: a version that vanishes must not take objects with it. This file holds those rules.

// knownVersion is what a HelmOp's state says of its version, before the chart's server is asked.
type knownVersion struct {
	// version stays in use if the server fails. final means that the server is not asked at all.
	version string
	final   bool
	// running is the newest version in the range that a cluster runs. The server cannot move the HelmOp below it.
	running string
	// offered is model.Source.Offered, which stays true until the server is asked again.
	offered string
}

// recallVersion decides from a HelmOp's stored state.
func recallVersion(repo *config.Repo, stored state.Planning) knownVersion {
	source := stored.Source
	running := runningVersion(repo.Chart, stored.Observed)
	known := knownVersion{running: running}
	if source.ChartHash != "" && source.ChartHash != repo.Chart.Hash {
		return known // a person has asked for another chart or range
	}
	var resolved string
	if source.ChartHash != "" {
		resolved, known.offered = cmp.Or(stored.Held, source.Commit), source.Offered
	}
	known.version = known.atLeastRunning(repo.Chart, resolved)
	neverWorked := source.Failure != nil && running == ""
	known.final = known.version != "" && repo.Spec.DisablePolling && !mustAsk(stored) && !neverWorked
	return known
}

// atLeastRunning returns version, or the running one if that is newer.
func (k knownVersion) atLeastRunning(chart *config.Chart, version string) string {
	if k.running != "" && !model.HasDigest(version) && chartrepo.Newest(chart.Ref().Version, version, k.running) == k.running {
		return k.running
	}
	return version
}

// mustAsk reports whether a person has asked for a sync since the last answer, or Redis may have gone back to an earlier one.
func mustAsk(stored state.Planning) bool {
	source := stored.Source
	return stored.SyncAt.After(source.Synced) || (stored.RewoundAt.After(source.ContactAt) && source.ChartHash != "")
}

// listingAge lets a routine poll use a listing that another HelmOp has got lately. That is never older than its own last answer.
func listingAge(repo *config.Repo, stored state.Planning, now time.Time) time.Duration {
	routine := stored.Source.ChartHash == repo.Chart.Hash && !mustAsk(stored) && stored.Plan.Unconfirmed == 0
	if !routine {
		return 0
	}
	return min(resync.Interval(repo, stored.Head)/4, now.Sub(stored.Source.ContactAt))
}

func runningVersion(chart *config.Chart, observed model.Table[model.Observed]) string {
	id := config.ChartID(chart.Ref())
	versions := map[string]bool{}
	for _, o := range observed.All() {
		if o.Chart.ID == id && !o.Chart.Own {
			versions[o.Chart.Version] = true
		}
	}
	return chartrepo.Newest(chart.Ref().Version, slices.Collect(maps.Keys(versions))...)
}

// recordsWait is how soon the job comes back to see whether the clusters' records have been read.
const recordsWait = 500 * time.Millisecond

// awaitsRecords reports whether a HelmOp's range must not be resolved yet. With no state
// it may be new, or Redis was lost, and then only its clusters know the version.
func (f *fetching) awaitsRecords(ctx context.Context) (bool, error) {
	chart := f.repo.Chart
	if chart == nil || f.repo.Refusal != "" || f.stored.Source.ChartHash != "" || chart.IsArchive() || chart.Ref().Exact() != "" {
		return false, nil
	}
	checks, err := f.Store.Checks(ctx)
	unchecked := func(c *config.Cluster) bool { return checks[c.Key()].At.IsZero() }
	return slices.ContainsFunc(plan.Targeted(f.repo, f.Config.Namespace(f.repo.Namespace)), unchecked), err
}

// olderOffer returns the newest version on the chart's server, unless that is the one in use.
func (o outcome) olderOffer() string {
	if o.repo.Chart == nil || o.head.Object == o.head.Commit {
		return ""
	}
	return o.head.Object
}

// versionWarnings say that the server no longer offers the version which stays in use.
func (o outcome) versionWarnings() []string {
	if o.olderOffer() == "" {
		return nil
	}
	return []string{fmt.Sprintf("version %s stays in use, though the newest that the chart's server now offers is %s: to go back, set that as helm.version",
		o.head.Commit, o.head.Object)}
}
