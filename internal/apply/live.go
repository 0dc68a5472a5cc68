package apply

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/model"
)

// Live holds objects as the cluster has them, by the ID of their Ref.
type Live map[model.Ref]*unstructured.Unstructured

// Read gets the objects that the record wants.
func (s *Session) Read(ctx context.Context) (Live, error) {
	objects, err := collect(s.Record.Objects, func(e Entry) (*unstructured.Unstructured, error) { return Get(ctx, s.Client, e.Ref) })
	live := Live{}
	for i, object := range objects {
		if object != nil {
			live[s.Record.Objects[i].ID()] = object
		}
	}
	return live, err
}

// Assess returns the worst health among the record's objects, and the object
// that has it.
func (r *Record) Assess(live Live, rules health.Rules) (model.Condition, *model.Ref) {
	worst := model.Condition{State: model.Ready}
	unready := 0
	var culprit *model.Ref
	for _, e := range r.Objects {
		c := r.healthOf(e, live[e.ID()], rules)
		if c.State != model.Ready {
			unready++
		}
		if c.State.Worse(worst.State) {
			worst = model.Condition{State: c.State, Message: e.String() + ": " + c.Message}
			culprit = &e.Ref
		}
	}
	if unready > 1 {
		worst.Message += fmt.Sprintf(" (and %d more not ready)", unready-1)
	}
	return worst, culprit
}

// Unready names an object of the change that is not ready yet, and fails if one
// has failed. Jobs count only if jobs is set.
func (c *Change) Unready(ctx context.Context, jobs bool, rules health.Rules) (string, error) {
	for _, o := range c.objects {
		isJob := o.ref.Is("batch", "Job")
		if o.live == nil || (isJob && !jobs) || rules.Of(o.live).State == model.Ready {
			continue
		}
		run := RunOf(o.live)
		err := c.read(ctx, o)
		if err == nil {
			rules, err = WithClaimFacts(ctx, c.session.Client, rules, o.live)
		}
		h := c.record.healthOf(o.entry(), o.live, rules)
		if err == nil && o.live == nil && isJob {
			h, err = c.session.OutcomeOfDeleted(ctx, run, rules)
		}
		if err != nil {
			return "", err
		}
		switch h.State {
		case model.Failed:
			return "", fmt.Errorf("%s: %s", o.ref, h.Message)
		case model.Progressing:
			return o.ref.String() + ": " + h.Message, nil
		}
	}
	return "", nil
}
