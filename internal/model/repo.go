package model

import (
	"strings"
	"time"
)

// Source is what a GitRepo's last look at git found. Only its fetch job writes it.
type Source struct {
	// SourceHash is a hash of the GitRepo's fields that decide what is read.
	SourceHash string `json:"spec"`
	// ScheduleHash is a hash of those that decide when.
	ScheduleHash string `json:"schedule"`
	// SignersHash is a hash of the keys that were trusted, if the GitRepo verifies signatures.
	SignersHash string `json:"signers,omitempty"`
	// ChartHash is the config.Chart.Hash under which a HelmOp's version was last resolved. Synced is the last sync that this answered.
	ChartHash string    `json:"chart,omitempty"`
	Synced    time.Time `json:"synced,omitzero"`
	// Offered is the newest version on the chart's server, if that is older than the one in use.
	Offered string `json:"offered,omitempty"`
	// Commit is the newest seen, at Ref.
	Commit string `json:"commit,omitempty"`
	Ref    string `json:"ref,omitempty"`
	// Scan is a hash of the stored bundle list, which a failure may leave at an older commit.
	Scan string `json:"scan,omitempty"`
	// Trust is why Scan's commit was accepted. It is zero if that has been refused since.
	Trust Trust `json:"trust,omitzero"`
	// Refused means that Failure is the refusal of Commit's signature.
	Refused   bool      `json:"refused,omitempty"`
	CheckedAt time.Time `json:"checkedAt"`
	// SeenAt is when Commit was first heard of.
	SeenAt time.Time `json:"seenAt,omitzero"`
	// ContactAt is when the git server last answered.
	ContactAt time.Time `json:"contactAt,omitzero"`
	NextCheck time.Time `json:"nextCheck,omitzero"`
	// Confirmed is a generation. Git gave Scan's commit as the tip after all up to that one were planned.
	Confirmed int64    `json:"confirmed,omitempty"`
	Failure   *Failure `json:"failure,omitempty"`
	// Awaited is a commit that a webhook announced at AwaitedAt, and the server has not shown.
	Awaited   string    `json:"awaited,omitempty"`
	AwaitedAt time.Time `json:"awaitedAt,omitzero"`
	// MissedAt is when a poll last found a commit that no webhook had announced.
	MissedAt time.Time `json:"missedAt,omitzero"`
	Warnings []string  `json:"warnings,omitempty"`
}

// PlanRules rises when plans gain something that a stored one would lack, so that all are made again.
const PlanRules = 1

// Plan sums up a GitRepo's last planning. Only its plan job writes it.
type Plan struct {
	// Rules is the PlanRules of the worker that made it.
	Rules int `json:"rules,omitempty"`
	// Commit and Scan identify the bundles that were planned.
	Commit string `json:"commit,omitempty"`
	Scan   string `json:"scan,omitempty"`
	// Config is a hash of the GitRepo and of its namespace's Clusters and
	// ClusterGroups; empty once the GitRepo has vanished. Endpoints is a hash of
	// where those Clusters lead.
	Config    string `json:"config,omitempty"`
	Endpoints string `json:"endpoints,omitempty"`
	// Entries is the number of Desired entries, by which their loss is noticed.
	Entries int `json:"entries"`
	// Generation is no lower than that of any entry.
	Generation int64 `json:"generation,omitempty"`
	// Unconfirmed is the newest generation that clusters hold, and git has yet to be asked about.
	Unconfirmed int64 `json:"unconfirmed,omitempty"`
	// Resolving names a bundle whose chart may yet turn out to have a newer version.
	Resolving string `json:"resolving,omitempty"`
	// AwaitsDownload means that pruning waits for a download for which an earlier copy stands in.
	AwaitsDownload bool `json:"awaitsDownload,omitempty"`
	// Unobserved is by how many the entries outnumbered the observations. If that grows, Redis has lost some.
	Unobserved int `json:"unobserved,omitempty"`
	// Partial means that a later plan is being stored in batches, or was interrupted in that.
	// Scan and Config are then empty, unless they are the same for both plans.
	Partial bool `json:"partial,omitempty"`
	// Incomplete means that some of the commit's bundles could not be read.
	Incomplete bool `json:"incomplete,omitempty"`
	// Steps and Recorded are what the history already has for Commit.
	Steps    []Step   `json:"steps,omitempty"`
	Recorded Recorded `json:"recorded,omitzero"`
	// RevivedAt is when a large backlog was last searched for lost jobs.
	RevivedAt time.Time `json:"revivedAt,omitzero"`
	// Rollouts are the first few of those under way, halted ones first.
	Rollouts []Rollout `json:"rollouts,omitempty"`
	// Retained are the files of earlier commits that a rollout may still need.
	Retained []string `json:"retained,omitempty"`
	// ReadyCommit is the newest commit that was ready everywhere.
	ReadyCommit string   `json:"readyCommit,omitempty"`
	Failure     *Failure `json:"failure,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
}

// FullyRead reports whether all of the commit's bundles, and the versions of their charts, are known.
func (p Plan) FullyRead() bool { return !p.Incomplete && p.Resolving == "" }

// Check is the result of a Cluster's last check. Only its check job writes it.
type Check struct {
	At time.Time `json:"at"`
	// Endpoint is a hash of the API server and namespace that were checked.
	Endpoint  string    `json:"endpoint,omitempty"`
	ContactAt time.Time `json:"contactAt,omitzero"`
	Failure   *Failure  `json:"failure,omitempty"`
	Strays    []Stray   `json:"strays,omitempty"`
	// Unanswered means that the cluster answered none of the check's requests.
	Unanswered bool `json:"unanswered,omitempty"`
	// Unwatched says what the cluster's watch cannot see, and so is left to the checks.
	Unwatched string `json:"unwatched,omitempty"`
	// Agent is set for a Cluster that is reached through a tunnel.
	Agent *Agent `json:"agent,omitempty"`
}

// Stray is an object that carries a bundle's mark and is in no record, as when
// a request to create it lands after it was pruned. It is reported and never
// deleted: someone may have restored it on purpose.
type Stray struct {
	Object string `json:"object"`
	Repo   string `json:"repo"`
	Bundle string `json:"bundle"`
	// Confirmed means that two checks in a row found it. One alone may have raced with a deploy.
	Confirmed bool `json:"confirmed,omitempty"`
}

// Chart is the outcome of downloading a bundle's chart.
type Chart struct {
	// Content is the hash of the chart's files; empty if there is none yet.
	Content string `json:"content,omitempty"`
	Version string `json:"version,omitempty"`
	// From is the hash of the files of the bundle that it was downloaded for.
	From     string   `json:"from,omitempty"`
	Error    string   `json:"error,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Size is the bytes of a kustomization's download, with the bundle's own files.
	Size int `json:"size,omitempty"`
	// Bases are the git repositories that a kustomization's download has read, without credentials.
	Bases []string `json:"bases,omitempty"`
	// Pending means that a download is under way, and the rest is from the one before.
	Pending bool `json:"pending,omitempty"`
	// Resolving means that the pending download may bring another version, as for a range.
	Resolving bool `json:"resolving,omitempty"`
	// Unresolved means that such a download failed for want of its repository, and the earlier chart stands in.
	Unresolved bool `json:"unresolved,omitempty"`
	// StandIn means that an outage hides the present version: the chart is Unresolved, or has come from a worker's cache.
	StandIn bool `json:"standIn,omitempty"`
}

// BundleOf returns the name of the bundle in the key of a Chart.
func BundleOf(chartKey string) string {
	name, _, _ := strings.Cut(chartKey, " ")
	return name
}
