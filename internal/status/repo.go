package status

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/resync"
)

// Repo is the status of a GitRepo, or of a HelmOp. That has its chart's versions for commits, and its range for Ref.
type Repo struct {
	// Kind and Chart are set only for a HelmOp. Chart is empty where URL says it all.
	Kind      string      `json:"kind,omitempty"`
	Chart     string      `json:"chart,omitempty"`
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
	// RefusedWebhooks is only for those who may see refused deliveries.
	RefusedWebhooks *Refusals `json:"refusedWebhooks,omitempty"`
	// PollOverdue and WebhooksMissed are also among the Warnings.
	PollOverdue    bool     `json:"pollOverdue"`
	WebhooksMissed bool     `json:"webhooksMissed"`
	Deployments    Counts   `json:"deployments"`
	Warnings       []string `json:"warnings,omitempty"`
	// Paused and Pinned repeat the configuration. Pinned is a commit.
	Paused bool   `json:"paused,omitempty"`
	Pinned string `json:"pinned,omitempty"`
	PauseFields
	// Override is set while its changes pass every Schedule.
	Override model.Terms `json:"override,omitzero"`
	// Rollouts are the first few staged rollouts under way, halted ones first.
	Rollouts []model.Rollout `json:"rollouts,omitempty"`
	// Offline is set if any deployment is Unreachable, though State may be worse.
	Offline *Offline `json:"offline,omitempty"`
	// Problems are the first few causes that pods and events give, each with the number of clusters that have it.
	Problems []ProblemCount `json:"problems,omitempty"`
	// Kept says which objects have left git and were not deleted, newest first.
	Kept []string `json:"kept,omitempty"`
	// Blamed is the State and Detail of the deployment that Message is about. It is zero if Message is the GitRepo's own.
	Blamed model.Condition `json:"-"`
}

// Key is the name under which it is always found.
func (r Repo) Key() model.Name {
	if r.Kind != "" {
		return model.HelmOpName(r.Namespace, r.Name)
	}
	return model.Name{Namespace: r.Namespace, Name: r.Name}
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

// overdueAfter is how late a poll must be to be reported.
const overdueAfter = 10 * time.Second

const maxWarnings = 100

// Repo sums the GitRepo up.
func (v View) Repo(repo *config.Repo, secrets config.WebhookSecrets) Repo {
	source, plan := v.State.Source, v.State.Plan
	out := Repo{
		Namespace: repo.Namespace, Name: repo.Key().Object().Name, URL: config.WithoutCredentials(repo.Spec.Repo), Ref: source.Ref,
		Commit: source.Commit, ReadyCommit: plan.ReadyCommit, Kept: v.State.Kept, Paused: repo.Spec.Paused, Rollouts: plan.Rollouts,
		LastChecked: source.CheckedAt, NextCheck: source.NextCheck, LastWebhook: v.State.HookAt,
		PollOverdue:    !source.NextCheck.IsZero() && v.Now.Sub(source.NextCheck) > overdueAfter,
		WebhooksMissed: resync.WebhooksMissed(v.State.Head),
	}
	if repo.Chart != nil {
		out.Kind = repo.Key().RepoKind()
		if ref := repo.Chart.Ref(); ref.Repo != "" {
			out.Chart = ref.Chart
		}
	}
	out.PauseFields, out.Override = pauseFieldsOf(repo.Controls()), repo.Controls().OverrideTerms()
	if repo.Spec.Pin != nil {
		out.Pinned = repo.Spec.Pin.Commit
	}
	out.Warnings = slices.Concat(v.warnings(out), v.State.Undelivered, source.Warnings, plan.Warnings)

	worst := model.Condition{State: model.Ready}
	consider := func(c model.Condition, failures int, retry time.Time) {
		if c.State.Worse(worst.State) {
			worst = c
			out.NextRetry = retry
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
	out.Warnings = append(out.Warnings, t.warnings...)
	out.Deployments, out.Offline = t.counts, t.offline
	out.Problems = t.problems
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
	out.State, out.Message = worst.State, worst.Message
	if out.State == model.Ready {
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
	case source.SourceHash != repo.SourceHash:
		return "waiting for a worker to read the repository"
	case !source.ScanIsTrusted(source.SignersHash): // not repo's, since a receiver may have no right to read the keys
		return "waiting for a commit with a trusted signature"
	case plan.Commit != source.Commit || plan.Scan != source.Scan || plan.Entries != v.State.Desired.Len():
		return "waiting for a worker to plan " + model.CommitTitle(source.Commit)
	case plan.Config != repo.PlanHash:
		return "waiting for a worker to plan this configuration"
	}
	return ""
}

func (v View) warnings(r Repo) []string {
	var warnings []string
	if r.PollOverdue {
		warnings = append(warnings, "the poll due at "+r.NextCheck.UTC().Format(time.RFC3339)+" is overdue: no worker is running, or "+v.Name.ServerNoun()+" is slow to answer")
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
