package pipeline

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// copiesOf makes the objects that downstreamResources names, from those of a configuration namespace.
func copiesOf(snapshot *config.Snapshot, from string, refs []model.Ref) ([]manifest.Object, error) {
	var copies []manifest.Object
	for _, ref := range refs {
		kind, meta := metav1.TypeMeta{APIVersion: "v1", Kind: ref.Kind}, metav1.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace}
		var object runtime.Object
		if ref.Kind == "Secret" {
			source, err := snapshot.Secret(from, ref.Name)
			if err != nil {
				return nil, fmt.Errorf("downstreamResources: %w", err)
			}
			object = &corev1.Secret{TypeMeta: kind, ObjectMeta: meta, Type: source.Type, Data: source.Data}
		} else {
			source, err := snapshot.ConfigMap(from, ref.Name)
			if err != nil {
				return nil, fmt.Errorf("downstreamResources: %w", err)
			}
			object = &corev1.ConfigMap{TypeMeta: kind, ObjectMeta: meta, Data: source.Data, BinaryData: source.BinaryData}
		}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return nil, err
		}
		copies = append(copies, manifest.Object{Unstructured: &unstructured.Unstructured{Object: fields}, File: "downstreamResources"})
	}
	return copies, nil
}

// provide copies the bundle's downstreamResources to the cluster.
func (c *converging) provide(ctx context.Context) (err error) {
	c.next.Copies = nil
	for _, r := range c.spec.Options.DownstreamResources {
		ref := model.Ref{Version: "v1", Kind: "ConfigMap", Namespace: c.input.Namespace, Name: r.Name}
		if strings.EqualFold(r.Kind, "Secret") {
			ref.Kind = "Secret"
		}
		if err := mayCopy(c.Config, c.id.Repo.Namespace, ref); err != nil {
			return err
		}
		c.next.Copies = append(c.next.Copies, ref)
	}
	if c.set.Copies, err = copiesOf(c.Config, c.id.Repo.Namespace, c.next.Copies); err != nil || len(c.set.Copies) == 0 || c.held() {
		return err
	}
	mode := apply.Differing
	if c.session.Record.Digest == c.desired.Digest && !c.spec.Options.CorrectDrift.Enabled {
		mode = apply.Outdated
	}
	return c.session.Provide(ctx, c.set, mode)
}

// mayCopy keeps a repository from having the keys to other clusters delivered to its own.
func mayCopy(snapshot *config.Snapshot, from string, ref model.Ref) error {
	if ref.Kind == "Secret" && snapshot.OpensCluster(model.Name{Namespace: from, Name: ref.Name}) {
		return fmt.Errorf("downstreamResources: the Secret %s is a Cluster's kubeconfig or a service account's token, and is never copied", ref.Name)
	}
	return nil
}
