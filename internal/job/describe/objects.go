package describe

import (
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/model"
)

// This file decides which objects are read, and what is said of each. It makes no request.

const maxObjects = 500

// findings are what a read found. They are not yet masked.
type findings struct {
	objects []object
	// unread counts the objects beyond the limits.
	unread  int
	release *model.Release
	notes   []string
}

// object is one object with its verdict.
type object struct {
	apply.Reading
	condition model.Condition
	dropped   bool
	// hook is the event of a hook that is running.
	hook string
	// unready means that it is the bundle's own, and exists, and that the health rules find fault with it.
	unready    bool
	diagnosis  model.Diagnosis
	difference apply.Difference
}

// standing says how the objects of the record relate to what git asks for, unless they are just that.
func standing(record *apply.Record, desired model.Desired) []string {
	switch {
	case !record.Exists():
		return []string{"nothing of this bundle is in the cluster"}
	case desired.Action == model.Remove:
		return nil
	case !desired.Readable():
		return []string{"these objects were deployed earlier; they are not compared with git, and are judged without the options of the bundle's fleet.yaml"}
	case record.Digest != desired.Digest:
		return []string{"the newest change has not been applied in full; the objects are shown as the cluster runs them, and are not compared with git"}
	}
	return nil
}

// choose picks at most limit of the record's objects. Those that the deployment's state names come first.
func choose(record *apply.Record, observed model.Observed, limit int) []apply.Entry {
	all := slices.Concat(record.Objects, record.Dropped)
	messages := observed.Health.Message + " " + observed.PruneWait.Message
	if observed.Failure != nil {
		messages += " " + observed.Failure.Message
	}
	var named, others []apply.Entry
	for _, e := range all {
		if strings.Contains(messages, e.String()) {
			named = append(named, e)
		} else {
			others = append(others, e)
		}
	}
	return append(named, others...)[:min(len(all), limit)]
}

// judgeAll leaves out the dropped objects that are gone, or that another bundle has adopted.
func judgeAll(session *apply.Session, readings []apply.Reading, rules health.Rules) []object {
	var objects []object
	for _, reading := range readings {
		o := object{Reading: reading, dropped: !session.Record.Wants(reading.Ref)}
		owner, foreign := session.OtherOwner(o.Live)
		gone := o.Live == nil && o.Err == nil
		if o.dropped && (gone || foreign) {
			continue
		}
		o.condition = judge(session.Record, o, rules)
		if foreign {
			o.condition = ofForeign(session.Record, o.condition, owner.DescribeTo(session.Owner))
		}
		o.unready = o.Live != nil && !o.dropped && !foreign && o.condition.State != model.Ready
		objects = append(objects, o)
	}
	return objects
}

// judge gives an object's condition as far as the record and the live object tell it.
func judge(record *apply.Record, o object, rules health.Rules) model.Condition {
	switch {
	case o.Err != nil:
		return model.Condition{State: model.Failed, Message: o.Err.Error()}
	case o.dropped && o.Live.GetDeletionTimestamp() != nil:
		return model.Condition{State: model.Pending, Message: beingDeleted(o.Live.GetFinalizers())}
	case o.dropped && record.Held:
		return model.Condition{State: model.Waiting, Message: "its removal awaits approval"}
	case o.dropped:
		return model.Condition{State: model.Pending, Message: "is no longer wanted, and awaits pruning"}
	}
	c := record.HealthOf(o.Reading, rules)
	switch {
	case o.Live != nil || c.State != model.Ready:
		return c
	case record.Digest == "":
		return model.Condition{State: model.Pending, Message: "is not in the cluster yet"}
	case record.MayBeAbsent(o.Entry):
		return model.Condition{State: model.Ready, Message: "is absent, which it may be"}
	}
	return model.Condition{State: model.Drifted, Message: apply.Difference{Missing: true}.String()}
}

// judgeHook judges a hook as the job that waits for it does: it is ready only once it has succeeded.
func judgeHook(reading apply.Reading, event string, rules health.Rules) object {
	c := apply.Outcome(reading.Live, rules)
	return object{Reading: reading, condition: c, hook: event, unready: c.State != model.Ready}
}

func beingDeleted(finalizers []string) string {
	if len(finalizers) == 0 {
		return "is being deleted"
	}
	return "is being deleted, and waits for its finalizers: " + model.JoinFirst(finalizers, 5, ", ")
}

// ofForeign says nothing of another bundle's object but whose it is. A bundle that
// has been applied in full shares it, as with a CRD that several charts bring.
func ofForeign(record *apply.Record, c model.Condition, owner string) model.Condition {
	if record.Digest == "" {
		c.State = model.Pending
	}
	c.Message = "belongs to " + owner
	return c
}

// withDrift adds what the comparison with git found. As for a deployment, drift hides a wait for readiness, but no failure.
func withDrift(objects []object, differences apply.Differences) []object {
	objects = slices.Clone(objects)
	for i, o := range objects {
		if d := differences[o.ID()]; d.Found() {
			objects[i].difference = d
			objects[i].condition = o.condition.Or(model.Condition{State: model.Drifted, Message: d.String()})
		}
	}
	return objects
}
