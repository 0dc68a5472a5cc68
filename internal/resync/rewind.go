package resync

import (
	"context"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// noticeRewind has git and the clusters looked at if Redis has gone back to an
// earlier state, as its next polls and checks may be far away.
func (s *Sweeper) noticeRewind(ctx context.Context, snapshot *config.Snapshot) error {
	rewound, err := s.Store.Pulse(ctx)
	s.rewound = s.rewound || rewound
	if !s.rewound || err != nil {
		return err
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
		if heads[i].Source.SourceHash != "" {
			tx.AddWithin(queue.Background, state.FetchKey(name), stagger(len(repos)))
			tx.AddWithin(queue.Background, state.PlanKey(name), stagger(len(repos)))
		}
	}
	for name := range checks {
		tx.AddWithin(queue.Background, state.CheckKey(name), stagger(len(checks)))
	}
	err = s.Queue.Commit(ctx, &tx)
	s.rewound = err != nil
	return err
}
