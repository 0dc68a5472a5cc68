package resync

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/timing"
)

const keepUpEvery = 3 * time.Second

// keepUp follows the changes of the large GitRepos until ctx ends. Whichever worker gets their next plan then has little left to read.
func (s *Sweeper) keepUp(ctx context.Context) {
	for timing.Sleep(ctx, keepUpEvery) {
		for _, repo := range *s.large.Load() {
			_, _ = s.Store.AllDeployments(ctx, repo) // the runner reports Redis' failures
		}
	}
}
