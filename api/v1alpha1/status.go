package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// Finalizer keeps a GitRepo until its bundles are uninstalled.
	Finalizer = "pushboat.dev/uninstall"
	// AbandonAnnotation lists, with commas, the Clusters that a GitRepo's deletion must not wait for.
	AbandonAnnotation = "pushboat.dev/abandon-clusters"
)

// Summary is the part of a status that every kind has.
type Summary struct {
	// ObservedGeneration is the generation that this status is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// State is the worst state of the object and of its deployments.
	State string `json:"state,omitempty"`
	// Message gives the reason for State.
	Message string `json:"message,omitempty"`
	// Failures counts consecutive failures.
	Failures int `json:"failures,omitempty"`
	// Conditions are Ready, Reconciling and Stalled, as kstatus reads them.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GitRepoStatus sums a GitRepo up. Its size does not depend on the number of
// clusters; the status API lists each deployment.
type GitRepoStatus struct {
	Summary `json:",inline"`
	// Commit is the newest commit seen. The conditions are about this commit.
	Commit string `json:"commit,omitempty"`
	// ReadyCommit is the newest commit that was ready everywhere.
	ReadyCommit string `json:"readyCommit,omitempty"`
	// Ready is the number of ready deployments and of all, such as "9/10".
	Ready string `json:"ready,omitempty"`
	// Warnings are the first few of the GitRepo's warnings.
	Warnings []string `json:"warnings,omitempty"`
}
