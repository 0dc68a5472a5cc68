package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// pendingSibling names another bundle of the GitRepo that has yet to apply its change to this cluster, or returns "".
func (d *deploying) pendingSibling(ctx context.Context) (string, error) {
	stored, err := d.Store.Planning(ctx, d.id.Repo)
	var pending []string
	for slot, desired := range stored.Desired {
		if slot.Cluster == d.id.Cluster && slot != d.id.Slot && desired.Action == model.Deploy && !stored.Observed[slot].Applied(desired) {
			pending = append(pending, slot.Bundle)
		}
	}
	if len(pending) == 0 {
		return "", err
	}
	return slices.Min(pending), err
}

// handOverReplicas settles the replica counts that git has dropped, and looks again while one waits for a sibling.
func (c *converging) handOverReplicas(ctx context.Context, change *apply.Change) error {
	if c.held() {
		return nil
	}
	waiting, err := change.HandOverReplicas(ctx)
	for _, warning := range waiting {
		c.warn(warning)
	}
	if len(waiting) > 0 {
		delay := time.Second
		if c.unchanged {
			delay += min(time.Since(c.stored.Observed.AppliedAt)/4, 5*time.Minute)
		}
		c.Tx.AddWithin(queue.Bulk, c.Job.Key, delay)
	}
	return err
}
