package apply

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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

// RecordName is the name of the ConfigMap that holds an owner's record.
func RecordName(owner model.Owner) string {
	bundle := strings.ReplaceAll(owner.Bundle[:min(len(owner.Bundle), 40)], ".", "-")
	return "pushboat-" + bundle + "-" + ownerHash(owner)
}

var errNewerRecord = errors.New("was written by a newer version of Pushboat")

// storedAs notes the ConfigMap on which the record's next write is conditional.
func (r *Record) storedAs(cm *corev1.ConfigMap) {
	r.resourceVersion, r.uid = cm.ResourceVersion, cm.UID
}

func decodeRecord(cm *corev1.ConfigMap) (*Record, error) {
	data := []byte(cm.Data[recordKey])
	if packed := cm.BinaryData[packedKey]; packed != nil {
		unzip, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			return nil, err
		}
		data, err = io.ReadAll(io.LimitReader(unzip, maxRecordSize))
		if err != nil {
			return nil, err
		}
	}
	r := &Record{}
	r.storedAs(cm)
	err := json.Unmarshal(data, r)
	if r.Version > recordVersion {
		return nil, fmt.Errorf("the record %s/%s %w", cm.Namespace, cm.Name, errNewerRecord)
	}
	if err != nil {
		return nil, err
	}
	if owner, ok := model.ParseOwner(r.Owner); !ok || RecordName(owner) != cm.Name {
		return nil, errors.New("it names another owner")
	}
	return r, nil
}

func encodeRecord(r *Record, owner model.Owner) (*corev1.ConfigMap, error) {
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: RecordName(owner), ResourceVersion: r.resourceVersion,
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
	cm, err := client.Core.ConfigMaps(client.RecordNamespace()).Get(kube.As(ctx, ""), RecordName(owner), metav1.GetOptions{})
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
	empty.storedAs(cm)
	return empty, nil
}

// Records lists the readable records of one installation's Cluster.
func Records(ctx context.Context, client *kube.Client, installation string, cluster model.Name) ([]*Record, error) {
	list, err := listRecords(ctx, client, installation, cluster)
	return list.records, err
}

// recordList is all of a Cluster's records.
type recordList struct {
	records []*Record
	// unreadable names those that are damaged, or of a newer version.
	unreadable []string
	size       listSize
}

type listSize struct {
	records int
	bytes   int64
}

// add takes a nil record for one that cannot be read.
func (l *recordList) add(name string, r *Record, bytes int64) {
	if r == nil {
		l.unreadable = append(l.unreadable, name)
	} else {
		l.records = append(l.records, r)
	}
	l.size.records++
	l.size.bytes += bytes
}

// storedSize is about the size of a record's text.
func storedSize(cm *corev1.ConfigMap) int64 {
	const compression = 20
	return int64(len(cm.Data[recordKey]) + compression*len(cm.BinaryData[packedKey]))
}

func listRecords(ctx context.Context, client *kube.Client, installation string, cluster model.Name) (list recordList, err error) {
	_, err = RecordConfigMaps(client, installation, cluster).List(kube.As(ctx, ""), func(cm *corev1.ConfigMap) {
		r, _ := decodeRecord(cm)
		list.add(cm.Name, r, storedSize(cm))
	})
	if err != nil {
		return recordList{}, fmt.Errorf("list the records: %w", err)
	}
	return list, nil
}

// RecordConfigMaps selects the ConfigMaps that hold the records of one installation's Cluster.
func RecordConfigMaps(client *kube.Client, installation string, cluster model.Name) kube.Collection[*corev1.ConfigMap] {
	return client.ConfigMaps(client.RecordNamespace(), recordLabel+"="+clusterHash(installation, cluster))
}
