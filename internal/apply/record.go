package apply

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// recordVersion is the version of the stored format.
const recordVersion = 1

const (
	recordLabel = "pushboat.dev/record"
	recordKey   = "record.json"
	// A record over gzipOver bytes is stored compressed, under packedKey.
	packedKey     = "record.json.gz"
	gzipOver      = 256 << 10
	maxRecordSize = 64 << 20
)

// Record is a deployment's memory in its cluster, kept in a ConfigMap. Only
// what it lists is pruned. A chart's hooks are not in it: see DeleteHook.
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
	// Kept are objects that the bundle has let go of and left in place. Each holds its Namespace and CRD.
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
	// Files says, of each file that was last read for manifests and is not empty, whether it held objects.
	Files map[string]bool `json:"files,omitempty"`
	// Tried is the change of a staged rollout that has failed here, until another succeeds.
	Tried model.Trial `json:"tried,omitzero"`
	// Removing means that the bundle is being uninstalled, and Held that this awaits approval.
	Removing bool `json:"removing,omitempty"`
	Held     bool `json:"held,omitempty"`

	resourceVersion string // empty until it is stored
	uid             string
}

// Stamp is what the plan said when the record was last written. It is never worth a write of its own.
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
}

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
		r.Applied = Applied{}
	}
	r.Objects, r.Dropped = entries, dropped

	if r.Release != nil && !slices.Contains(r.OldReleases, *r.Release) {
		r.OldReleases = append(r.OldReleases, *r.Release)
	}
	r.OldReleases = slices.DeleteFunc(r.OldReleases, func(old Release) bool { return release != nil && old == *release })
	r.Release = release
}

func recordName(owner model.Owner) string {
	bundle := strings.ReplaceAll(owner.Bundle[:min(len(owner.Bundle), 40)], ".", "-")
	return "pushboat-" + bundle + "-" + model.Hash(owner.String())[:12]
}

var errNewerRecord = errors.New("was written by a newer version of Pushboat")

func decodeRecord(cm *corev1.ConfigMap) (*Record, error) {
	data := []byte(cm.Data[recordKey])
	if packed := cm.BinaryData[packedKey]; packed != nil {
		unzip, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			return nil, err
		}
		if data, err = io.ReadAll(io.LimitReader(unzip, maxRecordSize)); err != nil {
			return nil, err
		}
	}
	r := &Record{resourceVersion: cm.ResourceVersion, uid: string(cm.UID)}
	err := json.Unmarshal(data, r)
	if r.Version > recordVersion {
		return nil, fmt.Errorf("the record %s/%s %w", cm.Namespace, cm.Name, errNewerRecord)
	}
	if owner, ok := model.ParseOwner(r.Owner); err == nil && (!ok || recordName(owner) != cm.Name) {
		err = errors.New("it names another owner")
	}
	return r, err
}

func encodeRecord(r *Record, owner model.Owner) (*corev1.ConfigMap, error) {
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: recordName(owner), ResourceVersion: r.resourceVersion,
		Labels: map[string]string{recordLabel: clusterHash(owner.Installation, owner.ClusterName())},
	}}
	if len(data) <= gzipOver {
		cm.Data = map[string]string{recordKey: string(data)}
		return cm, nil
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, err = zip.Write(data)
	err = errors.Join(err, zip.Close())
	cm.BinaryData = map[string][]byte{packedKey: packed.Bytes()}
	return cm, err
}

// readRecord returns an empty record if there is none. A damaged one reads as
// empty too, so that it is rebuilt: that can leave objects behind, but never delete one.
func readRecord(ctx context.Context, client *kube.Client, owner model.Owner) (*Record, error) {
	empty := &Record{Version: recordVersion, Owner: owner.String()}
	cm, err := client.Core.ConfigMaps(client.RecordNamespace()).Get(kube.As(ctx, ""), recordName(owner), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return empty, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the record: %w", err)
	}
	r, err := decodeRecord(cm)
	if err == nil || errors.Is(err, errNewerRecord) {
		return r, err
	}
	empty.resourceVersion, empty.uid = cm.ResourceVersion, string(cm.UID)
	return empty, nil
}

// Records lists the readable records of one installation's Cluster.
func Records(ctx context.Context, client *kube.Client, installation string, cluster model.Name) ([]*Record, error) {
	records, _, err := listRecords(ctx, client, installation, cluster)
	return records, err
}

// listRecords also names the records that are damaged, or of a newer version.
func listRecords(ctx context.Context, client *kube.Client, installation string, cluster model.Name) (records []*Record, unreadable []string, err error) {
	options := metav1.ListOptions{LabelSelector: recordLabel + "=" + clusterHash(installation, cluster), Limit: pageSize}
	for {
		page, err := client.Core.ConfigMaps(client.RecordNamespace()).List(kube.As(ctx, ""), options)
		if err != nil {
			return nil, nil, fmt.Errorf("list the records: %w", err)
		}
		for i := range page.Items {
			if r, err := decodeRecord(&page.Items[i]); err == nil {
				records = append(records, r)
			} else {
				unreadable = append(unreadable, page.Items[i].Name)
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return records, unreadable, nil
		}
	}
}
