package check

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/converge"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// survey is what a cluster held at one time.
type survey struct {
	began   time.Time
	records []*apply.Record
	// fingerprints and inputs hold, by each record's owner, the cluster's two parts of a converge.Fingerprint.
	fingerprints, inputs map[string]string
	// strays carry Pushboat's mark, and are in no record.
	strays []model.Stray
}

// check lists the job's steps, and returns the strays to report.
func (c *checking) check(ctx context.Context) ([]model.Stray, error) {
	if err := c.probeIfDown(ctx); err != nil {
		return nil, err
	}
	// This comes before the survey, so that a deployment which is added meanwhile does not look as if it had lost its record.
	hosted, err := c.Store.Hosted(ctx, c.name)
	if err != nil {
		return nil, err
	}
	s, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	strays := confirm(s.strays, c.previous.Strays)
	// The client remembers the answer, so that deploy jobs seldom have to ask.
	agentNamespace := cmp.Or(c.Config.Cluster(c.name).Spec.AgentNamespace, kube.DefaultAgentNamespace)
	if _, err := c.client.DefaultUser(ctx, agentNamespace, "", c.handler.DriftInterval/2); err != nil {
		return strays, err
	}
	return strays, c.queueChanged(ctx, hosted, s)
}

func (c *checking) survey(ctx context.Context) (s survey, err error) {
	s.began = c.Clock.Now()
	if s.records, err = apply.Records(ctx, c.client, c.handler.Installation, c.name); err != nil {
		return s, err
	}
	if s.fingerprints, s.strays, err = apply.Survey(ctx, c.client, c.handler.Installation, c.name, s.records); err != nil {
		return s, err
	}

	var served kube.Served
	if slices.ContainsFunc(s.records, func(r *apply.Record) bool { return r.Capabilities }) {
		if served, err = c.client.Served(ctx, c.Job.QueuedAt); err != nil {
			return s, err
		}
	}
	// A revision that a dead worker's last request left pending changes no object and no record.
	pending, err := helm.Pending(ctx, c.client, s.records)
	if err != nil {
		return s, err
	}
	var sources []model.Ref
	for _, r := range s.records {
		sources = append(sources, r.Inputs...)
	}
	versions, err := prepare.Versions(ctx, c.client, sources)
	s.inputs = map[string]string{}
	for _, r := range s.records {
		s.inputs[r.Owner] = prepare.HashClusterInputs(r.Capabilities, served.With(r.ExtensionKinds), r.Inputs, versions)
		if pending[r.Owner] {
			s.inputs[r.Owner] += "pending"
		}
	}
	return s, err
}

// inCluster is what a deployment's job would find of its record.
func (s survey) inCluster(r *apply.Record, observed model.Observed) string {
	if observed.Outgoing != nil { // nothing is rendered while its change is held
		return s.fingerprints[r.Owner]
	}
	return s.fingerprints[r.Owner] + s.inputs[r.Owner]
}

// queueChanged compares a survey with what Redis says of the cluster's deployments.
func (c *checking) queueChanged(ctx context.Context, ids []model.Deployment, s survey) error {
	hosted := map[model.Deployment]bool{}
	for _, id := range ids {
		hosted[id] = true
	}
	records := map[model.Deployment]*apply.Record{}
	for _, r := range s.records {
		owner, _ := model.ParseOwner(r.Owner)
		if owner.Installation != c.handler.Installation || owner.ClusterName() != c.name {
			continue
		}
		records[owner.Deployment] = r
		if !hosted[owner.Deployment] {
			ids = append(ids, owner.Deployment)
		}
	}
	stored, err := c.Store.Observations(ctx, ids)
	if err != nil {
		return err
	}

	replan := map[model.Name]model.Deployment{} // one of each GitRepo's
	for i, id := range ids {
		observed, r := stored[i].Observed, records[id]
		unknownToRedis := r != nil && (!stored[i].Seen || !hosted[id])
		if unknownToRedis {
			state.PutFound(&c.Tx, id, model.Observed{At: c.Clock.Now(), Dir: r.Dir, Commit: r.Commit, Chart: r.Chart, Recorded: true, RemovalHeld: r.Held, Needs: r.Needs})
			state.PutNeeds(&c.Tx, id.Repo, r.Needs)
		}
		// With the cluster's return, the GitRepo's commit may be ready.
		if unknownToRedis || c.previous.Failure != nil {
			replan[id.Repo] = id
		}
		changed := observed.Recorded && r == nil
		if r != nil && observed.Fingerprint != "" {
			changed = observed.Fingerprint != converge.Fingerprint(c.Config, id.Repo, observed.Copies, s.inCluster(r, observed))
		}
		if stored[i].Planned && needsLook(observed, changed, c.previous, s.began) {
			c.Tx.Add(queue.Bulk, state.DeployKey(id))
		}
	}
	for _, id := range replan {
		if err := c.queuePlan(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// queuePlan keeps the pace of a rollout's results, as thousands of checks may have such news: a first install looks like a lost observation.
func (c *checking) queuePlan(ctx context.Context, id model.Deployment) error {
	stored, err := c.Store.Deployment(ctx, id)
	if err == nil {
		c.Tx.AddWithin(queue.Changes, state.PlanKey(id.Repo), job.PlanDelay(stored))
	}
	return err
}

// needsLook reports whether a check that began at a time, and follows previous, is to queue a deployment's job.
func needsLook(o model.Observed, changed bool, previous model.Check, began time.Time) bool {
	switch {
	case o.Failure != nil: // the cluster's return cuts its retries short, and one that is Unreachable has no others
		return previous.Failure != nil || o.Failure.State == model.Unreachable
	case o.ReadAt.After(began): // its own job has looked more recently, and the next check compares with that
		return false
	}
	// What a removal would delete may depend on another bundle, which a check cannot judge.
	return changed || (o.Leftover != nil && o.Leftover.Awaited)
}

const maxStrays = 20

// confirm marks the strays that the check before found too. One sighting may be of a write in progress.
func confirm(strays, earlier []model.Stray) []model.Stray {
	strays = strays[:min(len(strays), maxStrays)]
	for i, stray := range strays {
		strays[i].Confirmed = slices.ContainsFunc(earlier, func(e model.Stray) bool { return e.Object == stray.Object })
	}
	return strays
}
