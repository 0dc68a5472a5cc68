package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// SyncScope narrows a sync to the deployments of one bundle, on one Cluster, or both.
type SyncScope struct {
	Bundle string `json:"bundle,omitempty"`
	// Cluster is only for the sync of a GitRepo.
	Cluster string `json:"cluster,omitempty"`
}

func (s SyncScope) narrowed() bool { return s != SyncScope{} }

func (s SyncScope) covers(slot model.Slot) bool {
	return (s.Bundle == "" || s.Bundle == slot.Bundle) && (s.Cluster == "" || s.Cluster == slot.Cluster)
}

// String reads " of bundle web on cluster eu", with whichever parts are set.
func (s SyncScope) String() (text string) {
	if s.Bundle != "" {
		text += fmt.Sprintf(" of bundle %.100q", s.Bundle)
	}
	if s.Cluster != "" {
		text += fmt.Sprintf(" on cluster %.100q", s.Cluster)
	}
	return text
}

// event is the history's entry for a sync.
func (s SyncScope) event(by string) model.Event {
	e := model.Event{Time: time.Now(), Step: model.WasSynced, Cluster: s.Cluster, By: by}
	if s.Bundle != "" {
		e.Message = "bundle " + s.Bundle
	}
	return e
}

// syncWork is what a sync finds to do, and to say, among the deployments that it covers.
type syncWork struct {
	covered         int
	checks, retries map[string]bool
	drifted         []model.Deployment
	// rolledBack is "GitRepo" or "HelmOp" if an automatic rollback keeps a change from a deployment of one.
	rolledBack string
}

func newSyncWork() *syncWork { return &syncWork{checks: map[string]bool{}, retries: map[string]bool{}} }

func (w *syncWork) add(id model.Deployment, desired model.Desired, o model.Observed) {
	w.covered++
	w.checks[state.CheckKey(id.ClusterName())] = true
	if awaitsAnotherLook(o) || o.Ailment(desired).State != "" {
		w.retries[state.DeployKey(id)] = true
	}
	if o.Applied(desired) && o.Health.State == model.Drifted {
		w.drifted = append(w.drifted, id)
	}
	if desired.Rejected().Digest != "" {
		w.rolledBack = id.Repo.RepoKind()
	}
}

// awaitsAnotherLook reports whether a deployment's job comes back by itself, which may be minutes away.
func awaitsAnotherLook(o model.Observed) bool {
	unready := o.Health.State == model.Progressing || o.Health.State == model.Waiting || o.Unfinished
	return o.Failure != nil || unready || o.PruneWait.Message != ""
}

// A sync that starts more jobs of a kind than fewJobs must not delay small changes.
const fewJobs = 20

func addJobs(tx *queue.Tx, keys map[string]bool) {
	lane := queue.Changes
	if len(keys) > fewJobs {
		lane = queue.Bulk
	}
	for key := range keys {
		tx.Add(lane, key)
	}
}

// syncWarnings say what someone may expect of a sync, and it does not do.
func (a *API) syncWarnings(subject model.Subject, scope SyncScope, w *syncWork) (warnings []string) {
	controls, _ := a.Config.Current().Controls(subject)
	if controls.Paused {
		warnings = append(warnings, "it is paused"+controls.PauseTerms().Text()+", so changes stay held until "+pauseEnd(controls.PauseTerms()))
	}
	if controls.Pin != nil {
		warnings = append(warnings, "it stays pinned to "+model.CommitTitle(controls.Pinned())+" until it is resumed")
	}
	if scope.narrowed() && w.rolledBack != "" {
		warnings = append(warnings, "a change that was rolled back automatically stays so; a sync of the whole "+w.rolledBack+" sends it out again")
	}
	if len(w.drifted) > 0 {
		first := slices.MinFunc(w.drifted, func(a, b model.Deployment) int { return strings.Compare(a.String(), b.String()) })
		warnings = append(warnings, fmt.Sprintf("a sync leaves drift as it is (%s drifted); to undo the edits, run `pushboat repair %s --bundle %s --cluster %s`",
			model.Plural(len(w.drifted), "deployment"), first.Repo, first.Bundle, first.Cluster))
	}
	return warnings
}

func pauseEnd(terms model.Terms) string {
	if terms.Until.IsZero() {
		return "it is resumed"
	}
	return "it expires or is resumed"
}

// syncRepo brings forward a GitRepo's poll, and the retries and the cluster checks of the deployments in scope.
func (a *API) syncRepo(ctx context.Context, name model.Name, scope SyncScope, by string) (model.ControlReply, error) {
	stored, err := a.Store.Repo(ctx, name)
	if err != nil {
		return model.ControlReply{}, err
	}
	w := newSyncWork()
	for slot, desired := range stored.Desired.All() {
		if id := (model.Deployment{Repo: name, Slot: slot}); scope.covers(slot) && a.configured(id.ClusterName()) {
			w.add(id, desired, stored.Observed.At(slot))
		}
	}
	if scope.narrowed() && w.covered == 0 {
		return model.ControlReply{}, refuse(http.StatusNotFound, "%s has no deployment%s", name.RepoTitle(), scope)
	}
	var tx queue.Tx
	event := scope.event(by)
	if !scope.narrowed() {
		state.NoteSync(&tx, name, event.Time) // this frees every bundle that was rolled back
	}
	state.PutEvent(&tx, name, event)
	tx.Add(queue.Changes, state.FetchKey(name))
	tx.Add(queue.Changes, state.PlanKey(name))
	addJobs(&tx, w.retries)
	addJobs(&tx, w.checks)

	return model.ControlReply{
		Result:   model.ControlDone,
		Message:  fmt.Sprintf("queued a look at %s for %s (clusters to check: %d, deployments to retry: %d)", name.ServerNoun(), name.RepoTitle(), len(w.checks), len(w.retries)),
		Warnings: a.syncWarnings(model.Subject{Kind: model.GitRepoKind, Name: name}, scope, w),
	}, a.Queue.Commit(ctx, &tx)
}

// syncCluster brings forward a Cluster's check, and the retries of the deployments there that are in scope.
func (a *API) syncCluster(ctx context.Context, name model.Name, scope SyncScope, by string) (model.ControlReply, error) {
	hosted, err := a.Store.Hosted(ctx, name)
	if err != nil {
		return model.ControlReply{}, err
	}
	hosted = slices.DeleteFunc(hosted, func(id model.Deployment) bool { return !scope.covers(id.Slot) })
	if scope.narrowed() && len(hosted) == 0 {
		return model.ControlReply{}, refuse(http.StatusNotFound, "Cluster %s has no deployment%s", name, scope)
	}
	stored, err := a.Store.Deployments(ctx, hosted...)
	if err != nil {
		return model.ControlReply{}, err
	}
	var tx queue.Tx
	snapshot, w, told := a.Config.Current(), newSyncWork(), map[model.Name]bool{}
	event := SyncScope{Bundle: scope.Bundle, Cluster: name.Name}.event(by)
	for i, id := range hosted {
		if stored[i].Planned {
			w.add(id, stored[i].Desired, stored[i].Observed)
		}
		if !told[id.Repo] && snapshot.Repo(id.Repo) != nil {
			told[id.Repo] = true
			state.PutEvent(&tx, id.Repo, event)
		}
	}
	tx.Add(queue.Changes, state.CheckKey(name))
	addJobs(&tx, w.retries)

	return model.ControlReply{
		Result:   model.ControlDone,
		Message:  fmt.Sprintf("queued a check of Cluster %s (deployments to retry: %d)", name, len(w.retries)),
		Warnings: a.syncWarnings(model.Subject{Kind: model.ClusterKind, Name: name}, scope, w),
	}, a.Queue.Commit(ctx, &tx)
}
