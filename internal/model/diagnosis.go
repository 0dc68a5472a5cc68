package model

import (
	"slices"
	"strings"
	"time"
)

// Problem is why an object is not ready. It holds no pod's name, restart count or back-off
// time, so it stays the same while the fault does.
type Problem struct {
	// Reason is one word, and Kubernetes' own where it has one, such as ImagePullBackOff.
	Reason string `json:"reason"`
	// Summary is Pushboat's account, such as "container web cannot pull the image web:typo".
	Summary string `json:"summary,omitempty"`
	// Detail is what the cluster adds, such as the registry's answer.
	Detail string `json:"detail,omitempty"`
}

// String joins the parts that are set.
func (p Problem) String() string { return joinParts(p.Reason, p.Summary, p.Detail) }

func joinParts(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// Explain returns the message for an object that has the problem. That takes the place of
// a count of pods, and is added to its drift, or to the reason for which a workload has failed.
func (p Problem) Explain(object Ref, c Condition) string {
	switch {
	case p.Reason == "":
		return c.Message
	case c.State == Drifted, c.State == Failed && !object.Is("", "Pod"):
		return joinParts(c.Message, p.String())
	}
	return p.String()
}

// Diagnosis is what a cluster tells of one unready object.
type Diagnosis struct {
	// Problem is the likeliest cause, if any was found.
	Problem Problem `json:"problem,omitzero"`
	// Pods are the first few of its pods that are not ready, the most telling first. MorePods counts the rest.
	Pods     []PodReason `json:"pods,omitempty"`
	MorePods int         `json:"morePods,omitempty"`
	// Events are recent warnings about it and those pods, newest first.
	Events []WarningEvent `json:"events,omitempty"`
	// Notes say what could not be read, and why.
	Notes []string `json:"notes,omitempty"`
}

// PodReason says why one pod is not ready.
type PodReason struct {
	Pod string `json:"pod"`
	// Container is set if one container is to blame.
	Container string `json:"container,omitempty"`
	// Reason is as in Problem, and Message holds that Problem's Summary and Detail.
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
	// ExitCode is that of the container's last run, if its end is the reason.
	ExitCode *int32 `json:"exitCode,omitempty"`
	Restarts int32  `json:"restarts,omitempty"`
	// Outdated means that the pod is of an earlier revision of its workload.
	Outdated bool `json:"outdated,omitempty"`
}

// WarningEvent is a Kubernetes Event of type Warning.
type WarningEvent struct {
	// Kind and Name say which object it is about.
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
	// Count is how often it has happened, and LastSeen when it last did.
	Count    int32     `json:"count"`
	LastSeen time.Time `json:"lastSeen"`
}

// Hook is a hook's Job or Pod that a deployment waits for.
type Hook struct {
	// Event is when it runs, such as pre-install.
	Event     string    `json:"event"`
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	Since     time.Time `json:"since"`
	// Problem is set if its pod is in trouble.
	Problem Problem `json:"problem,omitzero"`
}
