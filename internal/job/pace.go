package job

import (
	"time"

	"github.com/pushboat/pushboat/internal/state"
)

// PlanDelay has news of a GitRepo's deployments planned for in batches, to keep planning to a small share of the time.
// It grows with a plan's cost, and with the backlog behind which the plan's own jobs would wait.
func PlanDelay(d state.Deployment) time.Duration {
	cost := time.Duration(d.Entries) * 20 * time.Microsecond
	backlog := time.Duration(min(d.Entries, d.Backlog)) * 2 * time.Millisecond
	return min(max(cost, backlog, 250*time.Millisecond), max(15*time.Second, 20*cost))
}
