// Package report writes status, Events and finalizers to the Kubernetes objects
// that configure Pushboat.
package report

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// Pace is the least time between two reports that other jobs ask for, which
	// bounds the rate of writes however many clusters there are.
	Pace = 500 * time.Millisecond
	// An object is looked at again this often, for what changes without a job of its own.
	whenBusy = 5 * time.Second
	whenIdle = 30 * time.Second
	// A Cluster's status changes only with its check, which asks for a report.
	forCluster = 5 * time.Minute

	requestTimeout = 10 * time.Second
)

// Reporter runs the report jobs. As jobs, they give each object one writer.
type Reporter struct {
	job.Services
	Config *config.Kubernetes
	Core   typedcore.CoreV1Interface
	// Gathered, if set, is the Secret in which receivers find the webhook secrets.
	Gathered model.Name
}

// Handle runs a job of the kind state.ReportJob.
func (r *Reporter) Handle(ctx context.Context, queued *queue.Job) error {
	_, subject := state.SplitKey(queued.Key)
	plural, rest, _ := strings.Cut(subject, "/")
	name, _ := model.ParseName(rest)
	var tx queue.Tx
	attempt, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	var busy bool
	var err error
	delay := whenIdle
	switch object := r.Config.Object(plural, name); {
	case plural == "secrets":
		err = r.gather(attempt)
	case object == nil:
		return queued.Finish(ctx, &tx)
	case plural == "clusters":
		busy, err = r.cluster(attempt, name, object)
		delay = forCluster
	case plural == "schedules":
		busy, err = r.schedule(attempt, &tx, name, object)
	case object.GetDeletionTimestamp() != nil:
		var waiting model.Condition
		if waiting, err = r.finalize(attempt, &tx, name, object); !waiting.AwaitsWindow() {
			tx.AddWithin(queue.Background, queued.Key, time.Second)
		}
	default:
		busy, err = r.repo(attempt, name, object)
	}
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		delay = Pace // this worker's copy of the object is out of date
	case err != nil:
		r.Log.Error("cannot write to Kubernetes; retrying", "job", queued.Key, "error", err)
		delay = whenBusy
	case busy:
		delay = whenBusy
	}
	tx.AddWithin(queue.Background, queued.Key, resync.Jitter(delay))
	return queued.Finish(ctx, &tx)
}

// Run queues a report for each object that changes, and for any that has none due, until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	ticker := time.NewTicker(Pace)
	defer ticker.Stop()
	var seen *config.Snapshot
	var swept time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		snapshot := r.Config.Current()
		if snapshot == seen && time.Since(swept) < 2*whenBusy {
			continue
		}
		var tx queue.Tx
		ask := func(key string, changed bool) {
			if changed {
				tx.Add(queue.Background, key)
			} else {
				tx.Revive(queue.Background, key)
			}
		}
		for _, name := range snapshot.RepoNames() {
			ask(state.ReportKey(config.RepoPlural(name), name), seen == nil || seen.Repo(name) == nil || seen.Repo(name).Generation != snapshot.Repo(name).Generation)
		}
		for _, name := range snapshot.DeletingNames() {
			ask(state.ReportKey(config.RepoPlural(name), name), snapshot != seen)
		}
		for _, name := range snapshot.ClusterNames() {
			ask(state.ReportKey("clusters", name), seen == nil || seen.Cluster(name) == nil || seen.Cluster(name).Generation != snapshot.Cluster(name).Generation)
		}
		for _, schedule := range snapshot.Schedules() {
			ask(state.ReportKey("schedules", schedule.Key()), snapshot != seen) // any Cluster or GitRepo may have come to match it
		}
		if r.Gathered.Name != "" {
			ask(state.ReportKey("secrets", r.Gathered), snapshot != seen)
		}
		if r.Queue.Commit(ctx, &tx) == nil { // the runner reports Redis' failures
			seen, swept = snapshot, time.Now()
		}
	}
}
