// Package status turns stored state into what the API and the CLI show.
package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/state"
)

// Page is one page of a list. Next is empty at the end, and otherwise the value
// of the query parameter "next" for the following page.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next"`
	// Warnings are faults in the configuration.
	Warnings []string `json:"warnings,omitempty"`
}

// Repo is the status of a GitRepo.
type Repo struct {
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	URL       string      `json:"url"`
	Ref       string      `json:"ref,omitempty"`
	State     model.State `json:"state"`
	Message   string      `json:"message"`
	// Commit is the newest seen, and ReadyCommit the newest that was ready everywhere.
	Commit      string    `json:"commit"`
	ReadyCommit string    `json:"readyCommit"`
	Failures    int       `json:"failures"`
	NextRetry   time.Time `json:"nextRetry,omitzero"`
	LastChecked time.Time `json:"lastChecked,omitzero"`
	NextCheck   time.Time `json:"nextCheck,omitzero"`
	LastWebhook time.Time `json:"lastWebhook,omitzero"`
	// PollOverdue and WebhooksMissed are also among the Warnings.
	PollOverdue    bool     `json:"pollOverdue"`
	WebhooksMissed bool     `json:"webhooksMissed"`
	Deployments    Counts   `json:"deployments"`
	Warnings       []string `json:"warnings,omitempty"`
	// Paused and Pinned repeat the configuration. Pinned is a commit.
	Paused bool   `json:"paused,omitempty"`
	Pinned string `json:"pinned,omitempty"`
	// Rollouts are the first few staged rollouts under way, halted ones first.
	Rollouts []model.Rollout `json:"rollouts,omitempty"`
	// Kept says which objects have left git and were not deleted, newest first.
	Kept []string `json:"kept,omitempty"`
	// Blamed is the State and Detail of the deployment that Message speaks of. It is zero if Message is the GitRepo's own.
	Blamed model.Condition `json:"-"`
}

// Counts sums up a GitRepo's deployments.
type Counts struct {
	Desired int `json:"desired"`
	Ready   int `json:"ready"`
	// States counts the desired deployments in each state.
	States map[model.State]int `json:"states,omitempty"`
	// Removing counts those that are no longer wanted, and Orphaned those whose Cluster has vanished.
	Removing int `json:"removing,omitempty"`
	Orphaned int `json:"orphaned,omitempty"`
}

// Deployment is the status of one bundle on one cluster.
type Deployment struct {
	Bundle  string      `json:"bundle"`
	Cluster string      `json:"cluster"`
	State   model.State `json:"state"`
	// Commit is the newest commit whose bundle the cluster runs.
	Commit    string       `json:"commit"`
	Message   string       `json:"message"`
	Action    model.Action `json:"action"`
	Path      string       `json:"path,omitempty"`
	Stage     string       `json:"stage,omitempty"`
	Failures  int          `json:"failures"`
	NextRetry time.Time    `json:"nextRetry,omitzero"`
	AppliedAt time.Time    `json:"appliedAt,omitzero"`
	Warnings  []string     `json:"warnings,omitempty"`
	// Detail is Message without the words that say which deployment it is.
	Detail string `json:"-"`
}

// View is everything that one GitRepo's status is made from.
type View struct {
	Name   model.Name
	State  state.Repo
	Checks map[model.Name]model.Check
	Now    time.Time
	// NoWorker means that no worker has been heard from lately.
	NoWorker bool
}

// Deployments lists a GitRepo's deployments by bundle and cluster, orphans included.
func (v View) Deployments() []Deployment { return slices.Clone(v.tally().list) }

// lastCheck is the last check of the Cluster that a slot names.
func (v View) lastCheck(slot model.Slot) model.Check {
	return v.Checks[model.Name{Namespace: v.Name.Namespace, Name: slot.Cluster}]
}

// condition is what a deployment shows, with the failure behind it, if any. A cluster
// that failed its check is in that state for all that run there, which checked reports.
func (v View) condition(slot model.Slot, d model.Desired, o model.Observed) (c model.Condition, failure *model.Failure, checked bool) {
	c = model.ConditionOf(d, o)
	if check := v.lastCheck(slot); check.Failure != nil && check.At.After(o.At) && check.Failure.State.Worse(c.State) {
		return check.Failure.Condition, check.Failure, true
	}
	return c, o.Failure, false
}

func (v View) deployment(slot model.Slot, d model.Desired, o model.Observed) Deployment {
	c, failure, _ := v.condition(slot, d, o)
	if failure == nil && c.State == model.Failed {
		failure = v.State.Source.Failure // a bundle that cannot be read is retried by reading git again
	}
	out := Deployment{
		Bundle: slot.Bundle, Cluster: slot.Cluster, State: c.State, Message: c.Message,
		Commit: o.Commit, Action: d.Action, Path: d.Dir, AppliedAt: o.AppliedAt, Warnings: o.Warnings,
	}
	if d.Staging != nil {
		out.Stage = d.Staging.Stage
	}
	if o.Current(d) {
		out.Commit = cmp.Or(v.State.Plan.Commit, o.Commit)
	}
	if failure != nil {
		out.Failures, out.NextRetry = failure.Count, failure.Retry
	}
	commit := v.State.Plan.Commit
	if d.Behind() && c != d.Staging.Note {
		commit = d.Commit
	} else if r := v.rollout(slot.Bundle); d.Behind() && c.State == model.Waiting && !d.Staging.Asks && r.Message != "" {
		out.Message += ": " + r.Message
	}
	out.Detail = out.Message
	if c.State == model.Failed || c.State == model.Unreachable {
		out.Message = fmt.Sprintf("bundle %s on cluster %s at commit %s: %s", slot.Bundle, slot.Cluster, model.Short(commit), c.Message)
	}
	return out
}

// rollout is zero unless one of the bundle is under way.
func (v View) rollout(bundle string) model.Rollout {
	if i := slices.IndexFunc(v.State.Plan.Rollouts, func(r model.Rollout) bool { return r.Bundle == bundle }); i >= 0 {
		return v.State.Plan.Rollouts[i]
	}
	return model.Rollout{}
}

// overdueAfter is how late a poll must be to be reported.
const overdueAfter = 10 * time.Second

const maxWarnings = 100

// Repo sums the GitRepo up.
func (v View) Repo(repo *config.Repo, secrets config.WebhookSecrets) Repo {
	source, plan := v.State.Source, v.State.Plan
	out := Repo{
		Namespace: repo.Namespace, Name: repo.Name, URL: config.WithoutCredentials(repo.Spec.Repo), Ref: source.Ref,
		Commit: source.Commit, ReadyCommit: plan.ReadyCommit, Kept: v.State.Kept,
		LastChecked: source.CheckedAt, NextCheck: source.NextCheck, LastWebhook: v.State.HookAt,
		PollOverdue:    !source.NextCheck.IsZero() && v.Now.Sub(source.NextCheck) > overdueAfter,
		WebhooksMissed: resync.WebhooksMissed(v.State.Head),
	}
	if out.Paused, out.Rollouts = repo.Spec.Paused, plan.Rollouts; repo.Spec.Pin != nil {
		out.Pinned = repo.Spec.Pin.Commit
	}
	out.Warnings = slices.Concat(v.warnings(out), v.State.Undelivered, source.Warnings, plan.Warnings)

	worst := model.Condition{State: model.Ready}
	consider := func(c model.Condition, failures int, retry time.Time) {
		if c.State.Worse(worst.State) {
			worst, out.NextRetry = c, retry
		}
		out.Failures = max(out.Failures, failures)
	}
	for _, f := range []*model.Failure{source.Failure, plan.Failure} {
		if f != nil {
			consider(f.Condition, f.Count, f.Retry)
		}
	}
	if reason := v.behind(repo); reason != "" {
		consider(model.Condition{State: model.Pending, Message: reason}, 0, time.Time{})
	}
	if pushed := v.State.Pushed(); pushed != "" {
		consider(model.Condition{State: model.Pending, Message: "waiting for a worker to read " + pushed}, 0, time.Time{})
	}
	t := v.tally()
	consider(v.Readiness().Condition, t.failures, t.retry)
	out.Deployments, out.Warnings = t.counts, append(out.Warnings, t.warnings...)
	out.Deployments.States = maps.Clone(t.counts.States)
	if n := out.Deployments.Orphaned; n > 0 {
		out.Warnings = append(out.Warnings, fmt.Sprintf("%d deployments are orphaned on Clusters that are no longer configured", n))
	}
	if _, err := secrets.Of(repo); err != nil {
		out.Warnings = append(out.Warnings, err.Error())
		consider(model.Condition{State: model.Failed, Message: err.Error()}, 0, time.Time{})
	}
	if worst == t.worst {
		out.Blamed = t.blamed
	}
	if out.State, out.Message = worst.State, worst.Message; out.State == model.Ready {
		out.ReadyCommit = out.Commit
	} else if v.NoWorker && (out.State == model.Pending || out.State == model.Progressing) {
		out.Message += noWorker
	}
	return out
}

// noWorker ends the message of whatever waits while there is nobody to move it on.
const noWorker = " (no worker is running)"

// behind says why the deployments do not yet reflect the newest commit and configuration, or returns "".
func (v View) behind(repo *config.Repo) string {
	source, plan := v.State.Source, v.State.Plan
	switch {
	case source.Spec != repo.SourceHash:
		return "waiting for a worker to read the repository"
	case plan.Commit != source.Commit || plan.Scan != source.Scan || plan.Entries != len(v.State.Desired):
		return "waiting for a worker to plan commit " + model.Short(source.Commit)
	case plan.Config != repo.PlanHash:
		return "waiting for a worker to plan this configuration"
	}
	return ""
}

func (v View) warnings(r Repo) []string {
	var warnings []string
	if r.PollOverdue {
		warnings = append(warnings, "the poll due at "+r.NextCheck.UTC().Format(time.RFC3339)+" is overdue: no worker is running, or git is slow to answer")
	}
	if r.WebhooksMissed {
		warnings = append(warnings, "webhooks have stopped arriving: a poll found a commit that none announced. The last came at "+
			r.LastWebhook.UTC().Format(time.RFC3339))
	}
	var strays []string
	for cluster, check := range v.Checks {
		for _, s := range check.Strays {
			if s.Confirmed && s.Repo == v.Name.String() && cluster.Namespace == v.Name.Namespace {
				strays = append(strays, fmt.Sprintf("%s on cluster %s carries the mark of bundle %s but is in no record, so it is left alone", s.Object, cluster.Name, s.Bundle))
			}
		}
	}
	slices.Sort(strays)
	return append(warnings, strays[:min(len(strays), maxWarnings)]...)
}

// Read reads the View of one GitRepo.
func Read(ctx context.Context, store *state.Store, name model.Name) (v View, err error) {
	err = Each(ctx, store, []model.Name{name}, func(found View) { v = found })
	return v, err
}

// Each reads the View of each GitRepo in turn.
func Each(ctx context.Context, store *state.Store, names []model.Name, visit func(View)) error {
	checks, err := store.Checks(ctx)
	if err != nil {
		return err
	}
	workerRuns, err := store.WorkerRuns(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		repo, err := store.Repo(ctx, name)
		if err != nil {
			return err
		}
		visit(View{Name: name, State: repo, Checks: checks, Now: time.Now(), NoWorker: !workerRuns})
	}
	return nil
}
