package v1alpha1

import "k8s.io/apimachinery/pkg/util/intstr"

// RolloutStrategy paces a change across clusters.
type RolloutStrategy struct {
	// MaxUnavailable is how many clusters, or what percentage, may be unready at once.
	// With 0, they change one at a time, and a partition must be wholly ready before the next.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// MaxUnavailablePartitions is how many partitions may be blocked before later ones wait.
	MaxUnavailablePartitions *intstr.IntOrString `json:"maxUnavailablePartitions,omitempty"`
	// AutoPartitionSize is the size of automatic partitions, as a number or a percentage.
	AutoPartitionSize *intstr.IntOrString `json:"autoPartitionSize,omitempty"`
	// AutoPartitionThreshold is the number of clusters from which automatic partitions are made.
	AutoPartitionThreshold *int `json:"autoPartitionThreshold,omitempty"`
	// MaxNew is how many first installs begin at once.
	MaxNew *int `json:"maxNew,omitempty"`
	// Partitions are the stages, in order. Clusters in none go last.
	Partitions []Partition `json:"partitions,omitempty"`

	// Soak is how long each partition must stay ready before the next starts, such as 10m.
	Soak string `json:"soak,omitempty"`
	// ProgressDeadline is how long a cluster may take to become ready before it counts as failed.
	ProgressDeadline string `json:"progressDeadline,omitempty"`
	// AutoRollback returns a partition that fails to the last commit that was rolled out in full.
	AutoRollback bool `json:"autoRollback,omitempty"`
	// SkipUnreachable lets a rollout go on past clusters that do not answer.
	SkipUnreachable bool `json:"skipUnreachable,omitempty"`
}

// Partition is one stage of a rollout. A cluster is in the first that matches it.
type Partition struct {
	Target `json:",inline"`
	// MaxUnavailable replaces the strategy's, for this partition.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// Soak replaces the strategy's, for this partition.
	Soak string `json:"soak,omitempty"`
	// RequireApproval makes the partition wait for `pushboat approve`.
	RequireApproval bool `json:"requireApproval,omitempty"`
}
