package server

import (
	"context"
	"fmt"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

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

// syncRepo brings forward a GitRepo's poll, its retries, and the checks of its clusters.
func (a *API) syncRepo(ctx context.Context, name model.Name, by string) (model.ControlReply, error) {
	stored, err := a.Store.Repo(ctx, name)
	if err != nil {
		return model.ControlReply{}, err
	}
	checks, retries := map[string]bool{}, map[string]bool{}
	for slot := range stored.Desired {
		d := model.Deployment{Repo: name, Slot: slot}
		if a.configured(d.ClusterName()) {
			checks[state.CheckKey(d.ClusterName())] = true
			if stored.Observed[slot].Failure != nil {
				retries[state.DeployKey(d)] = true
			}
		}
	}
	var tx queue.Tx
	now := time.Now()
	state.NoteSync(&tx, name, now)
	state.PutEvent(&tx, name, model.Event{Time: now, Step: model.WasSynced, By: by})
	tx.Add(queue.Changes, state.FetchKey(name))
	tx.Add(queue.Changes, state.PlanKey(name))
	addJobs(&tx, retries)
	addJobs(&tx, checks)

	reply := model.ControlReply{Result: model.ControlDone, Message: fmt.Sprintf(
		"queued a look at git for GitRepo %s (clusters to check: %d, deployments to retry: %d)", name, len(checks), len(retries))}
	controls, _ := a.Config.Current().Controls(model.Subject{Kind: model.GitRepoKind, Name: name})
	if controls.Paused {
		reply.Warnings = append(reply.Warnings, "it is paused, so changes stay held until it is resumed")
	}
	if controls.Pin != nil {
		reply.Warnings = append(reply.Warnings, "it stays pinned to commit "+model.Short(controls.Pinned())+" until it is resumed")
	}
	return reply, a.Queue.Commit(ctx, &tx)
}

// syncCluster brings forward a Cluster's check, and the retries of all that is deployed there.
func (a *API) syncCluster(ctx context.Context, name model.Name, by string) (model.ControlReply, error) {
	hosted, err := a.Store.Hosted(ctx, name)
	if err != nil {
		return model.ControlReply{}, err
	}
	stored, err := a.Store.Deployments(ctx, hosted...)
	if err != nil {
		return model.ControlReply{}, err
	}
	var tx queue.Tx
	snapshot := a.Config.Current()
	told, retries := map[model.Name]bool{}, map[string]bool{}
	for i, d := range hosted {
		if stored[i].Planned && stored[i].Observed.Failure != nil {
			retries[state.DeployKey(d)] = true
		}
		if !told[d.Repo] && snapshot.Repo(d.Repo) != nil {
			told[d.Repo] = true
			state.PutEvent(&tx, d.Repo, model.Event{Time: time.Now(), Step: model.WasSynced, Cluster: name.Name, By: by})
		}
	}
	tx.Add(queue.Changes, state.CheckKey(name))
	addJobs(&tx, retries)

	reply := model.ControlReply{Result: model.ControlDone, Message: fmt.Sprintf("queued a check of Cluster %s (deployments to retry: %d)", name, len(retries))}
	if controls, _ := snapshot.Controls(model.Subject{Kind: model.ClusterKind, Name: name}); controls.Paused {
		reply.Warnings = append(reply.Warnings, "it is paused, so changes stay held until it is resumed")
	}
	return reply, a.Queue.Commit(ctx, &tx)
}
