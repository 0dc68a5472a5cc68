package apply

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/model"
)

// Live holds objects as the cluster has them, by the ID of their Ref.
type Live map[model.Ref]*unstructured.Unstructured

// Read gets the objects that the record wants.
func (s *Session) Read(ctx context.Context) (Live, error) {
	var wanted []sought
	for _, e := range s.Record.Objects {
		wanted = append(wanted, sought{ref: e.Ref, expected: true})
	}
	listed := s.list(ctx, wanted)
	objects, err := collectWide(s.Client, wanted, func(o sought) (*unstructured.Unstructured, error) { return listed.get(ctx, s.Client, o.ref) })
	live := Live{}
	for i, object := range objects {
		if object != nil {
			live[s.Record.Objects[i].ID()] = object
		}
	}
	return live, err
}

// Unready is an object that is not ready. Live is nil if it has deleted itself.
type Unready struct {
	model.Ref
	model.Condition
	Live *unstructured.Unstructured
}

// String names the object, and says what it waits for.
func (u Unready) String() string { return u.Ref.String() + ": " + u.Message }

// Assess returns the worst health among the record's objects, and those that are not ready, worst first.
func (r *Record) Assess(live Live, rules health.Rules) (model.Condition, []Unready) {
	var unready []Unready
	for _, e := range r.Objects {
		if c := r.healthOf(e, live[e.ID()], rules); c.State != model.Ready {
			unready = append(unready, Unready{Ref: e.Ref, Condition: c, Live: live[e.ID()]})
		}
	}
	if len(unready) == 0 {
		return model.Condition{State: model.Ready}, nil
	}
	states := model.States()
	slices.SortStableFunc(unready, func(a, b Unready) int { return slices.Index(states, a.State) - slices.Index(states, b.State) })
	worst := model.Condition{State: unready[0].State, Message: unready[0].String()}
	if len(unready) > 1 {
		worst.Message += fmt.Sprintf(" (and %d more not ready)", len(unready)-1)
	}
	return worst, unready
}

// Awaited names an object of the change that is not ready yet, and fails if one
// has failed. Jobs count only if jobs is set.
func (c *Change) Awaited(ctx context.Context, jobs bool, rules health.Rules) (Wait, error) {
	var awaited []*object
	for _, o := range c.objects {
		if o.live != nil && (jobs || !o.ref.Is("batch", "Job")) && rules.Of(o.live).State != model.Ready {
			awaited = append(awaited, o)
		}
	}
	for i, o := range awaited {
		run := RunOf(o.live)
		err := c.read(ctx, o)
		if err == nil {
			rules, err = WithClaimFacts(ctx, c.session.Client, rules, o.live)
		}
		h := c.record.healthOf(o.entry(), o.live, rules)
		if err == nil && o.live == nil && o.ref.Is("batch", "Job") {
			h, err = c.session.OutcomeOfDeleted(ctx, run, rules)
		}
		if err != nil {
			return Wait{}, err
		}
		switch h.State {
		case model.Failed:
			return Wait{Live: o.live}, fmt.Errorf("%s: %s", o.ref, h.Message)
		case model.Progressing:
			w := Wait{For: o.ref.String() + ": " + h.Message, Live: o.live}
			for _, other := range awaited[i+1:] {
				w.Others = append(w.Others, other.ref)
			}
			return w, nil
		}
	}
	return Wait{}, nil
}
