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

// CheckCondition is what a Cluster's last check says of it.
func CheckCondition(check model.Check) model.Condition {
	switch {
	case check.Failure != nil:
		return check.Failure.Condition
	case check.At.IsZero():
		return model.Condition{State: model.Pending, Message: "waiting for its first check"}
	}
	return model.Condition{State: model.Ready}
}

// ClusterOf sums a Cluster up.
func ClusterOf(cluster *config.Cluster, check model.Check, deployments int) Cluster {
	c := CheckCondition(check)
	if cluster.Spec.Paused {
		c = c.Or(model.Condition{State: model.Paused, Message: "changes are held"})
	}
	out := Cluster{
		Namespace: cluster.Namespace, Name: cluster.Name, State: c.State, Message: c.Message, Paused: cluster.Spec.Paused, Labels: cluster.Labels,
		Deployments: deployments, LastChecked: check.At, LastContact: check.ContactAt,
	}
	if f := check.Failure; f != nil {
		out.Failures, out.FailingSince, out.NextRetry = f.Count, f.Since, f.Retry
	}
	return out
}
