package status

import "github.com/pushboat/pushboat/internal/model"

// underway returns what a deployment's job is waiting for, or nil. What a worker has not renewed is ignored, as it may have died.
func (v View) underway(o model.Observed) *model.Underway {
	if o.Underway == nil || v.Now.After(o.Underway.Until) {
		return nil
	}
	return o.Underway
}

// withUnderway puts what the job waits for in the place of "queued", or of what an earlier run saw.
// It hides no failure and no hold. Rollouts and dependsOn do not see it: to them Progressing means applied.
func (v View) withUnderway(c model.Condition, o model.Observed) model.Condition {
	u := v.underway(o)
	outdated := c.State == model.Pending || (c == o.Health && c.State != model.Failed)
	if u == nil || !outdated {
		return c
	}
	return u.Condition()
}

// isUnderway reports whether a condition is the one that withUnderway has put in.
func (v View) isUnderway(c model.Condition, o model.Observed) bool {
	u := v.underway(o)
	return u != nil && c == u.Condition()
}
