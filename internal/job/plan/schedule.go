package plan

import (
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// A plan is made again now and then, which revives any of its jobs that Redis has lost.
	replanBusy = 15 * time.Second
	replanIdle = 5 * time.Minute
	// lookTime is about how long a deploy job takes to read its objects.
	lookTime = 250 * time.Millisecond
)

// nextJobs decides when the plan is made again, and what it asks of other jobs meanwhile.
// A key may come several times: the queue keeps the earliest.
func nextJobs(name model.Name, stored state.Head, out plan.Output, w work, now time.Time) []job.Next {
	return slices.Concat(
		[]job.Next{{Lane: queue.Background, Key: state.PlanKey(name), Within: replanDelay(stored.Entries, out.Desired, w, now)}},
		jobsForRollouts(name, out, now),
		jobsForGit(name, stored, out),
		jobsForPeers(name, out, now),
	)
}

// busyDelay is the time between periodic plans while work is left. It grows with the entries, as the cost of their summary does.
func busyDelay(entries int) time.Duration {
	return min(max(time.Duration(entries)*5*time.Millisecond, replanBusy), replanIdle)
}

// replanDelay is the time until the next periodic plan, or until a delayed removal or pruning is due.
func replanDelay(storedEntries int, desired map[model.Slot]model.Desired, w work, now time.Time) time.Duration {
	delay := replanIdle
	if len(w.starting)+len(w.unfinished) > 0 {
		delay = busyDelay(max(storedEntries, len(desired)))
	}
	for _, d := range desired {
		switch {
		case d.RemoveAt.IsZero():
		case d.RemoveAt.After(now):
			delay = min(delay, d.RemoveAt.Sub(now))
		default:
			delay = min(delay, time.Second) // it is due, and waits for something else
		}
	}
	if delay >= replanBusy {
		return resync.Jitter(delay)
	}
	return delay
}

// jobsForRollouts has the deployments read that a rollout waits for, and plans again after the last of them, or at a deadline.
func jobsForRollouts(name model.Name, out plan.Output, now time.Time) (jobs []job.Next) {
	var last time.Duration
	for slot, at := range out.Looks {
		delay := max(at.Sub(now), 0)
		jobs = append(jobs, job.Next{Lane: queue.Bulk, Key: state.DeployKey(model.Deployment{Repo: name, Slot: slot}), Within: delay})
		last = max(last, delay)
	}
	if len(out.Looks) > 0 {
		jobs = append(jobs, job.Next{Lane: queue.Changes, Key: state.PlanKey(name), Within: last + lookTime})
	}
	if !out.Wake.IsZero() {
		jobs = append(jobs, job.Next{Lane: queue.Changes, Key: state.PlanKey(name), Within: max(out.Wake.Sub(now), 0)})
	}
	return jobs
}

// jobsForGit asks the fetch job for a chart that the plan lacks or that pruning waits for, or to confirm the scan.
func jobsForGit(name model.Name, stored state.Head, out plan.Output) (jobs []job.Next) {
	fetchWorks := stored.Source.Failure == nil // one that fails has its own retries
	newlyUnconfirmed := out.Unconfirmed > stored.Plan.Unconfirmed
	waits := out.Unconfirmed > 0 || out.AwaitsDownload
	switch {
	case newlyUnconfirmed, out.NeedsChart && fetchWorks:
		jobs = append(jobs, job.Next{Lane: queue.Changes, Key: state.FetchKey(name)})
	case waits && fetchWorks:
		jobs = append(jobs, job.Next{Lane: queue.Background, Key: state.FetchKey(name), Within: replanBusy / 3})
	}
	if waits {
		jobs = append(jobs, job.Next{Lane: queue.Background, Key: state.PlanKey(name), Within: replanBusy})
	}
	return jobs
}

// jobsForPeers polls while the plan waits for other GitRepos, as their results do not queue it. It polls less often as the wait grows.
func jobsForPeers(name model.Name, out plan.Output, now time.Time) []job.Next {
	if !out.UsesPeers && !out.AwaitsPeers {
		return nil
	}
	var newest int64 // a generation is also a time
	for _, d := range out.Desired {
		if d.AwaitsDependency || d.Prune.Dependant != "" {
			newest = max(newest, d.Generation)
		}
	}
	waited := now.Sub(time.UnixMilli(newest)).Abs()
	delay := min(200*time.Millisecond+waited/10, 3*time.Second)
	jobs := []job.Next{{Lane: queue.Background, Key: state.PlanKey(name), Within: delay}}
	if out.Lagging != (model.Name{}) {
		jobs = append(jobs, fetchBoth(out.Lagging, name, 5*delay)...)
	}
	return jobs
}

// fetchBoth is for two GitRepos that should be at the same commit and are not. Either may be the one that has missed a push.
func fetchBoth(a, b model.Name, within time.Duration) []job.Next {
	return []job.Next{
		{Lane: queue.Background, Key: state.FetchKey(a), Within: within},
		{Lane: queue.Background, Key: state.FetchKey(b), Within: within},
	}
}
