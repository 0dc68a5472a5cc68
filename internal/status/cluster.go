package status

import (
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

// Cluster is the status of a Cluster itself, whatever that of its deployments.
type Cluster struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	State     model.State       `json:"state"`
	Message   string            `json:"message"`
	Paused    bool              `json:"paused"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Deployments counts those that have been observed there.
	Deployments int       `json:"deployments"`
	LastChecked time.Time `json:"lastChecked,omitzero"`
	LastContact time.Time `json:"lastContact,omitzero"`
	// Failures counts the checks that have failed in a row, since FailingSince.
	Failures     int       `json:"failures"`
	FailingSince time.Time `json:"failingSince,omitzero"`
	NextRetry    time.Time `json:"nextRetry,omitzero"`
}

// ClusterOf sums a Cluster up.
func ClusterOf(cluster *config.Cluster, check model.Check, deployments int) Cluster {
	out := Cluster{
		Namespace: cluster.Namespace, Name: cluster.Name, State: model.Ready, Paused: cluster.Spec.Paused, Labels: cluster.Labels,
		Deployments: deployments, LastChecked: check.At, LastContact: check.ContactAt,
	}
	switch f := check.Failure; {
	case f != nil:
		out.State, out.Message, out.Failures, out.FailingSince, out.NextRetry = f.State, f.Message, f.Count, f.Since, f.Retry
	case out.Paused:
		out.State, out.Message = model.Paused, "changes are held"
	case check.At.IsZero():
		out.State, out.Message = model.Pending, "waiting for its first check"
	}
	return out
}
