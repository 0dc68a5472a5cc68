package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/render"
)

// user returns whom the bundle is deployed as, or "" for the kubeconfig's own user.
func (c *converging) user(ctx context.Context) (string, error) {
	namespace := cmp.Or(c.spec.AgentNamespace, kube.DefaultAgentNamespace)
	if name := c.spec.Options.ServiceAccount; name != "" {
		return c.client.User(ctx, namespace, name)
	}
	return c.client.DefaultUser(ctx, namespace, c.session.Record.User, 2*c.DriftInterval)
}

// askCluster adds to the input what only the cluster knows.
func (c *converging) askCluster(ctx context.Context) error {
	served, err := c.capabilities(ctx)
	if err != nil {
		return err
	}
	versions := map[model.Ref]string{}
	for _, from := range c.spec.Options.Helm.ValuesFrom {
		// Within one entry, the Secret wins.
		for i, ref := range []bundle.KeyRef{from.ConfigMapKeyRef, from.SecretKeyRef} {
			if ref.Name != "" {
				if err := c.readValues(ctx, []string{"ConfigMap", "Secret"}[i], ref, versions); err != nil {
					return fmt.Errorf("valuesFrom: %w", err)
				}
			}
		}
	}
	c.surroundings = surroundings(c.applied, served, versions)
	return nil
}

func (c *converging) capabilities(ctx context.Context) (kube.Served, error) {
	files, isChart := render.Chart(c.input)
	if !isChart {
		files = c.input.Files // its templates folder is rendered as a chart's
	}
	for name, data := range files {
		packed := isChart && strings.HasSuffix(name, ".tgz")
		c.applied.Capabilities = c.applied.Capabilities || packed || bytes.Contains(data, []byte(".Capabilities"))
	}
	if !isChart && !c.applied.Capabilities {
		return kube.Served{}, nil
	}
	// A chart that never asks needs only the version, for its kubeVersion constraint.
	notBefore := time.Now().Add(-time.Minute)
	if c.applied.Capabilities {
		notBefore = c.Job.QueuedAt
	}
	served, err := c.client.Served(ctx, notBefore)
	served = served.With(c.session.Record.ExtensionKinds)
	c.input.Capabilities = templating.Capabilities(served)
	return served, err
}

// noteExtensionKinds has the record remember them, unless it would be written for that alone.
func (c *converging) noteExtensionKinds(ctx context.Context) error {
	record := c.session.Record
	if !c.applied.Capabilities || record.AppliedDigest == c.applied.AppliedDigest {
		return nil
	}
	kinds, err := c.client.ExtensionKinds(ctx, kube.Served(c.input.Capabilities))
	if err == nil {
		record.ExtensionKinds = kinds
	}
	if kube.Unreachable(err) != nil {
		return err
	}
	return nil // without them, a chart that asks for one fails while its server is down
}

func (c *converging) readValues(ctx context.Context, kind string, from bundle.KeyRef, versions map[model.Ref]string) error {
	ref := model.Ref{Version: "v1", Kind: kind, Namespace: cmp.Or(from.Namespace, c.input.Namespace), Name: from.Name}
	key := cmp.Or(from.Key, "values.yaml")
	var meta metav1.ObjectMeta
	data := map[string][]byte{}
	var err error
	if planned, ok := c.plannedValues(ref); ok {
		data = planned
	} else if kind == "Secret" {
		var secret *corev1.Secret
		if secret, err = c.client.Core.Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
			meta, data = secret.ObjectMeta, secret.Data
		}
	} else {
		var configMap *corev1.ConfigMap
		if configMap, err = c.client.Core.ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
			meta = configMap.ObjectMeta
			maps.Copy(data, configMap.BinaryData)
			for name, text := range configMap.Data {
				data[name] = []byte(text)
			}
		}
	}
	values, found := data[key]
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the %s does not exist", ref)
	case err != nil:
		return fmt.Errorf("read the %s: %w", ref, err)
	case !found:
		return fmt.Errorf("the %s has no key %q", ref, key)
	}
	c.noteValuesIn(values)
	c.input.ValuesFrom = append(c.input.ValuesFrom, render.ValuesSource{Name: fmt.Sprintf("%s, key %s", ref, key), Data: values})
	c.applied.Inputs, versions[ref] = append(c.applied.Inputs, ref), versionOf(meta)
	return nil
}

func versionOf(meta metav1.ObjectMeta) string { return string(meta.UID) + "/" + meta.ResourceVersion }

// noteValuesIn is noteValues for a source of valuesFrom, which it reads as rendering does.
func (c *converging) noteValuesIn(source []byte) {
	tree, _ := bundle.ParseValues("", source) // rendering refuses it then, and quotes none of it
	c.noteValues(tree)
}

// noteValues has every value in a tree redacted from whatever this job reports.
func (c *converging) noteValues(tree any) {
	switch tree := tree.(type) {
	case map[string]any:
		for _, value := range tree {
			c.noteValues(value)
		}
	case []any:
		for _, value := range tree {
			c.noteValues(value)
		}
	case string:
		c.secrets = append(c.secrets, tree, strings.TrimSpace(tree))
	case float64:
		c.secrets = append(c.secrets, fmt.Sprint(tree), fmt.Sprintf("%.0f", tree))
	}
}

// surroundings is a hash of what the cluster contributes to a deployment's rendering.
func surroundings(applied apply.Applied, served kube.Served, versions map[model.Ref]string) string {
	var parts []string
	if applied.Capabilities {
		parts = append(parts, model.Hash(served))
	}
	for _, ref := range applied.Inputs {
		parts = append(parts, versions[ref])
	}
	return model.Hash(parts)
}

// inputVersions reads the version of each object that the records' values come
// from, with one list for each kind and namespace. One that cannot be read has
// none, which makes its deployments look closer.
func inputVersions(ctx context.Context, client *kube.Client, records []*apply.Record) (map[model.Ref]string, error) {
	versions, listed := map[model.Ref]string{}, map[model.Ref]bool{}
	for _, r := range records {
		for _, ref := range r.Inputs {
			if ref.Name = ""; listed[ref] {
				continue
			}
			listed[ref] = true
			resource := corev1.SchemeGroupVersion.WithResource(strings.ToLower(ref.Kind) + "s")
			list, err := client.Metadata.Resource(resource).Namespace(ref.Namespace).List(ctx, metav1.ListOptions{})
			if kube.Unreachable(err) != nil {
				return nil, err
			} else if err != nil {
				continue
			}
			for _, item := range list.Items {
				ref.Name = item.Name
				versions[ref] = versionOf(item.ObjectMeta)
			}
		}
	}
	return versions, nil
}
