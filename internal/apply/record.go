package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/model"
)

// Record lists what a deployment has in its cluster, and is kept there in a ConfigMap.
// Only what it lists is pruned. A chart's hooks are not in it: see DeleteHook.
type Record struct {
	Version int    `json:"version"`
	Owner   string `json:"owner"`
	Dir     string `json:"dir"`
	// Formerly lists the owners that it had before its Cluster was renamed.
	Formerly []string `json:"formerly,omitempty"`
	Stamp
	// Installed means that the bundle has been applied in full at least once.
	Installed bool `json:"installed,omitempty"`
	// Applied is empty from the moment the list of objects changes until all are applied.
	Applied
	Policy
	// Objects are what the bundle wants, and Dropped what it wanted before and has not yet pruned.
	Objects []Entry `json:"objects"`
	Dropped []Entry `json:"dropped,omitempty"`
	// Kept are objects that the bundle has let go of and left in place. Their Namespaces and CRDs are not pruned.
	Kept []model.Ref `json:"kept,omitempty"`
	// Release is the bundle's Helm release, and OldReleases those it had under other names.
	Release     *Release  `json:"release,omitempty"`
	OldReleases []Release `json:"oldReleases,omitempty"`
	// Optional holds a hash of what git declared for each object that may be absent: see optional.go.
	Optional map[string]string `json:"optional,omitempty"`
	// Runs are the Jobs that delete themselves, and have not been seen to succeed.
	Runs []Run `json:"runs,omitempty"`
	// Labelled is the namespace to which the bundle gave labels or annotations.
	Labelled string `json:"labelled,omitempty"`
	// ExtensionKinds are those that extension servers served when a chart that asks
	// for the cluster's APIs last changed. They stand in while such a server is down.
	ExtensionKinds []string `json:"extensionKinds,omitempty"`
	// ExtensionKindsOf is a hash of all the APIs that the cluster served then. While those stay the same, it is not asked again.
	ExtensionKindsOf string `json:"extensionKindsOf,omitempty"`
	// Files holds the non-empty files that were last read for manifests, and whether each held objects.
	Files map[string]bool `json:"files,omitempty"`
	// Tried is the change of a staged rollout that has failed here, until another succeeds.
	Tried model.Trial `json:"tried,omitzero"`
	// Replacing means that the change under way has deleted an object in order to make it anew.
	Replacing bool `json:"replacing,omitempty"`
	// Removing means that the bundle is being uninstalled, and Held that this awaits approval.
	Removing bool `json:"removing,omitempty"`
	Held     bool `json:"held,omitempty"`

	resourceVersion string // empty until it is stored
	uid             types.UID
}

// Stamp is what the plan said when the record was last written. A new Stamp alone causes no write.
type Stamp struct {
	// Generation and Needs are as in model.Desired. Records of the first release have neither.
	Generation int64         `json:"generation,omitempty"`
	Needs      model.Bundles `json:"needs,omitempty"`
}

// Applied says what was last applied in full.
type Applied struct {
	Commit string `json:"commit,omitempty"`
	Digest string `json:"digest,omitempty"`
	// AppliedDigest adds to Digest what only the cluster knows: Inputs and, if
	// Capabilities is set, the APIs it serves.
	AppliedDigest string      `json:"appliedDigest,omitempty"`
	Inputs        []model.Ref `json:"inputs,omitempty"`
	Capabilities  bool        `json:"capabilities,omitempty"`
	// Revision is that of the Helm release.
	Revision int `json:"revision,omitempty"`
	// Chart is a HelmOp's. Unlike the other fields, it stays while a change is under way.
	Chart model.ChartInUse `json:"chart,omitzero"`
	// Decrypted means that some Helm values came from an encrypted file.
	Decrypted bool `json:"decrypted,omitempty"`
}

// HasSecretValues reports whether some of the Helm values were not in git, or were encrypted there.
func (a Applied) HasSecretValues() bool { return len(a.Inputs) > 0 || a.Decrypted }

// Policy holds the options that must outlive a bundle, to govern its removal.
type Policy struct {
	// User is impersonated for everything but the record itself.
	User             string `json:"user,omitempty"`
	KeepResources    bool   `json:"keepResources,omitempty"`
	DeleteCRDs       bool   `json:"deleteCRDs,omitempty"`
	DeleteNamespaces bool   `json:"deleteNamespaces,omitempty"`
}

// Entry is one object in a Record.
type Entry struct {
	model.Ref
	// Transient objects delete themselves, so their absence is no drift.
	Transient bool `json:"transient,omitempty"`
}

func (e Entry) reference() model.Ref { return e.Ref }

// names reports whether the entry stands for the object. An entry that was made
// before the cluster knew its kind has a namespace, even if the kind has none.
func (e Entry) names(ref model.Ref) bool {
	return e.Is(ref.Group, ref.Kind) && e.Name == ref.Name && (e.Namespace == ref.Namespace || ref.Namespace == "")
}

// Release names a Helm release.
type Release struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// Exists reports whether the record is stored in the cluster.
func (r *Record) Exists() bool { return r.resourceVersion != "" }

// Unfinished returns the record's version if it lists objects that have not all been applied, and otherwise "".
func (r *Record) Unfinished() string {
	if r.Digest != "" || len(r.Objects) == 0 {
		return ""
	}
	return r.resourceVersion
}

// Wants reports whether the object is among Objects.
func (r *Record) Wants(ref model.Ref) bool {
	return slices.ContainsFunc(r.Objects, func(e Entry) bool { return e.names(ref) })
}

// HasRelease reports whether the bundle's Helm release is the named one.
func (r *Record) HasRelease(name Release) bool { return r.Release != nil && *r.Release == name }

func (r *Record) dropped(ref model.Ref) bool {
	return slices.ContainsFunc(r.Dropped, func(e Entry) bool { return e.names(ref) })
}

// Leftovers counts what awaits pruning.
func (r *Record) Leftovers() int { return len(r.Dropped) + len(r.OldReleases) }

// want makes entries the Objects, and moves the others to Dropped.
func (r *Record) want(entries []Entry, release *Release) {
	seen := map[model.Ref]bool{}
	for _, e := range entries {
		seen[e.ID()] = true
	}
	r.Kept = slices.DeleteFunc(r.Kept, func(ref model.Ref) bool { return seen[ref.ID()] })
	var dropped []Entry
	for _, e := range slices.Concat(r.Dropped, r.Objects) {
		if !seen[e.ID()] {
			seen[e.ID()] = true
			dropped = append(dropped, e)
		}
	}
	if !slices.Equal(entries, r.Objects) {
		r.Applied = Applied{Chart: r.Chart}
	}
	r.Objects, r.Dropped = entries, dropped

	if r.Release != nil && !slices.Contains(r.OldReleases, *r.Release) {
		r.OldReleases = append(r.OldReleases, *r.Release)
	}
	r.OldReleases = slices.DeleteFunc(r.OldReleases, func(old Release) bool { return release != nil && old == *release })
	r.Release = release
}
