package model

import "time"

// Action is what should become of a deployment.
type Action string

// The actions.
const (
	// Deploy makes the cluster match the digest.
	Deploy Action = "deploy"
	// Keep leaves the deployment alone: it is not wanted, but nothing proves that it should go.
	Keep Action = "keep"
	// Remove uninstalls it.
	Remove Action = "remove"
	// Orphan leaves it alone because its GitRepo or Cluster has vanished.
	Orphan Action = "orphan"
)

// Desired is the plan for one deployment. Only the plan job writes it.
type Desired struct {
	Action Action `json:"action"`
	// Dir is the bundle's folder.
	Dir string `json:"dir,omitempty"`
	// Digest is a hash of all that decides the deployment. Definition and Context are the hashes
	// under which its two parts are stored: a plan.Definition, and the Cluster's fields if it uses any.
	Digest     string `json:"digest,omitempty"`
	Definition string `json:"spec,omitempty"`
	Context    string `json:"context,omitempty"`
	// Endpoint is a hash of the API server and namespace that the Cluster stands for.
	Endpoint string `json:"endpoint,omitempty"`
	// Generation rises whenever Action, Digest or Endpoint changes, and Commit
	// is the commit at which it last did. Entries changed together share it.
	Generation int64  `json:"generation"`
	Commit     string `json:"commit,omitempty"`
	// Since is the generation of the oldest change that is not yet fully carried out.
	Since int64 `json:"since"`
	// Replaces is the newest generation that this one is known to come after. A
	// cluster that holds a newer one was changed by a plan that Redis has lost.
	Replaces int64 `json:"replaces,omitempty"`
	// Needs names the bundles that it depends on, which must outlast its objects.
	Needs Bundles `json:"needs,omitempty"`
	// Signers is the hash of the keys that accepted the commit it was planned from. While a GitRepo
	// verifies signatures with any others, the entry is not carried out.
	Signers string `json:"signers,omitempty"`
	// Hold, if set, says why the action must not happen yet.
	Hold *Condition `json:"hold,omitempty"`
	// AwaitsDependency means that Hold is a wait for another bundle.
	AwaitsDependency bool `json:"dependent,omitempty"`
	// Closed is set while a closed window keeps the job from something. Its job also asks the clock itself.
	Closed *Condition `json:"closed,omitempty"`
	// ToPin means that the deployment has yet to follow a rollback.
	ToPin bool `json:"toPin,omitempty"`
	// Rollback means that the entry passes a closed window, as it returns the cluster to a pin or undoes a rollout.
	Rollback bool `json:"rollback,omitempty"`
	// RemoveAt is when a Keep turns into a Remove, if the reason lasts until then,
	// or when a Deploy that the configuration changed may prune.
	RemoveAt time.Time `json:"removeAt,omitzero"`
	// Approved means that a person asked for this removal, and PassesPause that
	// they did so with `pushboat remove` or by deleting the GitRepo.
	Approved    bool `json:"approved,omitempty"`
	PassesPause bool `json:"passesPause,omitempty"`
	// Prune answers an Observed that has dropped objects.
	Prune Prune `json:"prune,omitzero"`
	// Staging is set for a bundle that has a rollout strategy.
	Staging *Staging `json:"staging,omitempty"`
}

// Equal reports whether two entries say the same.
func (d Desired) Equal(other Desired) bool {
	samePointees := samePointee(d.Hold, other.Hold) && samePointee(d.Closed, other.Closed) && samePointee(d.Staging, other.Staging)
	d.Hold, d.Closed, d.Staging = other.Hold, other.Closed, other.Staging
	return samePointees && d == other
}

func samePointee[T comparable](a, b *T) bool { return a == b || (a != nil && b != nil && *a == *b) }

// Readable reports whether it asks for a version that could be deployed, as a broken bundle's entry does not.
func (d Desired) Readable() bool { return d.Action == Deploy && d.Definition != "" }

// Judgeable reports whether it has the options by which the objects that it would replace or remove are judged.
func (d Desired) Judgeable() bool {
	return (d.Action == Deploy || d.Action == Remove) && d.Definition != ""
}

// Next is the digest that waits for its turn in a rollout, if one does.
func (d Desired) Next() string {
	if d.Staging == nil {
		return ""
	}
	return d.Staging.Next
}

// Behind reports whether a rollout keeps the newest change from the deployment.
func (d Desired) Behind() bool { return d.Next() != "" }

// Returned reports whether a rollout has put the deployment back on an earlier version.
func (d Desired) Returned() bool { return d.Staging != nil && d.Staging.Returned }

// Rejected returns the change of a staged rollout that has failed on this cluster, or the zero Trial.
func (d Desired) Rejected() Trial {
	if d.Staging == nil {
		return Trial{}
	}
	return d.Staging.Rejected
}

// PlannedBefore reports whether a wanted deployment's entry may rest on what was stored before a time: on its last
// observation, or on what a rollout remembers of it.
func (d Desired) PlannedBefore(t time.Time) bool {
	return (d.Action == Deploy || d.Staging != nil) && d.Replaces < t.UnixMilli()
}

// Prune says whether objects that a bundle has dropped may be deleted.
type Prune struct {
	Allowed bool `json:"allowed,omitempty"`
	// After names a sibling that must apply first.
	After string `json:"after,omitempty"`
	// Download names a bundle, perhaps this one, whose chart or remote references may yet turn out to hold the objects.
	Download string `json:"download,omitempty"`
	// Outage means that an earlier copy stands in for that download.
	Outage bool `json:"outage,omitempty"`
	// Dependant names a bundle that depends on this one, and whose objects must go first.
	Dependant string `json:"dependant,omitempty"`
}

// Observed is what a deployment's cluster last showed. Only its deploy job
// changes it; a cluster check adds one for a record that has none.
type Observed struct {
	// Generation is that of the Desired last acted on; zero if there was none.
	Generation int64     `json:"generation,omitempty"`
	At         time.Time `json:"at"`
	// Digest is what the cluster runs in full, since Commit; empty after a partial apply.
	Digest    string    `json:"digest,omitempty"`
	Commit    string    `json:"commit,omitempty"`
	AppliedAt time.Time `json:"appliedAt,omitzero"`
	Dir       string    `json:"dir,omitempty"`
	// Chart is what the record says of a HelmOp's chart.
	Chart ChartInUse `json:"chart,omitzero"`
	// Health is the condition of the objects, when there is no Failure.
	Health  Condition `json:"health,omitzero"`
	Failure *Failure  `json:"failure,omitempty"`
	// Shelved is the failure that an outage has replaced. It returns if a closed window then holds the retry.
	Shelved *Failure `json:"shelved,omitempty"`
	// HealthSince is when Health took its state, Unfinished changed, or the generation began.
	HealthSince time.Time `json:"healthSince,omitzero"`
	// Unfinished means that Health says Drifted, and some object is not ready yet either.
	Unfinished bool `json:"unfinished,omitempty"`
	// Unready is an object that Health waits for.
	Unready *Ref `json:"unready,omitempty"`
	// Recheck is set along with Unready.
	Recheck *Recheck `json:"recheck,omitempty"`
	// Outgoing is set while a change is held, and the cluster goes on running an earlier version.
	Outgoing *Outgoing `json:"outgoing,omitempty"`
	// WindowClosed means that the last run met a closed window, so that another is due when it opens.
	// Withheld means that it had a repair or new values for the version that is applied.
	WindowClosed bool `json:"windowClosed,omitempty"`
	Withheld     bool `json:"withheld,omitempty"`
	// Underway is set while a job waits for a hook, or for readiness under helm.atomic.
	Underway *Underway `json:"underway,omitempty"`
	// AwaitedSibling is the bundle that has yet to let go of an object, for which the last run has changed none.
	AwaitedSibling string `json:"awaitedSibling,omitempty"`
	// Dropped counts the objects that await pruning.
	Dropped int `json:"dropped,omitempty"`
	// PruneWait is set while pruning waits for something in the cluster.
	PruneWait PruneWait `json:"pruneWait,omitzero"`
	// Takeover is set while, and after, a bundle is taken over from Fleet.
	Takeover Takeover `json:"takeover,omitzero"`
	// Needs is what the record says of Desired.Needs.
	Needs Bundles `json:"needs,omitempty"`
	// Known is the newest generation that a job has met in the cluster and could explain. Newer is
	// one that the cluster holds and the plan did not know of, as after Redis was restored from a backup.
	Known int64 `json:"known,omitempty"`
	Newer int64 `json:"newer,omitempty"`
	// Recorded means that the cluster has a record, and Removed that it has none and should have none.
	Recorded bool `json:"recorded,omitempty"`
	Removed  bool `json:"removed,omitempty"`
	// RemovalHeld means that the record says its removal awaits approval.
	RemovalHeld bool     `json:"removalHeld,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
	// RecordRead means that some job has read the record. Tried is the version that the record says went wrong there.
	RecordRead bool  `json:"recordRead,omitempty"`
	Tried      Trial `json:"tried,omitzero"`
	// UnfinishedRecord is the version of a record that was left with objects yet to be applied.
	UnfinishedRecord string `json:"unfinishedRecord,omitempty"`
	// InFlight is set for a while after a run that did not see all its writes answered.
	InFlight *InFlight `json:"inFlight,omitempty"`
	// Leftover is set for a deployment that is no longer wanted.
	Leftover *Leftover `json:"leftover,omitempty"`
	// Copies are the objects that were copied from the configuration.
	Copies []Ref `json:"copies,omitempty"`
	// ReadAt is when all objects were last read. Fingerprint lets a cluster check tell whether any has changed since.
	ReadAt      time.Time `json:"readAt,omitzero"`
	Fingerprint string    `json:"fingerprint,omitempty"`
	// Seen lets the cluster's watch tell the same. It is zero unless the last run succeeded, and knew their health.
	Seen Seen `json:"seen,omitzero"`
}

// Outgoing is the health of the version that a held change will replace, and since when it has had that state.
// It is only shown, and decides no state: its objects are judged by the held change's options, which may not suit them.
// The Condition is zero if they could not be read.
type Outgoing struct {
	Condition
	Since time.Time `json:"since"`
}

// Seen sums up a deployment's record and objects, as a job or a watch has them.
type Seen struct {
	Checksum string `json:"checksum"`
	// Versions adds up their resourceVersions. It is lower for one who has yet to hear of a write.
	Versions uint64 `json:"versions,omitempty"`
}

// Recheck is what a run needs in order to look for the cause of an unready object without reading the record.
type Recheck struct {
	// User is who the bundle acts as, if anyone.
	User string `json:"user,omitempty"`
	// Masked is set if the bundle has secret values, which only a full run knows. It is that run's message about the object.
	Masked string `json:"masked,omitempty"`
	// Others are a few more of its unready objects, in the order in which they are asked for a cause.
	Others []Ref `json:"others,omitempty"`
}

// Takeover is what a deployment knows of Fleet's agent.
type Takeover struct {
	// Agent is the running agent that it waits for, and FoundAt when a full run last found that.
	Agent   Ref       `json:"agent,omitzero"`
	FoundAt time.Time `json:"foundAt,omitzero"`
	// Warning says that the takeover could not look for an agent. It stays until the bundle next changes.
	Warning string `json:"warning,omitempty"`
}

// PruneWait says what keeps a pruning from ending, and since when it has been held up.
type PruneWait struct {
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

// InFlight says that objects may yet be created, until a time.
type InFlight struct {
	// Objects is a hash of the record's list of them; empty if there were several lists.
	Objects string    `json:"objects,omitempty"`
	Until   time.Time `json:"until"`
}

// Leftover says what removing a deployment would delete.
type Leftover struct {
	Objects []string `json:"objects,omitempty"`
	// More counts the objects that were left out.
	More          int  `json:"more,omitempty"`
	KeepResources bool `json:"keepResources,omitempty"`
	// Awaited means that objects were left out because another bundle is about to adopt them.
	Awaited bool `json:"awaited,omitempty"`
}

// Applied reports whether the cluster has been seen to run d.
func (o Observed) Applied(d Desired) bool {
	return d.Action == Deploy && o.Generation == d.Generation && o.Digest == d.Digest
}

// Current reports whether the cluster has been seen to run the newest change.
func (o Observed) Current(d Desired) bool { return o.Applied(d) && !d.Behind() }

// FailedAt reports whether its failure comes from a try of d, and not of an earlier version.
func (o Observed) FailedAt(d Desired) bool {
	return o.Failure != nil && o.Generation == d.Generation && o.Failure.Tries > 0
}

// Complete reports whether nothing of d remains to be applied or pruned.
func (o Observed) Complete(d Desired) bool { return o.Applied(d) && o.Dropped == 0 }

// Gone reports whether a deployment that is no longer wanted has left no trace.
func Gone(d Desired, o Observed) bool { return o.Removed && o.Generation == d.Generation }

// Unconfirmed reports whether the cluster holds a change that d does not know of.
func (o Observed) Unconfirmed(d Desired) bool { return o.Newer > d.Replaces }
