package converge

import (
	"context"
	"maps"
	"slices"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
)

// Inspection is how a bundle's objects stand after Apply.
type Inspection struct {
	Live apply.Live
	// Rules judge the health of those objects.
	Rules health.Rules
	// Drift describes what differs from git and has not been repaired.
	Drift    string
	Warnings []string
	// AwaitsSibling means that a replica count is kept until another bundle has applied.
	AwaitsSibling bool
}

// Inspect looks the objects over. It hands dropped replica counts to their
// autoscalers, repairs drift if the bundle asks for that, and notes how Jobs have ended.
func (d *Deployment) Inspect(ctx context.Context, b prepare.Bundle, applied Applied) (Inspection, error) {
	inspection, err := d.inspect(ctx, b, applied)
	if err != nil {
		return Inspection{}, err
	}
	inspection.Rules, err = apply.WithClaimFacts(ctx, d.Session.Client, health.RulesOf(b.Options), slices.Collect(maps.Values(inspection.Live))...)
	return inspection, err
}

func (d *Deployment) inspect(ctx context.Context, b prepare.Bundle, applied Applied) (Inspection, error) {
	if applied.Skipped != nil {
		live, err := d.Session.Read(ctx)
		return Inspection{Live: live}, err
	}
	change := applied.change
	var waiting []string
	if !d.Held {
		var err error
		if waiting, err = change.HandOverReplicas(ctx); err != nil {
			return Inspection{}, err
		}
	}
	drift, err := d.findOrRepairDrift(ctx, b, applied)
	if err != nil {
		return Inspection{}, err
	}
	if err := d.Session.FollowRuns(ctx, change.Live(), health.RulesOf(b.Options)); err != nil {
		return Inspection{}, err
	}
	warnings := slices.Concat(Messages(applied.warnings), waiting, change.Warnings())
	return Inspection{Live: change.Live(), Drift: drift, Warnings: warnings, AwaitsSibling: len(waiting) > 0}, nil
}

// Messages words a rendering's warnings, each once.
func Messages(problems []bundle.Problem) (messages []string) {
	for _, problem := range problems {
		if !slices.Contains(messages, problem.Error()) {
			messages = append(messages, problem.Error())
		}
	}
	return messages
}

// correctsDrift reports whether the bundle, or a person, asks for drift to be repaired.
func (d *Deployment) correctsDrift(o bundle.Options) bool { return o.CorrectDrift.Enabled || d.Repair }

func (d *Deployment) findOrRepairDrift(ctx context.Context, b prepare.Bundle, applied Applied) (string, error) {
	drift, err := applied.change.Drift(ctx)
	if err != nil || len(drift) == 0 {
		return "", err
	}
	if !d.correctsDrift(b.Options) || d.Held {
		return drift.String(), nil
	}
	d.Log.Info("repairing drift", "deployment", d.Session.Owner.Deployment.String(), "drift", drift.String())
	if err := applied.change.Repair(ctx, drift); err != nil {
		return "", err
	}
	return "", d.Session.Complete(ctx, d.appliedOf(b, applied.revision)) // replacing an object takes the digest off the record
}

// Fingerprint changes whenever a deploy would have something to do or to report. A check of the
// cluster compares it with the one that the last deploy stored. inCluster is the record's
// fingerprint followed, unless a change is held, by the hash of the cluster's inputs.
//
// The copies' sources hold secrets. inCluster is never stored, so the result gives no means to guess them.
func Fingerprint(snapshot *config.Snapshot, repo model.Name, copies []model.Ref, inCluster string) string {
	sources, err := prepare.Copies(snapshot, repo.Namespace, copies)
	return model.Hash(inCluster, sources, err != nil)[:16]
}
