package model

// IsWait reports whether the step begins or ends a wait.
func (s Step) IsWait() bool { return s == WasHeld || s == BeganWaiting || s == Continued }

// IsPartial reports whether the step counts the clusters that have got so far.
func (s Step) IsPartial() bool { return s == PartlyApplied || s == PartlyReady }
