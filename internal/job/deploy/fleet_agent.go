package deploy

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/converge"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// recheckAgent makes one request for the Fleet agent that a takeover waits for. It returns
// nil if there is no such wait, or that agent has stopped: then a full run follows.
func (d *deploying) recheckAgent(ctx context.Context) error {
	now := d.Clock.Now()
	if d.deployment.Held || !onlyAwaitsAgent(d.stored, now, d.handler.DriftInterval) {
		return nil
	}
	agent := d.stored.Observed.Takeover.Agent
	if !converge.AgentStillRuns(ctx, d.client, now, agent) {
		return nil
	}
	return &converge.AgentError{Agent: agent}
}

// onlyAwaitsAgent reports whether a recent full run of the present change has ended in a wait for Fleet's agent.
func onlyAwaitsAgent(stored state.Deployment, now time.Time, driftInterval time.Duration) bool {
	o := stored.Observed
	return o.Generation == stored.Desired.Generation && o.Takeover.Agent != model.Ref{} && now.Sub(o.Takeover.FoundAt) <= driftInterval
}

// takeover notes the agent that the run waits for, and keeps the warning of an earlier run.
func (o outcome) takeover(was model.Takeover) model.Takeover {
	next := model.Takeover{Agent: o.ending.agent, Warning: was.Warning}
	if o.result.agentWarning != "" {
		next.Warning = o.result.agentWarning
	}
	if next.Agent != (model.Ref{}) {
		next.FoundAt = o.now
		if o.record == nil { // the run only looked at the agent
			next.FoundAt = was.FoundAt
		}
	}
	return next
}
