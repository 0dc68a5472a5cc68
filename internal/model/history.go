package model

import "time"

// Step is something that happens to a commit.
type Step string

// The steps of a commit, in their usual order.
const (
	Announced Step = "announced"
	Polled    Step = "polled"
	Fetched   Step = "fetched"
	// Applied and BecameReady mean on every cluster.
	Applied     Step = "applied"
	BecameReady Step = "ready"
	HasFailed   Step = "failed"
	// Superseded means that another commit became the tip before this one was ready.
	Superseded Step = "superseded"
	// Hinted is a webhook's word alone, before git has been asked.
	Hinted Step = "hinted"
)

// The steps of a staged rollout, and of what people ask for.
const (
	HasHalted Step = "halted"
	// Reverted means that a failed stage was returned to an earlier commit.
	Reverted    Step = "reverted"
	WasApproved Step = "approved"
	WasSynced   Step = "synced"
	WasPaused   Step = "paused"
	WasResumed  Step = "resumed"
	WasPinned   Step = "pinned"
)

// Event is one entry of a GitRepo's history.
type Event struct {
	Time    time.Time `json:"time"`
	Commit  string    `json:"commit,omitempty"`
	Step    Step      `json:"step"`
	Message string    `json:"message,omitempty"`
	// By names who asked for it, if a person did.
	By string `json:"by,omitempty"`
}
