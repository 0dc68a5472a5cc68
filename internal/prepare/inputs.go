package prepare

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/render"
)

// HashClusterInputs sums up what a cluster contributes to a rendering. It goes into the applied digest,
// so a change to it applies every deployment again.
func HashClusterInputs(readsAPIs bool, served kube.Served, sources []model.Ref, versions map[model.Ref]string) string {
	var parts []string
	if readsAPIs {
		parts = append(parts, model.Hash(served))
	}
	for _, ref := range sources {
		parts = append(parts, versions[ref])
	}
	return model.Hash(parts)
}

// apiUse is how much a bundle needs to know of its cluster's APIs.
type apiUse int

const (
	needsNothing apiUse = iota
	needsVersion        // a chart, for its kubeVersion constraint
	mayReachAPIs        // a chart that could come to .Capabilities in a roundabout way, as through tpl
	readsAPIs           // its templates may ask for .Capabilities
)

func apiUseOf(in render.Input) apiUse {
	files, isChart := render.Chart(in)
	if !isChart {
		files = in.Files // its templates folder is rendered as a chart's
	}
	for name, data := range files {
		packedSubchart := isChart && strings.HasSuffix(name, ".tgz")
		if packedSubchart || render.NamesCapabilities(data) {
			return readsAPIs
		}
	}
	switch {
	case !isChart:
		return needsNothing
	case mayReachCapabilities(in):
		return mayReachAPIs
	}
	return needsVersion
}

// mayReachCapabilities looks for that word wherever a chart's templates may get text from. A lookup can return any text.
func mayReachCapabilities(in render.Input) bool {
	options, err := json.Marshal([]any{in.Options, in.Cluster})
	texts := slices.AppendSeq(slices.AppendSeq([][]byte{options}, maps.Values(in.Files)), maps.Values(in.Chart))
	for _, source := range in.ValuesFrom {
		texts = append(texts, source.Data)
	}
	return err != nil || len(in.Decrypted) > 0 || slices.ContainsFunc(texts, func(text []byte) bool {
		return bytes.Contains(text, []byte("Capabilities")) || bytes.Contains(text, []byte("lookup"))
	})
}

func (use apiUse) ask(ctx context.Context, cluster Cluster) (kube.Served, error) {
	switch use {
	case needsNothing:
		return kube.Served{}, nil
	case needsVersion:
		version, err := cluster.Version(ctx)
		return kube.Served{KubeVersion: version}, err
	}
	return cluster.Served(ctx, use == readsAPIs)
}

// ValuesKey is one key of a Secret or ConfigMap that helm.valuesFrom names.
type ValuesKey struct {
	Ref model.Ref
	Key string
}

// ValuesFrom lists a bundle's keys, the one that wins last. Those that name no namespace get the given one.
func ValuesFrom(options bundle.Options, namespace string) []ValuesKey {
	var keys []ValuesKey
	add := func(kind string, from bundle.KeyRef) {
		if from.Name != "" {
			ref := model.Ref{Version: "v1", Kind: kind, Namespace: cmp.Or(from.Namespace, namespace), Name: from.Name}
			keys = append(keys, ValuesKey{Ref: ref, Key: cmp.Or(from.Key, "values.yaml")})
		}
	}
	for _, from := range options.Helm.ValuesFrom {
		add("ConfigMap", from.ConfigMapKeyRef)
		add("Secret", from.SecretKeyRef)
	}
	return keys
}

// In returns the key's content in its object, and that object's version.
func (k ValuesKey) In(object *unstructured.Unstructured) (data []byte, version string, err error) {
	data, found := entriesOf(object)[k.Key]
	if !found {
		return nil, "", fmt.Errorf("the %s has no key %q", k.Ref, k.Key)
	}
	return data, versionOf(object), nil
}

func (r Request) readValues(ctx context.Context, from ValuesKey) (values render.ValuesSource, version string, err error) {
	data, version, err := r.Cluster.Values(ctx, from)
	if err == nil {
		err = memory.ClaimOf(ctx).Need(ctx, "parser", manifest.ParseCost(data))
	}
	if err != nil {
		return values, "", fmt.Errorf("valuesFrom: %w", err)
	}
	r.Secrets.addValuesFile(data)
	return render.ValuesSource{Name: fmt.Sprintf("%s, key %s", from.Ref, from.Key), Data: data}, version, nil
}

// entriesOf returns what a Secret or ConfigMap holds, by key.
func entriesOf(object *unstructured.Unstructured) map[string][]byte {
	entries := map[string][]byte{}
	read := func(field string, encoded bool) {
		texts, _, _ := unstructured.NestedStringMap(object.Object, field)
		for key, text := range texts {
			data := []byte(text)
			if encoded {
				data, _ = base64.StdEncoding.DecodeString(text) // the server refuses an object that has other text here
			}
			entries[key] = data
		}
	}
	read("binaryData", true)
	read("data", object.GetKind() == "Secret")
	return entries
}

func versionOf(object metav1.Object) string {
	return string(object.GetUID()) + "/" + object.GetResourceVersion()
}

// valuesResource is "secrets" or "configmaps".
func valuesResource(ref model.Ref) schema.GroupVersionResource {
	return corev1.SchemeGroupVersion.WithResource(strings.ToLower(ref.Kind) + "s")
}

// Versions reads the versions of many sources of values, with one list for each kind
// and namespace. A source that cannot be read gets none, and so looks changed.
func Versions(ctx context.Context, client *kube.Client, sources []model.Ref) (map[model.Ref]string, error) {
	versions, listed := map[model.Ref]string{}, map[model.Ref]bool{}
	for _, ref := range sources {
		ref.Name = ""
		if listed[ref] {
			continue
		}
		listed[ref] = true
		list, err := client.Metadata.Resource(valuesResource(ref)).Namespace(ref.Namespace).List(ctx, metav1.ListOptions{})
		if kube.Unreachable(err) != nil {
			return nil, err
		}
		if err != nil {
			continue
		}
		for _, item := range list.Items {
			ref.Name = item.Name
			versions[ref] = versionOf(&item)
		}
	}
	return versions, nil
}
