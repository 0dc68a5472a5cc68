package watch

import (
	"context"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// batch bounds the suspects that one request to Redis is about.
	batch = 500
	// lookAgain is the wait for a suspect that cannot be judged yet, and redisPause that after a failure of Redis.
	lookAgain  = 150 * time.Millisecond
	redisPause = time.Second
)

// examine queues the jobs that the news calls for. It returns when it has more to do, if it has.
func (c *cluster) examine(ctx context.Context) (next time.Time, pending bool) {
	// The runner reports Redis' failures.
	if c.catchUp(ctx) != nil || c.judgeDue(ctx) != nil {
		return time.Now().Add(redisPause), true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.suspects.next()
}

// catchUp acts on what has happened to the feeds themselves.
func (c *cluster) catchUp(ctx context.Context) (err error) {
	c.mu.Lock()
	missedEvents, lostContact := c.missedEvents, c.lostContact
	c.missedEvents, c.lostContact = false, false
	c.mu.Unlock()

	var hosted []model.Deployment
	if missedEvents {
		hosted, err = c.watcher.Store.Hosted(ctx, c.name)
	}
	if lostContact && err == nil {
		err = c.watcher.Queue.Add(ctx, queue.Background, state.CheckKey(c.name))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.missedEvents, c.lostContact = c.missedEvents || missedEvents, c.lostContact || lostContact
	}
	for _, id := range hosted {
		c.suspects.put(suspect{id: id, due: time.Now()})
	}
	return err
}

// judgeDue compares a batch of suspects with what their jobs have stored. After an error they are still suspects.
func (c *cluster) judgeDue(ctx context.Context) error {
	if err := c.watcher.judging.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.watcher.judging.Release(1)
	c.mu.Lock()
	due := c.suspects.takeDue(time.Now(), batch)
	c.mu.Unlock()
	if len(due) == 0 {
		return nil
	}
	queued, undecided, err := c.judge(ctx, due)
	if err != nil {
		queued, undecided = nil, due
	}
	c.watcher.Metrics.Noticed(len(queued))

	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for _, s := range queued {
		c.suspects.charge(s, now)
	}
	for _, s := range undecided {
		s.due = now.Add(lookAgain)
		c.suspects.put(s)
	}
	return err
}

func (c *cluster) judge(ctx context.Context, due []suspect) (queued, undecided []suspect, err error) {
	// The sightings come first, so that a job whose writes they show is found running or ended.
	var ids []model.Deployment
	var sighted []suspect
	var sightings []sighting
	for _, s := range due {
		if seen, listed := c.sight(s); listed {
			ids, sighted, sightings = append(ids, s.id), append(sighted, s), append(sightings, seen)
		} else {
			undecided = append(undecided, s)
		}
	}
	stored, err := c.watcher.Store.Observations(ctx, ids)
	if err != nil {
		return nil, nil, err
	}
	var tx queue.Tx
	for i, s := range sighted {
		switch decide(sightings[i], stored[i], time.Now()) {
		case queueJob:
			state.QueueChanged(&tx, c.watcher.laneFor(stored[i].Observed), s.id)
			queued = append(queued, s)
		case waitAndSee:
			undecided = append(undecided, s)
		}
	}
	return queued, undecided, c.watcher.Queue.Commit(ctx, &tx)
}

// laneFor lets a surprise pass a rollout's backlog. The progress of a rollout is none, and a flood must not delay pushes.
func (w *Watcher) laneFor(o model.Observed) queue.Lane {
	if o.Health.State != model.Progressing && w.urgent.Allow() {
		return queue.Changes
	}
	return queue.Bulk
}

// sight says what the feeds hold of a deployment. It returns false while some of its objects are about to be listed.
func (c *cluster) sight(s suspect) (sighting, bool) {
	name := apply.RecordName(model.Owner{Installation: c.watcher.Installation, Deployment: s.id})
	c.mu.Lock()
	defer c.mu.Unlock()
	outline := c.records.outlines[name] // a missing record has a checksum too, which no job stores
	phases := []phase{c.records.state.phase}
	var sinks []*kindSink
	for _, place := range outline.Places {
		if sink := c.sinkFor(place.Value()); sink != nil {
			sinks, phases = append(sinks, sink), append(phases, sink.state.phase)
		} else if c.records.state.phase.isCurrent() {
			phases = append(phases, starting)
		}
	}
	if slices.Contains(phases, starting) {
		return sighting{}, false
	}
	return sighting{
		changed: len(s.changed) > 0, deleted: s.deleted, partial: slices.Contains(phases, failing),
		Seen: outline.Sum(func(key apply.ObjectKey) apply.Trace {
			for _, sink := range sinks {
				if trace, found := sink.traces[key]; found {
					return trace
				}
			}
			return apply.Trace{}
		}),
	}, true
}

// sinkFor returns the sink whose feed covers a place, or nil. The caller holds mu.
func (c *cluster) sinkFor(place model.Ref) *kindSink {
	if sink := c.kinds[place]; sink != nil {
		return sink
	}
	return c.kinds[kindOf(place)]
}
