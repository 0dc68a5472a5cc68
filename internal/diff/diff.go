// Package diff describes what a commit would change in clusters: the API's
// types, the format in which a local checkout is uploaded, the masking of secrets,
// the grouping of clusters, and the formats for people.
package diff

import (
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// The limits of a preview.
const (
	// MaxCheckout bounds Request.Checkout, and MaxAnswer a Result's JSON.
	MaxCheckout = 16 << 20
	MaxAnswer   = 8 << 20
	// MaxWait is how long a request waits for a worker, MaxWork how long that
	// worker takes, and Retention how long the result can be read.
	MaxWait   = 10 * time.Minute
	MaxWork   = 5 * time.Minute
	Retention = 10 * time.Minute
)

// Request asks for a preview. With neither Ref nor Checkout, it is of the GitRepo's own ref.
type Request struct {
	// Ref is a branch, a tag, or a commit's full id.
	Ref string `json:"ref,omitempty"`
	// Checkout is what Pack makes of a local folder.
	Checkout []byte `json:"checkout,omitempty"`
	// Clusters, if any, are the only ones to look at.
	Clusters []string `json:"clusters,omitempty"`
}

// Outcome sums up a preview, or one cluster of it.
type Outcome string

// The outcomes.
const (
	// Pending means that no worker has finished the preview yet.
	Pending   Outcome = "Pending"
	Unchanged Outcome = "Unchanged"
	Changed   Outcome = "Changed"
	// Failed means that something would be refused, or could not be previewed. The rest is still shown.
	Failed Outcome = "Failed"
	// Unreachable is only for a cluster, and makes the preview Failed.
	Unreachable Outcome = "Unreachable"
)

// Result is a preview.
type Result struct {
	ID        string  `json:"id"`
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Outcome   Outcome `json:"outcome"`
	// Ref and Commit are empty for a local checkout.
	Ref    string `json:"ref,omitempty"`
	Commit string `json:"commit,omitempty"`
	// Summary counts the objects of each action, over all clusters.
	Summary map[Action]int `json:"summary,omitempty"`
	// Groups that delete or let go of something come first.
	Groups   []Group   `json:"groups,omitempty"`
	Clusters []Cluster `json:"clusters,omitempty"`
	// Errors are those that belong to no one bundle or cluster.
	Errors   []string `json:"errors,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Truncated means that diffs were cut short or left out, to keep within the limits.
	Truncated bool `json:"truncated,omitempty"`
}

// Cluster is the outcome for one Cluster.
type Cluster struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// Error says why the cluster as a whole could not be previewed.
	Error string `json:"error,omitempty"`
}

// DefaultNamespace stands, in a Group with Namespaces, for each cluster's own.
const DefaultNamespace = "<default-namespace>"

// Group is one bundle's change, and the clusters that would get exactly that.
type Group struct {
	Clusters []string `json:"clusters"`
	// Namespaces holds, by cluster, what DefaultNamespace stands for.
	Namespaces map[string]string `json:"namespaces,omitempty"`
	Change
}

// Step is what would become of a bundle.
type Step string

// The steps.
const (
	Install   Step = "install"
	Upgrade   Step = "upgrade"
	Uninstall Step = "uninstall"
	// Leave is for a bundle that stays as it is, because it is broken or its removal is in doubt.
	Leave Step = "leave"
)

// Change is what would happen to one bundle on one cluster.
type Change struct {
	Bundle string `json:"bundle"`
	Step   Step   `json:"step"`
	// NeedsApproval means that the uninstall would wait for `pushboat approve`.
	NeedsApproval bool     `json:"needsApproval,omitempty"`
	Objects       []Object `json:"objects,omitempty"`
	// Errors say why the bundle would fail.
	Errors []string `json:"errors,omitempty"`
	Notes  []string `json:"notes,omitempty"`
}

// Action is what would become of an object.
type Action string

// The actions.
const (
	Delete Action = "delete"
	// Replace deletes an object and creates it anew.
	Replace Action = "replace"
	// Keep leaves in place an object that its bundle has dropped.
	Keep Action = "keep"
	// HandOver is for a dropped object that a sibling would adopt, and Adopt is that sibling's side.
	HandOver Action = "handover"
	Adopt    Action = "adopt"
	Create   Action = "create"
	Update   Action = "update"
	// Hook is for a Helm hook that would run.
	Hook Action = "hook"
)

// actions are in the order in which they are shown.
var actions = []Action{Delete, Replace, Keep, HandOver, Adopt, Create, Update, Hook}

// drops reports whether the action belongs with the deletions.
func (a Action) drops() bool { return a == Delete || a == Replace || a == Keep || a == HandOver }

// Object is what would happen to one object.
type Object struct {
	model.Ref
	Action Action `json:"action"`
	Note   string `json:"note,omitempty"`
	// Diff compares YAML, with secrets masked. Its lines start with "+", "-", " " or "@@".
	Diff string `json:"diff,omitempty"`
}

func (c Change) differs() bool { return len(c.Objects) > 0 || c.Step == Uninstall }

func (c Change) drops() bool {
	return c.Step == Uninstall || slices.ContainsFunc(c.Objects, func(o Object) bool { return o.Action.drops() })
}
