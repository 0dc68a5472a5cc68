package prepare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/render"
)

// standIn is a stand-in for a cluster, which answers from its fields. The end-to-end tests ask real ones.
type standIn struct {
	Offline
	labels  map[string]map[string]string // by namespace
	served  kube.Served
	objects []*unstructured.Unstructured
	// broken, if set, is the answer to each question about a kind.
	broken error
}

func (s standIn) NamespaceLabels(_ context.Context, name string) (map[string]string, error) {
	if labels, ok := s.labels[name]; ok {
		return labels, nil
	}
	return nil, errors.New("not found")
}

func (s standIn) Served(context.Context, bool) (kube.Served, error) { return s.served, nil }

func (s standIn) Version(context.Context) (string, error) { return s.served.KubeVersion, nil }

func (s standIn) Kind(_ context.Context, ref model.Ref) (kube.Kind, error) {
	return kube.Kind{Namespaced: ref.Kind != "Node" && ref.Kind != "CustomResourceDefinition"}, s.broken
}

func (s standIn) AnyKind(ctx context.Context, ref model.Ref) (kube.Kind, error) {
	return s.Kind(ctx, ref)
}

func (s standIn) Get(_ context.Context, ref model.Ref) (*unstructured.Unstructured, error) {
	for _, o := range s.objects {
		if manifest.RefOf(o) == ref {
			return o.DeepCopy(), nil
		}
	}
	return nil, nil
}

func (s standIn) Values(ctx context.Context, from ValuesKey) (data []byte, version string, err error) {
	object, _ := s.Get(ctx, from.Ref)
	if object == nil {
		return nil, "", fmt.Errorf("the %s does not exist", from.Ref)
	}
	return from.In(object)
}

type inProcess struct{}

func (inProcess) Render(ctx context.Context, in render.Input, lookup render.Lookup) (render.Output, error) {
	return render.Render(ctx, in, lookup)
}

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	objects, err := manifest.ParseGenerated("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return objects[0].Unstructured
}

func request(cluster Cluster, options bundle.Options, files map[string]string) Request {
	parts := Parts{Digest: "digest", Definition: plan.Definition{Dir: "app", Options: options}, Files: bundle.Files{}}
	for name, text := range files {
		parts.Files["app/"+name] = []byte(text)
	}
	return Request{Repo: model.Name{Namespace: "team", Name: "shop"}, Name: "shop-app", Parts: parts, Cluster: cluster, Renderer: inProcess{}, Secrets: &Secrets{}}
}

// chart is one whose only object is a ConfigMap that holds the value of an expression.
func chart(expression string) map[string]string {
	return map[string]string{
		"Chart.yaml":         "{apiVersion: v2, name: app, version: 1.0.0}",
		"templates/out.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: out}\ndata:\n  value: {{ " + expression + " | toString | quote }}\n",
	}
}

func gather(ctx context.Context, r Request) (Bundle, error) {
	target, err := Admit(ctx, r)
	if err != nil {
		return Bundle{}, err
	}
	return Gather(ctx, target)
}

// rendered returns the value in a chart's ConfigMap.
func rendered(ctx context.Context, r Request, revision Revision) (string, error) {
	b, err := gather(ctx, r)
	if err != nil {
		return "", err
	}
	out, err := b.Render(ctx, revision)
	if err != nil {
		return "", err
	}
	value, _, err := unstructured.NestedString(out.Objects[0].Object, "data", "value")
	return value, err
}

func checkRefusal(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
		t.Errorf("%s: got the error %v, want %q", name, err, want)
	}
}

func valuesFrom(from ...bundle.ValuesFrom) bundle.Options {
	return bundle.Options{Helm: bundle.Helm{ValuesFrom: from}}
}

func TestBundleGetsTheNearestNamespace(t *testing.T) {
	for want, c := range map[string]struct {
		options    bundle.Options
		kubeconfig string
	}{
		"forced":  {bundle.Options{Namespace: "forced", DefaultNamespace: "own"}, "context"},
		"own":     {bundle.Options{DefaultNamespace: "own"}, "context"},
		"context": {kubeconfig: "context"},
		"default": {},
	} {
		got, err := rendered(t.Context(), request(Offline{Namespace: c.kubeconfig}, c.options, chart(".Release.Namespace")), Revision{})
		if got != want || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

func TestPolicyKeepsABundleInItsNamespace(t *testing.T) {
	selector := []*metav1.LabelSelector{{MatchLabels: map[string]string{"tenant": "team"}}}
	cluster := standIn{labels: map[string]map[string]string{"ours": {"tenant": "team"}, "theirs": {}}}
	withCRD := chart("1")
	withCRD["crds/widget.yaml"] = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}}"
	const confined = "may reach only the namespace ours"
	for name, c := range map[string]struct {
		binding    config.Binding
		namespace  string
		valuesFrom string
		files      map[string]string
		refusal    string
	}{
		"no policy":                   {namespace: "new", files: chart(`lookup "v1" "Secret" "theirs" "x"`)},
		"namespace exists":            {binding: config.Binding{Existing: true}, namespace: "theirs", files: chart("1")},
		"namespace is missing":        {binding: config.Binding{Existing: true}, namespace: "new", refusal: "needs the target namespace to exist"},
		"selected":                    {binding: config.Binding{Selectors: selector}, namespace: "ours", files: chart("1")},
		"not selected":                {binding: config.Binding{Selectors: selector}, namespace: "theirs", refusal: "does not select the namespace theirs"},
		"values from elsewhere":       {binding: config.Binding{Namespace: true}, namespace: "ours", valuesFrom: "theirs", refusal: confined},
		"lookup at home":              {binding: config.Binding{Namespace: true}, namespace: "ours", files: chart(`lookup "v1" "Secret" "ours" "x"`)},
		"lookup elsewhere":            {binding: config.Binding{Namespace: true}, namespace: "ours", files: chart(`lookup "v1" "Secret" "theirs" "x"`), refusal: confined},
		"lookup in all namespaces":    {binding: config.Binding{Namespace: true}, namespace: "ours", files: chart(`lookup "v1" "Secret" "" ""`), refusal: confined},
		"lookup of a cluster's kind":  {binding: config.Binding{Namespace: true}, namespace: "ours", files: chart(`lookup "v1" "Node" "ours" "x"`), refusal: confined},
		"a CRD in the chart's folder": {binding: config.Binding{Namespace: true}, namespace: "ours", files: withCRD, refusal: confined},
	} {
		options := bundle.Options{Namespace: c.namespace}
		if c.valuesFrom != "" {
			options.Helm.ValuesFrom = []bundle.ValuesFrom{{SecretKeyRef: bundle.KeyRef{Name: "x", Namespace: c.valuesFrom}}}
		}
		r := request(cluster, options, c.files)
		r.Parts.Definition.Binding = c.binding
		_, err := rendered(t.Context(), r, Revision{})
		checkRefusal(t, name, err, c.refusal)
	}
}

func TestOnlyTemplatesThatMayAskForAPIsDependOnThem(t *testing.T) {
	packed := chart("1")
	packed["charts/db.tgz"] = "not looked into"
	for name, c := range map[string]struct {
		files map[string]string
		want  apiUse
	}{
		"plain YAML":                 {map[string]string{"a.yaml": "kind: ConfigMap"}, needsNothing},
		"an archive beside YAML":     {map[string]string{"a.tgz": ""}, needsNothing},
		"templates with no chart":    {map[string]string{"templates/a.yaml": "{{ .Capabilities.KubeVersion }}"}, readsAPIs},
		"a chart that never asks":    {chart("1"), needsVersion},
		"a chart that asks":          {chart(".Capabilities.KubeVersion"), readsAPIs},
		"a subchart that may ask it": {packed, readsAPIs},
	} {
		if got := apiUseOf(render.Input{Dir: "app", Files: request(nil, bundle.Options{}, c.files).Parts.Files}); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

// A change of these values applies every deployment of every user again.
func TestAppliedDigestIsThatOfTheRelease(t *testing.T) {
	cluster := standIn{
		served:  kube.Served{KubeVersion: "v1.33.0", APIVersions: []string{"v1"}, Unknown: []string{"metrics.k8s.io/v1beta1"}},
		objects: []*unstructured.Unstructured{object(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: v, namespace: default, uid: u, resourceVersion: "7"}, data: {values.yaml: "a: 1"}}`)},
	}
	from := valuesFrom(bundle.ValuesFrom{ConfigMapKeyRef: bundle.KeyRef{Name: "v"}})
	for name, c := range map[string]struct {
		request Request
		want    string
	}{
		"no inputs": {request(cluster, bundle.Options{}, chart("1")), "c1de574550c482b59811200c92a03191"},
		"APIs":      {request(cluster, bundle.Options{}, chart(".Capabilities")), "8ecbee18cee32292f2975dfe08fef8ad"},
		"values":    {request(cluster, from, chart("1")), "c626c239381c96022d6c0517ea3eced0"},
		"both":      {request(cluster, from, chart(".Capabilities")), "01d4f836962aadfa2458c5fd4697e747"},
	} {
		if b, err := gather(t.Context(), c.request); b.AppliedDigest != c.want || err != nil {
			t.Errorf("%s: got %s and %v, want %s", name, b.AppliedDigest, err, c.want)
		}
	}
}

func TestValuesFromAreLaidOverEachOtherAndRedacted(t *testing.T) {
	cluster := standIn{objects: []*unstructured.Unstructured{
		object(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: v, namespace: default}, data: {values.yaml: "x: plain", many: "a: first\n---\nx: hunter22\n...\npin: 12345678"}, binaryData: {packed: eDogYmluYXJ5}}`),
		object(t, `{apiVersion: v1, kind: Secret, metadata: {name: v, namespace: default}, data: {values.yaml: eDogc2VjcmV0}}`),
	}}
	v := bundle.KeyRef{Name: "v"}
	for name, c := range map[string]struct {
		from          []bundle.ValuesFrom
		want, refusal string
		secrets       []string
	}{
		"the Secret wins in one entry": {from: []bundle.ValuesFrom{{ConfigMapKeyRef: v, SecretKeyRef: v}}, want: "secret", secrets: []string{"plain", "secret"}},
		"the later entry wins":         {from: []bundle.ValuesFrom{{SecretKeyRef: v}, {ConfigMapKeyRef: v}}, want: "plain"},
		"binary data":                  {from: []bundle.ValuesFrom{{ConfigMapKeyRef: bundle.KeyRef{Name: "v", Key: "packed"}}}, want: "binary"},
		"several documents":            {from: []bundle.ValuesFrom{{ConfigMapKeyRef: bundle.KeyRef{Name: "v", Key: "many"}}}, want: "hunter22", secrets: []string{"first", "hunter22", "12345678"}},
		"a missing key":                {from: []bundle.ValuesFrom{{SecretKeyRef: bundle.KeyRef{Name: "v", Key: "other"}}}, refusal: `has no key "other"`},
		"a missing object":             {from: []bundle.ValuesFrom{{SecretKeyRef: v}, {SecretKeyRef: bundle.KeyRef{Name: "w"}}}, refusal: "does not exist", secrets: []string{"secret"}},
	} {
		r := request(cluster, valuesFrom(c.from...), chart(".Values.x"))
		got, err := rendered(t.Context(), r, Revision{})
		checkRefusal(t, name, err, c.refusal)
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		for _, secret := range c.secrets {
			if !slices.Contains(r.Secrets.Values, secret) {
				t.Errorf("%s: %q is not among %q", name, secret, r.Secrets.Values)
			}
		}
	}
}

func TestLookupFindsWhatIsNotHiddenAndRedactsIt(t *testing.T) {
	stored := standIn{objects: []*unstructured.Unstructured{object(t, `{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: default}, data: {password: aHVudGVyMjI=}}`)}}
	files := chart(`lookup "v1" "Secret" "default" "db" | empty`)
	for name, c := range map[string]struct {
		cluster  Cluster
		revision Revision
		empty    string
		secrets  []string
	}{
		"found":   {stored, Revision{}, "false", []string{"hunter22"}},
		"hidden":  {stored, Revision{Hidden: func(ref model.Ref) bool { return ref.Name == "db" }}, "true", []string{"hunter22"}},
		"offline": {Offline{}, Revision{}, "true", nil},
	} {
		r := request(c.cluster, bundle.Options{}, files)
		if got, err := rendered(t.Context(), r, c.revision); got != c.empty || err != nil || !slices.Equal(r.Secrets.Data, c.secrets) {
			t.Errorf("%s: got %s, %v and the secrets %q", name, got, err, r.Secrets.Data)
		}
	}
}

func TestAClusterThatDoesNotAnswerIsNoFaultOfTheBundle(t *testing.T) {
	cluster := standIn{broken: &kube.UnreachableError{Cause: "refused"}}
	for name, files := range map[string]map[string]string{"for a lookup": chart(`lookup "v1" "Secret" "default" "db"`), "for a kind's scope": chart("1")} {
		if _, err := rendered(t.Context(), request(cluster, bundle.Options{}, files), Revision{}); kube.Unreachable(err) == nil {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
