// Package resync decides when each GitRepo is next polled, and sweeps for work
// that has been forgotten.
package resync

import (
	"math/rand/v2"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// A GitRepo is polled often until webhooks have shown that they work.
	withoutWebhooks = time.Minute
	withWebhooks    = 10 * time.Minute
	minInterval     = 100 * time.Millisecond
	// awaitFor is how long a server is given to show a commit that its webhook announced.
	awaitFor = time.Minute
)

// WebhooksMissed reports whether, since the last webhook, a poll has found a commit that none announced.
func WebhooksMissed(h state.Head) bool {
	return !h.HookAt.IsZero() && h.Source.MissedAt.After(h.HookAt)
}

// Interval is the time between a GitRepo's polls, before jitter; zero if it is not polled.
func Interval(repo *config.Repo, h state.Head) time.Duration {
	switch set := repo.Spec.PollingInterval; {
	case repo.Spec.DisablePolling:
		return 0
	case set != nil && set.Duration > 0:
		return max(set.Duration, minInterval)
	case h.HookAt.IsZero() || WebhooksMissed(h):
		return withoutWebhooks
	default:
		return withWebhooks
	}
}

// Jitter moves a delay by up to a tenth either way.
func Jitter(d time.Duration) time.Duration { return d - d/10 + rand.N(d/5+1) }

// Spread picks the first delay of something periodic, so that things which
// started together do not stay together.
func Spread(interval time.Duration) time.Duration { return interval - rand.N(interval*3/4+1) }

// NextPoll is the delay until a GitRepo's next poll; zero if it is not polled.
func NextPoll(repo *config.Repo, h state.Head) time.Duration {
	if h.Source.ScheduleHash != repo.ScheduleHash {
		return Spread(Interval(repo, h))
	}
	return Jitter(Interval(repo, h))
}

// NextLook is the delay until the server is asked again for a commit that was
// announced some time ago; zero once it has had long enough.
func NextLook(since time.Duration) time.Duration {
	if since >= awaitFor {
		return 0
	}
	return min(max(since, 250*time.Millisecond), awaitFor/4)
}
