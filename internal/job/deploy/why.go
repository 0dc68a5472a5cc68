package deploy

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/cause"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/model"
)

// This file puts into a deployment's message why its objects are not ready.

const (
	// startupTime is how long a change may be unready before a cause is looked for, so that one which is ready promptly costs no more.
	startupTime = 2 * time.Second
	// maxSuspects bounds the unready objects of one bundle that are asked for a cause.
	maxSuspects = 5
	// causeUnknown comes before a note on what could not be read.
	causeUnknown = "cause unknown, as "
)

// finder masks as a deployment's page does, since a pod may quote a short secret, or one line of a long one.
func (d *deploying) finder(moreSecrets ...string) cause.Finder {
	mask := diff.NewMasker(d.Secrets, d.secrets.Values, append(d.secrets.All(), moreSecrets...))
	return cause.Finder{Client: d.client, Redact: mask.Text}
}

// causeIsDue reports whether an object in a state is worth the requests that finding its cause takes.
func (d *deploying) causeIsDue(s model.State) bool {
	was := d.stored.Observed
	return s == model.Failed || (was.Applied(d.stored.Desired) && d.Clock.Since(was.AppliedAt) >= startupTime)
}

// suspects returns the unready objects whose pods or events may tell why, of those that fare worst.
func suspects(unready []apply.Unready) []apply.Unready {
	var found []apply.Unready
	for _, u := range unready {
		if u.State == unready[0].State && u.Live != nil && cause.MayExplain(u.Live) && len(found) < maxSuspects {
			found = append(found, u)
		}
	}
	return found
}

// blame has an assessment name the first of the unready objects that has a cause.
// The first of them all may only be waiting for that one.
func (d *deploying) blame(ctx context.Context, a *assessment, unready []apply.Unready) {
	candidates := suspects(unready)
	culprit, found := unready[0], cause.Finding{}
	justApplied := !a.unchanged && culprit.State != model.Failed // new values from the cluster leave AppliedAt alone
	if d.causeIsDue(culprit.State) && !justApplied && a.skipped == nil {
		for _, u := range candidates {
			if f := d.findCause(ctx, u); f.Problem.Reason != "" || u.Ref == culprit.Ref {
				culprit, found = u, f
			}
			if found.Problem.Reason != "" {
				break
			}
		}
	}
	c := withCause(culprit, found, d.stored.Observed)
	if found != (cause.Finding{}) {
		a.worst = c
	}
	a.unready, a.recheck = &culprit.Ref, &model.Recheck{User: d.deployment.Session.Record.User}
	if len(d.secrets.All()) > 0 {
		a.recheck.Masked = model.Clip(d.redact(c.Message))
	}
	for _, u := range candidates {
		if u.Ref != culprit.Ref {
			a.recheck.Others = append(a.recheck.Others, u.Ref)
		}
	}
}

// findCause looks for an object's cause, and keeps what an earlier look knew and this one cannot.
func (d *deploying) findCause(ctx context.Context, u apply.Unready) cause.Finding {
	found := d.finder().Find(ctx, u.Live)
	if was := d.stored.Observed; was.Applied(d.stored.Desired) && was.Unready != nil && *was.Unready == u.Ref {
		found.Problem = found.After(was.Health.Problem, hasEnded(u.Live, u.State))
	}
	return found
}

// hasEnded reports whether an object is a Job that has failed, and may have deleted its pods.
func hasEnded(live *unstructured.Unstructured, s model.State) bool {
	return live.GetKind() == "Job" && s == model.Failed
}

// withCause words an object's condition. A cause takes the place of a count of pods, which
// says less and differs between clusters. A workload that has failed keeps its own words too.
func withCause(u apply.Unready, found cause.Finding, was model.Observed) model.Condition {
	c := model.Condition{State: u.State, Message: u.Ref.String() + ": " + found.Problem.Explain(u.Ref, u.Condition), Problem: found.Problem}
	isPod := u.Is("", "Pod")
	if found.Problem.Reason == "" && found.Note != "" {
		c.Message += " (" + causeUnknown + found.Note + ")"
	}
	// A Pod's status says that it has failed only while it backs off, and not during each further try.
	if isPod && found.Problem.Reason != "" && was.Health.State == model.Failed && was.Health.Problem == found.Problem {
		c.State = model.Failed
	}
	return c
}
