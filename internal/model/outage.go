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
