package model

import "time"

// Outage is a time in which a cluster has not answered. It began after LastContact, and no later than Since.
type Outage struct {
	// Since is the first attempt that failed.
	Since time.Time
	// LastContact is zero if there is none on record.
	LastContact time.Time
}

// Outage is zero unless the check found the cluster unreachable.
func (c Check) Outage() Outage {
	if !c.Failure.Unreachable() {
		return Outage{}
	}
	return Outage{Since: c.Failure.Since, LastContact: c.ContactAt}
}

// FailureOf returns the failure of a deployment on the checked cluster, or nil. A deployment
// that cannot reach its cluster has no retries of its own: the checks are its retries, and date the outage.
func (c Check) FailureOf(o Observed) *Failure {
	f := o.Failure
	if !f.Unreachable() || !c.Failure.Unreachable() {
		return f
	}
	shown := *f
	shown.Since, shown.Count = c.Failure.Since, max(f.Count, c.Failure.Count)
	// The deployment has asked for a check by its own retry, which may have yet to run.
	if checkedSince := !c.At.Before(o.At); checkedSince || c.Failure.Retry.Before(f.Retry) {
		shown.Retry = c.Failure.Retry
	}
	return &shown
}

// AwaitsAgent reports whether the cluster is down for want of a tunnel. A gateway has it checked when one opens.
func (c Check) AwaitsAgent() bool { return c.Unanswered && c.Agent != nil && !c.Agent.Connected }
