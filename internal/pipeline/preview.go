package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/job/fetch"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/state"
)

// A worker runs few previews at once, and each takes few of the rendering
// processes, so that deploys always find room.
const (
	previewsAtOnce  = 2
	previewClusters = 8
)

var (
	previewTurns   = make(chan struct{}, previewsAtOnce)
	errPreviewTime = fmt.Errorf("the preview reached its limit of %s: narrow it with --cluster", diff.MaxWork)
)

// previewing is a preview job: say what a commit would change, and change nothing.
type previewing struct {
	*task
	errand  state.Errand
	request diff.Request
	repo    *config.Repo
	stored  state.Planning
	result  diff.Result
	changes diff.Collector
}

func (t *task) preview(ctx context.Context, errand state.Errand) error {
	select {
	case previewTurns <- struct{}{}:
		defer func() { <-previewTurns }()
	default:
		return t.Job.Postpone(ctx, 500*time.Millisecond)
	}
	request, found, err := state.Request[diff.Request](ctx, t.Store, errand)
	if err != nil {
		return err
	}
	if _, answered, err := state.Answer[diff.Result](ctx, t.Store, errand); err != nil {
		return err
	} else if !answered && !found {
		return t.Finish(ctx) // nobody waits for it any more
	}
	t.unstored = newUnstored()
	p := &previewing{task: t, errand: errand, request: request, repo: t.Config.Repo(errand.Subject)}
	p.result = diff.Result{ID: errand.ID, Namespace: errand.Subject.Namespace, Name: errand.Subject.Name, Ref: request.Ref}

	work, cancel := context.WithTimeoutCause(kube.ReadOnly(ctx), diff.MaxWork, errPreviewTime)
	defer cancel()
	if err = fmt.Errorf("no worker had room for the preview within %s: ask for it again", diff.MaxWait); found {
		err = t.Guard(func() error { return p.run(work) })
	}
	if stop := t.Interrupted(ctx, err); stop != nil || ctx.Err() != nil {
		return errors.Join(stop, context.Cause(ctx))
	}
	if err != nil {
		p.result.Errors = append(p.result.Errors, timedOut(work, err).Error())
	}
	p.result.Errors, p.result.Warnings = t.Warnings(p.result.Errors), t.Warnings(p.result.Warnings)
	p.changes.Conclude(&p.result)
	state.PutAnswer(&t.Tx, errand, p.result, diff.Retention)
	return t.Finish(ctx)
}

// timedOut names the limit in place of whatever it has cut short.
func timedOut(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (p *previewing) run(ctx context.Context) error {
	if p.repo == nil {
		return fmt.Errorf("there is no GitRepo %s", p.errand.Subject)
	}
	if p.repo.Refusal != "" {
		return errors.New(p.repo.Refusal)
	}
	fetched, err := p.Store.Fetched(ctx, p.repo.Key())
	if err != nil {
		return err
	}
	trial, err := p.fetch.Try(ctx, p.Run, fetch.TrialRequest{Repo: p.repo, Ref: p.request.Ref, Checkout: p.request.Checkout, CheckoutID: p.errand.ID, Stored: fetched.Scan})
	p.result.Ref, p.result.Commit = cmp.Or(trial.Ref, p.request.Ref), trial.Commit
	p.result.Warnings, p.result.Errors = trial.Warnings, trial.Errors
	if err != nil {
		return err
	}
	scan := trial.Scan
	p.unstored.files = trial.Files
	installed, err := p.installed(ctx)
	if err != nil {
		return err
	}
	out := plan.Make(plan.Input{
		Now: time.Now(), Repo: p.repo, Namespace: p.Config.Namespace(p.repo.Namespace), Endpoints: p.Clusters.Endpoints(p.Config, p.repo.Namespace),
		Commit: scan.Commit, Scan: scan.Scan, Charts: scan.Charts, UnknownPeer: "any", Observed: installed,
		Safety: plan.Safety{MassCount: p.Safety.MassCount, MassPercent: p.Safety.MassPercent}, WidenTargets: p.WidenTargets,
	})
	p.unstored.specs = out.Specs
	p.result.Errors, p.result.Warnings = append(p.result.Errors, out.Errors...), append(p.result.Warnings, out.Warnings...)
	p.compare(ctx, out.Desired)
	return nil
}

func (p *previewing) chosen(cluster string) bool {
	return len(p.request.Clusters) == 0 || slices.Contains(p.request.Clusters, cluster)
}

// installed says which bundles the clusters hold, and nothing of how far a
// rollout has come. Where Redis may not know, it asks the cluster.
func (p *previewing) installed(ctx context.Context) (map[model.Slot]model.Observed, error) {
	checks, err := p.Store.Checks(ctx)
	if err != nil {
		return nil, err
	}
	installed := map[model.Slot]model.Observed{}
	// Read after the checks: a check that has ended has stored all that it found.
	if p.stored, err = p.Store.Planning(ctx, p.repo.Key()); err != nil {
		return nil, err
	}
	for slot, o := range p.stored.Observed {
		if o.Recorded {
			installed[slot] = model.Observed{Recorded: true, Dir: o.Dir, RemovalHeld: o.RemovalHeld}
		}
	}
	clusters := p.Config.Namespace(p.repo.Namespace).Clusters
	records, failures := make([][]*apply.Record, len(clusters)), make([]error, len(clusters))
	var group errgroup.Group
	group.SetLimit(previewClusters)
	for i, cluster := range clusters {
		check, checked := checks[cluster.Key()]
		if !p.chosen(cluster.Name) || (checked && check.Endpoint == p.Clusters.Endpoint(p.Config, cluster.Key()) && !check.ContactAt.IsZero()) {
			continue
		}
		if checked && check.Failure != nil {
			failures[i] = errors.New(check.Failure.Message)
			continue
		}
		group.Go(func() error {
			client, err := p.Clusters.Get(p.Config, cluster.Key())
			if failures[i] = err; err == nil {
				records[i], failures[i] = apply.Records(ctx, client, p.Installation, cluster.Key())
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in failures
	for i, cluster := range clusters {
		if failures[i] != nil {
			p.result.Warnings = append(p.result.Warnings, fmt.Sprintf("what would be uninstalled from cluster %s is not known: %v", cluster.Name, failures[i]))
		}
		for _, r := range records[i] {
			if owner, _ := model.ParseOwner(r.Owner); owner.Repo == p.repo.Key() {
				installed[owner.Slot] = model.Observed{Recorded: true, Dir: r.Dir, RemovalHeld: r.Held}
			}
		}
	}
	return installed, nil
}

// compare previews each cluster. One that fails holds up no other.
func (p *previewing) compare(ctx context.Context, desired map[model.Slot]model.Desired) {
	slots := map[string][]model.Slot{}
	for _, slot := range slices.SortedFunc(maps.Keys(desired), model.Slot.Compare) {
		if p.chosen(slot.Cluster) && desired[slot].Action != model.Orphan {
			slots[slot.Cluster] = append(slots[slot.Cluster], slot)
		}
	}
	for _, cluster := range p.request.Clusters {
		if slots[cluster] == nil {
			p.result.Warnings = append(p.result.Warnings, fmt.Sprintf("the GitRepo has nothing on cluster %s, and would put nothing there", cluster))
		}
	}
	p.result.Clusters = make([]diff.Cluster, len(slots))
	var group errgroup.Group
	group.SetLimit(previewClusters)
	for i, name := range slices.Sorted(maps.Keys(slots)) {
		group.Go(func() error {
			c := p.onCluster(name)
			p.result.Clusters[i] = c.conclude(ctx, p.Guard(func() error { return c.run(ctx, slots[name], desired) }))
			return nil
		})
	}
	_ = group.Wait() // the errors are in the result
}
