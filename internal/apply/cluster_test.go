package apply

import (
	"cmp"
	"context"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

// site is the bundle me in a namespace of a real API server.
type site struct {
	t      *testing.T
	client *kube.Client
	proxy  *testenv.Proxy
	// options holds all of each Set but its objects. With Helm set, each has the one before as Previous.
	options Set
	// last is the text that was last applied in full.
	last string
	// subject is the object that edit and want are about: the last of the last text.
	subject model.Ref
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSite(t *testing.T, options Set) *site {
	t.Helper()
	cluster := testenv.SharedCluster(t)
	proxy, name := cluster.Proxy(t), me.ClusterName()
	meta := metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}
	client, err := kube.NewPool(kube.Options{Timeout: time.Minute}).Get(config.NewSnapshot(config.Objects{
		Clusters: []*config.Cluster{{Cluster: &v1alpha1.Cluster{ObjectMeta: meta, Spec: v1alpha1.ClusterSpec{KubeConfigSecret: name.Name}}}},
		Secrets:  []*corev1.Secret{{ObjectMeta: meta, Data: map[string][]byte{"value": proxy.Kubeconfig(cluster.Namespace(t))}}},
	}, time.Time{}, nil), name)
	must(t, err)
	options.Adoption.Release = Release{Name: "web", Namespace: client.Namespace}
	return &site{t: t, client: client, proxy: proxy, options: options}
}

func (s *site) ctx() context.Context {
	return kube.WithCaller(s.t.Context(), kube.Caller{Lease: func() error { return nil }})
}

// parse puts the objects in the site's namespace. GROUP stands for an API group of the site's own.
func (s *site) parse(text string) []manifest.Object {
	s.t.Helper()
	objects, err := manifest.ParseGenerated("all.yaml", []byte(strings.ReplaceAll(text, "GROUP", s.client.Namespace+".example.com")))
	must(s.t, err)
	for _, o := range objects {
		if ref := manifest.RefOf(o.Unstructured); !isCRD(ref) && !isNamespace(ref) {
			o.SetNamespace(s.client.Namespace)
		}
	}
	return objects
}

func (s *site) refOf(text string) model.Ref { return manifest.RefOf(s.parse(text)[0].Unstructured) }

func (s *site) open(text string) (*Session, Set) {
	s.t.Helper()
	session, err := Open(s.ctx(), s.client, me)
	must(s.t, err)
	set := s.options
	set.Objects = s.parse(text)
	if set.Helm {
		set.Previous = s.parse(s.last)
	}
	s.subject = manifest.RefOf(set.Objects[len(set.Objects)-1].Unstructured)
	return session, set
}

func (s *site) try(text string) (*Change, error) {
	s.t.Helper()
	session, set := s.open(text)
	change, err := session.Begin(s.ctx(), set)
	if err == nil {
		err = change.Apply(s.ctx(), Differing)
	}
	if err == nil {
		s.last = text
	}
	return change, err
}

// preview returns what would happen to the subject.
func (s *site) preview(text string) Effect {
	s.t.Helper()
	session, set := s.open(text)
	ctx := kube.ReadOnly(s.t.Context())
	draft, err := new(Forecast).Draft(ctx, session, set)
	must(s.t, err)
	effects, err := draft.Effects(ctx)
	must(s.t, err)
	for _, e := range effects {
		if e.Ref == s.subject {
			return e
		}
	}
	return Effect{}
}

// commit applies text. It checks that a preview foresees the update of the subject, and that no drift is seen afterwards.
func (s *site) commit(text string) *Change {
	s.t.Helper()
	foreseen := s.preview(text)
	must(s.t, foreseen.Err)
	change, err := s.try(text)
	must(s.t, err)
	if foreseen.Before != nil {
		unmarked := func(u resource) resource {
			return manifest.WithoutMarks(u, func(key string, _ any) bool { return isMark(key) })
		}
		if fields := (health.Tolerance{}).Fields(s.subject, unmarked(s.live()), unmarked(foreseen.After), health.Whole); len(fields) > 0 {
			s.t.Errorf("the preview was wrong about %v", fields)
		}
	}
	s.wantDrift("")
	return change
}

// refused checks that both a preview and a deploy fail with all of parts, and that the subject stays as it is.
func (s *site) refused(text string, parts ...string) string {
	s.t.Helper()
	foreseen, before := s.preview(text), s.live()
	_, err := s.try(text)
	if err == nil || foreseen.Err == nil {
		s.t.Fatalf("got %v from the deploy and %v from the preview, want both to fail", err, foreseen.Err)
	}
	for _, part := range parts {
		wantReason(s.t, err.Error(), part)
		wantReason(s.t, foreseen.Err.Error(), part)
	}
	if after := s.live(); model.Hash(before) != model.Hash(after) {
		s.t.Errorf("the refused object has changed from %v to %v", before, after)
	}
	return err.Error()
}

// look is a deploy that finds its digest applied.
func (s *site) look() (*Change, Drift) {
	s.t.Helper()
	session, set := s.open(s.last)
	set.Unchanged = true
	change, err := session.Begin(s.ctx(), set)
	must(s.t, err)
	drift, err := change.Drift(s.ctx())
	must(s.t, err)
	return change, drift
}

func (s *site) wantDrift(part string) {
	s.t.Helper()
	_, drift := s.look()
	wantReason(s.t, drift.String(), part)
}

// objects waits until the kind is served.
func (s *site) objects(ref model.Ref) dynamic.ResourceInterface {
	s.t.Helper()
	var kind kube.Kind
	testenv.Eventually(s.t, time.Minute, func() (err error) {
		kind, err = s.client.Kind(s.ctx(), ref)
		return err
	})
	return s.client.Objects(kind, ref.Namespace)
}

func (s *site) live() resource {
	s.t.Helper()
	live, err := Get(s.ctx(), s.client, s.subject)
	must(s.t, err)
	return live
}

// createAs makes objects as another tool, which fleetagent does by an apply.
func (s *site) createAs(manager, text string) {
	s.t.Helper()
	for _, o := range s.parse(text) {
		s.subject = manifest.RefOf(o.Unstructured)
		var err error
		if manager == "fleetagent" {
			_, err = s.objects(s.subject).Apply(s.ctx(), o.GetName(), o.Unstructured, metav1.ApplyOptions{FieldManager: manager})
		} else {
			_, err = s.objects(s.subject).Create(s.ctx(), o.Unstructured, metav1.CreateOptions{FieldManager: manager})
		}
		must(s.t, err)
	}
}

// edit takes the operations of a JSON Patch.
func (s *site) edit(manager string, operations ...string) {
	s.t.Helper()
	patch := []byte("[" + strings.Join(operations, ",") + "]")
	_, err := s.objects(s.subject).Patch(s.ctx(), s.subject.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: manager})
	must(s.t, err)
}

func put(path, value string) string {
	return `{"op":"add","path":"` + path + `","value":` + value + `}`
}

// want compares what kubectl's JSONPath finds in the subject. POD and MAIN stand for a Deployment's pod and its first container.
func (s *site) want(template, want string) {
	s.t.Helper()
	path := jsonpath.New("").AllowMissingKeys(true)
	must(s.t, path.Parse(strings.NewReplacer("POD", ".spec.template.spec", "MAIN", ".spec.template.spec.containers[0]").Replace(template)))
	var got strings.Builder
	must(s.t, path.Execute(&got, cmp.Or(s.live(), &unstructured.Unstructured{}).Object))
	if got.String() != want {
		s.t.Errorf("%s is %s, want %s", template, &got, want)
	}
}

// deploymentWith takes more fields of its container, and of its pod.
func deploymentWith(container, pod string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {
  metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: "web:1", ` + container + `}], ` + pod + `}}}}`
}

func objectWith(kind, rest string) string {
	return "{apiVersion: v1, kind: " + kind + ", metadata: {name: web}, " + rest + "}"
}

// thingCRD stores v2, which has one more field than v1, with a default. more holds further fields of both.
func thingCRD(more string) string {
	version := func(name, storage, fields string) string {
		return `{name: ` + name + `, served: true, storage: ` + storage + `, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
  size: {type: integer}, ip: {type: string}, note: {type: string, nullable: true}, limits: {type: object, additionalProperties: {type: string}},
  rules: {type: array, items: {type: object, properties: {name: {type: string}, host: {type: string}}}}, ` + fields + `}}}}}}`
	}
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.GROUP}, spec: {group: GROUP, scope: Namespaced,
  names: {kind: Thing, plural: things}, versions: [` + version("v1", "false", more) + `, ` + version("v2", "true", "policy: {type: string, default: deny}, "+more) + "]}}\n---\n"
}

func thing(version, spec string) string {
	return "{apiVersion: GROUP/" + version + ", kind: Thing, metadata: {name: web}, spec: {" + spec + "}}"
}

// define installs thingCRD as someone else.
func (s *site) define() {
	s.t.Helper()
	s.createAs("operator", thingCRD(""))
	for _, version := range []string{"v1", "v2"} {
		s.objects(s.refOf(thing(version, "")))
	}
}
