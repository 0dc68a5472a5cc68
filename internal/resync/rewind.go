package resync

import (
	"context"
	"crypto/rand"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// pulse is a count that a worker keeps in Redis. If Redis has forgotten the last one,
// it has gone back in time, and its next polls and checks may be far away.
type pulse struct {
	id     string
	stored int64
	// rewound stays set until everything has been queued.
	rewound bool
}

// noticeRewind has git and the clusters looked at, if Redis has gone back to an earlier state.
// That only makes the status true again sooner: deploy jobs guard against an old plan by themselves.
func (s *Sweeper) noticeRewind(ctx context.Context, snapshot *config.Snapshot) error {
	if s.pulse.id == "" {
		s.pulse.id = rand.Text()
	}
	before, err := s.Store.Pulse(ctx, s.pulse.id, s.pulse.stored+1)
	if err != nil {
		return err
	}
	s.pulse.rewound = s.pulse.rewound || before < s.pulse.stored
	s.pulse.stored++
	if !s.pulse.rewound {
		return nil
	}

	repos := snapshot.RepoNames()
	heads, err := s.Store.Heads(ctx, repos)
	if err != nil {
		return err
	}
	checks, err := s.Store.Checks(ctx)
	if err != nil {
		return err
	}
	// What has no state at all is the sweep's to queue.
	var tx queue.Tx
	for i, name := range repos {
		if heads[i].Source.Spec != "" {
			tx.AddWithin(queue.Background, state.FetchKey(name), stagger(len(repos)))
		}
	}
	for name := range checks {
		tx.AddWithin(queue.Background, state.CheckKey(name), stagger(len(checks)))
	}
	err = s.Queue.Commit(ctx, &tx)
	s.pulse.rewound = err != nil
	return err
}
