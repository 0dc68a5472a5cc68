package pipeline

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/state"
)

// probeMax caps the delay between checks of a cluster that is down. One request
// here stands in for the retries of all its deployments.
const probeMax = 10 * time.Second

// check is a check job. It reads a cluster's records and objects, with one list
// for each kind, and queues the deployments of which anything has changed. It
// never writes to the cluster.
func (t *task) check(ctx context.Context, name model.Name) error {
	if t.Config.Cluster(name) == nil {
		state.DeleteCheck(&t.Tx, name)
		return t.Finish(ctx)
	}
	old, err := t.Store.Check(ctx, name)
	if err != nil {
		return err
	}
	next := model.Check{Endpoint: t.Clusters.Endpoint(t.Config, name), ContactAt: old.ContactAt}
	client, err := t.Clusters.Get(t.Config, name)
	if err == nil {
		err = t.Guard(func() error { return t.survey(ctx, name, client, old, &next) })
		next.ContactAt = model.Later(old.ContactAt, client.LastContact())
	}
	if err := t.Interrupted(ctx, err); err != nil {
		return err
	}

	next.At = time.Now()
	delay := resync.Jitter(t.DriftInterval)
	switch unreachable := kube.Unreachable(err); {
	case unreachable != nil:
		next.Failure = t.Failure(old.Failure, model.Unreachable, job.UnreachableMessage(unreachable, next.ContactAt))
		delay = min(time.Until(next.Failure.Retry), probeMax)
		next.Failure.Retry = next.At.Add(delay)
	case err != nil:
		next.Failure = t.Failure(old.Failure, model.Failed, err.Error())
		delay = time.Until(next.Failure.Retry)
	case old.At.IsZero():
		delay = resync.Spread(t.DriftInterval)
	}
	state.PutCheck(&t.Tx, name, next)
	t.Tx.AddWithin(queue.Background, t.Job.Key, delay)
	return t.Finish(ctx)
}

func (t *task) survey(ctx context.Context, name model.Name, client *kube.Client, old model.Check, next *model.Check) error {
	// Read first: what is observed after the records were listed is newer than they are.
	ids, err := t.Store.Hosted(ctx, name)
	if err != nil {
		return err
	}
	began := time.Now()
	list, err := apply.Records(ctx, client, t.Installation, name)
	if err != nil {
		return err
	}
	fingerprints, strays, err := apply.Survey(ctx, client, t.Installation, name, list)
	if err == nil {
		err = t.addSurroundings(ctx, client, list, fingerprints)
	}
	if err != nil {
		return err
	}
	next.Strays = confirm(strays, old.Strays)
	// Asked here so that deploy jobs seldom have to.
	if _, err := client.DefaultUser(ctx, cmp.Or(t.Config.Cluster(name).Spec.AgentNamespace, kube.DefaultAgentNamespace), "", t.DriftInterval/2); err != nil {
		return err
	}
	hosted, records := map[model.Deployment]bool{}, map[model.Deployment]*apply.Record{}
	for _, id := range ids {
		hosted[id] = true
	}
	for _, r := range list {
		if owner, _ := model.ParseOwner(r.Owner); owner.Installation == t.Installation && owner.ClusterName() == name {
			if records[owner.Deployment] = r; !hosted[owner.Deployment] {
				ids = append(ids, owner.Deployment)
			}
		}
	}
	stored, err := t.Store.Observations(ctx, ids)
	if err != nil {
		return err
	}
	for i, id := range ids {
		s, r := stored[i], records[id]
		if r != nil && (!s.Seen || !hosted[id]) {
			state.PutFound(&t.Tx, id, model.Observed{At: time.Now(), Dir: r.Dir, Commit: r.Commit, Recorded: true, RemovalHeld: r.Held, Needs: r.Needs})
			state.PutNeeds(&t.Tx, id.Repo, r.Needs)
			t.Tx.Add(queue.Changes, state.PlanKey(id.Repo))
		}
		if old.Failure != nil && t.Tx.First(state.PlanKey(id.Repo)) {
			t.Tx.Add(queue.Changes, state.PlanKey(id.Repo)) // its commit may be ready now
		}
		changed := s.Observed.Recorded && r == nil
		if r != nil && s.Observed.Fingerprint != "" {
			changed = s.Observed.Fingerprint != t.fingerprint(id, s.Observed, fingerprints[r.Owner])
		}
		if s.Planned && needsLook(s.Observed, changed, old, began) {
			t.Tx.Add(queue.Bulk, state.DeployKey(id))
		}
	}
	return nil
}

// needsLook reports whether a check that began at a time, and follows previous, is to queue a deployment's job.
func needsLook(o model.Observed, changed bool, previous model.Check, began time.Time) bool {
	switch {
	case o.Failure != nil: // it has its own retries, which only the cluster's return cuts short
		return previous.Failure != nil || o.Failure.State == model.Unreachable
	case o.ReadAt.After(began): // its own job has looked more recently, and the next check compares with that
		return false
	}
	// What a removal would delete may depend on another bundle, which a check cannot judge.
	return changed || (o.Leftover != nil && o.Leftover.Awaited)
}

const maxStrays = 20

func confirm(strays, earlier []model.Stray) []model.Stray {
	strays = strays[:min(len(strays), maxStrays)]
	for i, stray := range strays {
		strays[i].Confirmed = slices.ContainsFunc(earlier, func(e model.Stray) bool { return e.Object == stray.Object })
	}
	return strays
}

// addSurroundings completes the records' fingerprints, to what each one's deploy job would now find.
func (t *task) addSurroundings(ctx context.Context, client *kube.Client, records []*apply.Record, fingerprints map[string]string) (err error) {
	var served kube.Served
	if slices.ContainsFunc(records, func(r *apply.Record) bool { return r.Capabilities }) {
		if served, err = client.Served(ctx, t.Job.QueuedAt); err != nil {
			return err
		}
	}
	// A revision that a dead worker's last request left pending changes no object and no record.
	pending, err := helm.Pending(ctx, client, records)
	if err != nil {
		return err
	}
	versions, err := inputVersions(ctx, client, records)
	for _, r := range records {
		fingerprints[r.Owner] += surroundings(r.Applied, served.With(r.ExtensionKinds), versions)
		if pending[r.Owner] {
			fingerprints[r.Owner] += "pending"
		}
	}
	return err
}
