package model

import (
	"slices"
	"time"
)

// Description is what a worker found when it read one deployment's cluster for a person. Its texts are masked.
type Description struct {
	// Objects are worst first. They are nil if ObjectsError says why they are not known, and empty if there are none.
	Objects      []Object `json:"objects,omitzero"`
	ObjectsError string   `json:"objectsError,omitempty"`
	// MoreObjects counts those that were left out, to keep within the limits.
	MoreObjects int      `json:"moreObjects,omitempty"`
	Release     *Release `json:"release,omitempty"`
	// Notes say how to read Objects, and what could not be found out about them.
	Notes  []string  `json:"notes,omitempty"`
	ReadAt time.Time `json:"readAt,omitzero"`
}

// Object is one of a deployment's objects, with its health.
type Object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	State      State  `json:"state"`
	Message    string `json:"message"`
	// Dropped means that it has left the bundle, and awaits pruning.
	Dropped bool `json:"dropped,omitempty"`
	// Hook is set for the hook that is running, and says when that runs, such as pre-install.
	Hook string `json:"hook,omitempty"`
	// Drift says how it differs from git. In Diff, lines with "-" are the cluster's and lines with "+" are git's.
	Drift string `json:"drift,omitempty"`
	Diff  string `json:"diff,omitempty"`
	// Replace means that a repair would delete it and create it anew, as a field differs that cannot be changed.
	Replace bool `json:"replace,omitempty"`
	// Diagnosis is set for an object that is not ready.
	Diagnosis
}

// Title names the object as messages do.
func (o Object) Title() string {
	return Ref{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}.String()
}

// HasDetails reports whether there is more to show of the object than its state and message.
func (o Object) HasDetails() bool {
	return o.Diff != "" || o.Problem.Reason != "" || len(o.Pods)+len(o.Events)+len(o.Notes) > 0
}

// Release is the newest revision of a deployment's Helm release.
type Release struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Revision  int    `json:"revision"`
	// Status is Helm's word, such as "deployed" or "pending-upgrade".
	Status     string `json:"status"`
	Chart      string `json:"chart"`
	Version    string `json:"version"`
	AppVersion string `json:"appVersion,omitempty"`
	// Drift says what a person has done to the release with Helm.
	Drift string `json:"drift,omitempty"`
}

// Drifted reports whether an object, or the Helm release, differs from git.
func (d Description) Drifted() bool {
	return (d.Release != nil && d.Release.Drift != "") || slices.ContainsFunc(d.Objects, func(o Object) bool { return o.Drift != "" })
}
