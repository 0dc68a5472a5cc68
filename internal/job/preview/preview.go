// Package preview is the preview job: it says what a commit would change, and changes nothing.
// It fetches, plans, prepares and decides with the code of the other jobs, and
// asks the clusters for dry runs where a deploy would write.
package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/job/fetch"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/state"
)

// A worker runs few previews at once, and each asks few clusters at once, so that deploys always find room.
const (
	previewsAtOnce = 2
	clustersAtOnce = 8
)

var errTimeLimit = fmt.Errorf("the preview reached its limit of %s: narrow it with --cluster", diff.MaxWork)

// Handler runs preview jobs. Its settings are those of the plan and deploy jobs.
type Handler struct {
	Fetch         *fetch.Handler
	Clusters      *kube.Pool
	Renderer      prepare.Renderer
	Installation  string
	Safety        plan.Safety
	DriftInterval time.Duration
	WidenTargets  bool
	ChartDNS      bool

	running atomic.Int32
}

// previewing is one run of the job.
type previewing struct {
	*job.Run
	handler  *Handler
	call     state.Call
	request  diff.Request
	repo     *config.Repo
	renderer prepare.Renderer
	changes  diff.Collector
}

// Run makes one preview, and stores it for whoever asked.
func (h *Handler) Run(ctx context.Context, run *job.Run, call state.Call) error {
	running := h.running.Add(1)
	defer h.running.Add(-1)
	if running > previewsAtOnce {
		return run.Job.Postpone(ctx, 500*time.Millisecond)
	}
	request, requested, err := state.Request[diff.Request](ctx, run.Store, call)
	if err != nil {
		return err
	}
	_, awaited, err := state.Answer[diff.Result](ctx, run.Store, call)
	if err != nil {
		return err
	}
	if !requested && !awaited {
		return run.Finish(ctx)
	}

	p := &previewing{Run: run, handler: h, call: call, request: request, repo: run.Config.Repo(call.Subject), renderer: limit(h.Renderer)}
	work, cancel := context.WithTimeoutCause(kube.ReadOnly(ctx), diff.MaxWork, errTimeLimit)
	defer cancel()
	var result diff.Result
	err = run.Guard(func() (err error) {
		if !requested {
			return fmt.Errorf("no worker had room for the preview within %s: ask for it again", diff.MaxWait)
		}
		result, err = p.preview(work)
		return err
	})
	if stop := cmp.Or(run.Interrupted(ctx, err), context.Cause(ctx)); stop != nil {
		return stop
	}

	result.ID, result.Namespace, result.Name = call.ID, call.Subject.Namespace, call.Subject.Name
	result.Ref = cmp.Or(result.Ref, request.Ref)
	if err != nil {
		result.Errors = append(result.Errors, cmp.Or(context.Cause(work), err).Error())
	}
	result.Errors, result.Warnings = run.Warnings(result.Errors), run.Warnings(result.Warnings)
	p.changes.Conclude(&result)
	state.PutAnswer(&run.Tx, call, result, diff.Retention)
	return run.Finish(ctx)
}

// preview lists the job's steps. After an error, the result holds what was found until then.
func (p *previewing) preview(ctx context.Context) (result diff.Result, err error) {
	if p.repo == nil {
		return result, fmt.Errorf("there is no %s", p.call.Subject.RepoTitle())
	}
	if p.repo.Refusal != "" {
		return result, errors.New(p.repo.Refusal)
	}
	trial, err := p.fetch(ctx)
	result = diff.Result{Ref: trial.Ref, Commit: trial.Commit, Warnings: trial.Warnings, Errors: trial.Errors}
	if err != nil {
		return result, err
	}
	current, err := p.readCurrent(ctx)
	if err != nil {
		return result, err
	}
	planned := p.plan(trial.Scan, current.installed)
	slots := p.slotsByCluster(planned.Desired)

	result.Errors = append(result.Errors, planned.Errors...)
	result.Warnings = slices.Concat(result.Warnings, current.warnings, planned.Warnings)
	for _, cluster := range p.request.Clusters {
		if slots[cluster] == nil {
			result.Warnings = append(result.Warnings, fmt.Sprintf("the %s has nothing on cluster %s, and would put nothing there", p.call.Subject.RepoKind(), cluster))
		}
	}
	proposed := proposal{desired: planned.Desired, parts: planned.Parts, files: trial.Files}
	result.Clusters = p.compare(ctx, slots, proposed, current.stored, (*clusterPreview).collect)
	return result, nil
}

func (p *previewing) fetch(ctx context.Context) (fetch.Trial, error) {
	stored, err := p.Store.Planning(ctx, p.repo.Key(), state.Prompt)
	if err != nil {
		return fetch.Trial{}, err
	}
	return p.handler.Fetch.Try(ctx, p.Run, fetch.TrialRequest{
		Repo: p.repo, Ref: p.request.Ref, Checkout: p.request.Checkout, CheckoutID: p.call.ID, Stored: stored.Scan, Observed: stored.Observed,
	})
}

// plan starts from no earlier plan, and with no delay for removals, so that it shows where the commit would end.
func (p *previewing) plan(scan *state.Scan, installed map[model.Slot]model.Observed) plan.Output {
	h, namespace := p.handler, p.repo.Namespace
	return plan.Make(plan.Input{
		Now: p.Clock.Now(), Repo: p.repo, Namespace: p.Config.Namespace(namespace), Endpoints: h.Clusters.Endpoints(p.Config, namespace),
		Commit: scan.Commit, Scan: scan.Scan, Charts: scan.Charts, Observed: model.TableOf(installed),
		Safety: plan.Safety{MassCount: h.Safety.MassCount, MassPercent: h.Safety.MassPercent}, WidenTargets: h.WidenTargets,
	})
}

func (p *previewing) chosen(cluster string) bool {
	return len(p.request.Clusters) == 0 || slices.Contains(p.request.Clusters, cluster)
}

func (p *previewing) slotsByCluster(desired map[model.Slot]model.Desired) map[string][]model.Slot {
	slots := map[string][]model.Slot{}
	for _, slot := range slices.SortedFunc(maps.Keys(desired), model.Slot.Compare) {
		if p.chosen(slot.Cluster) && desired[slot].Action != model.Orphan {
			slots[slot.Cluster] = append(slots[slot.Cluster], slot)
		}
	}
	return slots
}

// compare previews each cluster, and hands it to collect, several at once. One that fails holds up no other.
func (p *previewing) compare(ctx context.Context, slots map[string][]model.Slot, proposed proposal, stored state.Planning,
	collect func(*clusterPreview, *diff.Masker),
) []diff.Cluster {
	clusters := make([]diff.Cluster, len(slots))
	windows := plan.WindowsOf(p.Config, p.repo.Key(), p.Clock.Now())
	var group errgroup.Group
	group.SetLimit(clustersAtOnce)
	for i, name := range slices.Sorted(maps.Keys(slots)) {
		c := &clusterPreview{run: p, name: name, proposed: proposed, stored: stored}
		c.closed = windows.On(p.Config.Cluster(model.Name{Namespace: p.repo.Namespace, Name: name})).Closed
		group.Go(func() error {
			claim := memory.ClaimOf(ctx).Beside()
			defer claim.Release()
			ctx := memory.WithClaim(ctx, claim)
			err := p.Guard(func() error { return c.preview(ctx, slots[name]) })
			mask := c.masker()
			collect(c, mask)
			clusters[i] = c.outcome(ctx, mask, err)
			return nil
		})
	}
	_ = group.Wait() // the errors are in clusters
	return clusters
}
