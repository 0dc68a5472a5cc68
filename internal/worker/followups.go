package worker

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/gitaccess"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/notify"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/report"
	"github.com/pushboat/pushboat/internal/state"
)

// followUps are the jobs that pass a job's result on: the one that writes it to
// its subject's Kubernetes object, and the one that tells whoever the GitRepo names.
func (w *Worker) followUps(snapshot *config.Snapshot, kind state.JobKind, subject string) []job.Next {
	var jobs []job.Next
	writeStatus := func(plural string, name model.Name) {
		if w.parts.Reporter != nil {
			jobs = append(jobs, job.Next{Lane: queue.Changes, Key: state.ReportKey(plural, name), Within: report.Pace})
		}
	}
	tell := func(repo model.Name) {
		if notify.Wanted(snapshot.Repo(repo)) {
			// Each look sums up all of the GitRepo's deployments.
			pace := max(notify.Pace, time.Duration(len(snapshot.Namespace(repo.Namespace).Clusters))*2*time.Millisecond)
			jobs = append(jobs, job.Next{Lane: queue.Background, Key: state.NotifyKey(repo), Within: pace})
		}
	}
	name, isName := model.ParseName(subject)
	deployment, isDeployment := model.ParseDeployment(subject)
	switch {
	case isName && (kind == state.FetchJob || kind == state.PlanJob):
		writeStatus(config.RepoPlural(name), name)
		tell(name)
	case isName && kind == state.NotifyJob:
		writeStatus(config.RepoPlural(name), name)
	case isName && kind == state.CheckJob:
		writeStatus("clusters", name)
	case isDeployment && kind == state.DeployJob:
		tell(deployment.Repo)
	}
	return jobs
}

func (w *Worker) report(ctx context.Context, run *job.Run, _ string) error {
	if w.parts.Reporter == nil {
		return drop(ctx, run)
	}
	return w.parts.Reporter.Handle(ctx, run.Job)
}

func (w *Worker) notify(ctx context.Context, run *job.Run, name model.Name) error {
	if repo := run.Config.Repo(name); notify.Wanted(repo) {
		return w.parts.Notifier.Handle(ctx, run.Job, run.Config, repo, gitaccess.CABundleOf(run.Config, repo))
	}
	state.DeleteLedger(&run.Tx, name)
	return run.Finish(ctx)
}
