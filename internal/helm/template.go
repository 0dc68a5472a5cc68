package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/pushboat/pushboat/internal/manifest"
)

// offlineKubeVersion goes with the version of client-go in go.mod.
const offlineKubeVersion = "v1.37.0"

// Capabilities is what a chart may ask about its cluster. A field left zero
// stands for a recent Kubernetes.
type Capabilities struct {
	// KubeVersion is the server's git version, such as "v1.33.2+k3s1".
	KubeVersion string `json:"kubeVersion,omitempty"`
	// APIVersions holds both forms: "apps/v1" and "apps/v1/Deployment".
	APIVersions []string `json:"apiVersions,omitempty"`
}

// Lookup reads the cluster for a chart's lookup function. An empty name asks
// for a list, with the objects under "items"; (nil, nil) means not found. The
// namespace is as the chart gave it, even for a cluster-scoped kind, and the
// chart may change the result. A nil Lookup finds nothing.
type Lookup func(apiVersion, kind, namespace, name string) (map[string]any, error)

// TemplateInput is a chart and the release to render it for.
type TemplateInput struct {
	// Files are keyed by path from the chart's root.
	Files map[string][]byte
	// Dir is the chart's folder, which starts the file names in the results.
	Dir         string
	ReleaseName string
	Namespace   string
	// Revision is 1 when left zero.
	Revision     int
	Upgrade      bool
	Values       map[string]any
	Capabilities Capabilities
	// EnableDNS makes getHostByName work.
	EnableDNS            bool
	SkipSchemaValidation bool
}

// Rendered is a chart's output.
type Rendered struct {
	// Objects holds the hooks too, in the order of their files. See SplitHooks.
	Objects []manifest.Object
	// CRDs come from the crds/ folders of the chart and its enabled subcharts.
	CRDs  []manifest.Object
	Notes string
	// Values is a copy of the input's values, as Helm stores them.
	Values   map[string]any
	Warnings []manifest.Problem
}

// Template does all that `helm install` does before it talks to the cluster.
// It leaves its input unchanged. Errors are of type manifest.Problem.
func Template(in TemplateInput, lookup Lookup) (Rendered, error) {
	out, err := template(in, lookup)
	if err != nil {
		return Rendered{}, manifest.AsProblem(path.Join(in.Dir, chartutil.ChartfileName), err)
	}
	return out, nil
}

func template(in TemplateInput, lookup Lookup) (out Rendered, err error) {
	c, err := loadChart(in.Files)
	if err != nil {
		return out, locateLoadError(in, err)
	}
	if err := checkInstallable(c); err != nil {
		return out, err
	}
	for _, message := range incompleteSubcharts(c) {
		out.Warnings = append(out.Warnings, manifest.Problem{File: in.Dir, Message: message})
	}
	if out.Values, err = copyValues(in.Values); err != nil {
		return out, err
	}
	if err := chartutil.ProcessDependenciesWithMerge(c, out.Values); err != nil {
		return out, err
	}
	if err := out.addCRDs(in.Dir, c); err != nil {
		return out, err
	}
	caps, err := in.Capabilities.forChart(c, out.CRDs)
	if err != nil {
		return out, err
	}
	values, err := chartutil.ToRenderValuesWithSchemaValidation(c, out.Values, chartutil.ReleaseOptions{
		Name:      in.ReleaseName,
		Namespace: in.Namespace,
		Revision:  max(in.Revision, 1),
		IsInstall: !in.Upgrade,
		IsUpgrade: in.Upgrade,
	}, caps, in.SkipSchemaValidation)
	if err != nil {
		return out, manifest.Problem{File: in.Dir, Message: strings.TrimSpace(err.Error())}
	}
	texts, err := runEngine(c, values, lookupClient{lookup: lookup}, in.EnableDNS)
	if err != nil {
		return out, locateTemplateError(in.Dir, err)
	}
	out.Notes = texts[path.Join(c.Name(), "templates", "NOTES.txt")]
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			continue
		}
		if err := out.addObjects(sourceFile(in.Dir, name), texts[name]); err != nil {
			return out, err
		}
	}
	return out, nil
}

func runEngine(c *chart.Chart, values chartutil.Values, client engine.ClientProvider, enableDNS bool) (map[string]string, error) {
	if !enableDNS {
		return engine.RenderWithClientProvider(c, values, client)
	}
	// Helm exports no way to have both DNS and a lookup of one's own.
	e := engine.Engine{EnableDNS: true}
	field := reflect.ValueOf(&e).Elem().FieldByName("clientProvider")
	reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Set(reflect.ValueOf(&client))
	return e.Render(c, values)
}

// copyValues goes through JSON, which makes every number a float64, as it is
// in a values file given to the Helm CLI.
func copyValues(values map[string]any) (map[string]any, error) {
	out := map[string]any{}
	if len(values) == 0 {
		return out, nil
	}
	data, err := json.Marshal(values)
	if err != nil {
		return nil, fmt.Errorf("values: %w", err)
	}
	return out, json.Unmarshal(data, &out)
}

func (r *Rendered) addCRDs(dir string, c *chart.Chart) error {
	files := c.CRDObjects()
	slices.SortFunc(files, func(a, b chart.CRD) int { return cmp.Compare(a.Filename, b.Filename) })
	for _, f := range files {
		objects, warnings, err := manifest.Parse(sourceFile(dir, f.Filename), f.File.Data)
		if err != nil {
			return err
		}
		r.Warnings = append(r.Warnings, warnings...)
		for _, o := range objects {
			// A subchart used under two aliases brings its CRDs twice.
			if !slices.ContainsFunc(r.CRDs, func(seen manifest.Object) bool {
				return seen.GetName() == o.GetName() && reflect.DeepEqual(seen.Object, o.Object)
			}) {
				r.CRDs = append(r.CRDs, o)
			}
		}
	}
	return nil
}

// addObjects splits a template's output by Helm's rule, which is looser than
// YAML's: charts rely on it to repair a "---" that lost its line break.
func (r *Rendered) addObjects(file, text string) error {
	docs := releaseutil.SplitManifests(text)
	keys := slices.Collect(maps.Keys(docs))
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	for _, key := range keys {
		objects, err := manifest.ParseGenerated(file, []byte(docs[key]+"\n"))
		if err != nil {
			return err
		}
		r.Objects = append(r.Objects, objects...)
	}
	return nil
}

var hookEvents = []release.HookEvent{
	release.HookPreInstall, release.HookPostInstall, release.HookPreUpgrade, release.HookPostUpgrade,
	release.HookPreRollback, release.HookPostRollback, release.HookPreDelete, release.HookPostDelete,
	release.HookTest, "test-success",
}

// SplitHooks separates hooks from ordinary objects, and puts both in Helm's
// install order. Like Helm, it leaves out a hook for an unknown event.
func SplitHooks(all []manifest.Object) (objects, hooks []manifest.Object, warnings []manifest.Problem) {
	unknown := func(event string) bool {
		return !slices.Contains(hookEvents, release.HookEvent(strings.ToLower(strings.TrimSpace(event))))
	}
	for _, o := range slices.SortedStableFunc(slices.Values(all), compareInstallOrder) {
		switch events, isHook := o.GetAnnotations()[release.HookAnnotation]; {
		case !isHook:
			objects = append(objects, o)
		case slices.ContainsFunc(strings.Split(events, ","), unknown):
			warnings = append(warnings, o.Problemf("%s %s is skipped: Helm has no hook %q", o.GetKind(), o.GetName(), events))
		default:
			hooks = append(hooks, o)
		}
	}
	return objects, hooks, warnings
}

func compareInstallOrder(a, b manifest.Object) int {
	rank := func(o manifest.Object) int {
		if i := slices.Index(releaseutil.InstallOrder, o.GetKind()); i >= 0 {
			return i
		}
		return len(releaseutil.InstallOrder)
	}
	return cmp.Or(rank(a)-rank(b), cmp.Compare(a.GetKind(), b.GetKind()))
}

// forChart adds the APIs of the chart's own CRDs, which are in place by the
// time its objects are applied, and checks the chart's kubeVersion.
func (c Capabilities) forChart(ch *chart.Chart, crds []manifest.Object) (*chartutil.Capabilities, error) {
	version := cmp.Or(c.KubeVersion, offlineKubeVersion)
	kube, err := chartutil.ParseKubeVersion(version)
	if err != nil {
		return nil, fmt.Errorf("the cluster's version: %w", err)
	}
	if want := ch.Metadata.KubeVersion; want != "" &&
		!chartutil.IsCompatibleRange(want, version) && !chartutil.IsCompatibleRange(want, kube.Version) {
		return nil, fmt.Errorf("the chart needs kubeVersion %s, but the cluster runs %s", want, version)
	}
	kube.Version = "v" + strings.TrimPrefix(version, "v") // Charts look for suffixes such as -eks.

	apis := slices.Clone(c.APIVersions)
	if len(apis) == 0 {
		apis = slices.Clone(offlineAPIVersions())
	}
	for _, o := range crds {
		if crd, ok := o.AsCRD(); ok {
			for _, v := range crd.Served {
				apis = append(apis, path.Join(crd.Group, v), path.Join(crd.Group, v, crd.Kind))
			}
		}
	}
	slices.Sort(apis)
	return &chartutil.Capabilities{
		KubeVersion: *kube,
		APIVersions: slices.Compact(apis),
		HelmVersion: chartutil.DefaultCapabilities.HelmVersion,
	}, nil
}

// offlineAPIVersions lists the stable built-in APIs. Helm's own default also
// has betas that no recent cluster serves.
var offlineAPIVersions = sync.OnceValue(func() []string {
	apis := []string{"apiregistration.k8s.io/v1", "apiregistration.k8s.io/v1/APIService"}
	stable := regexp.MustCompile(`^v\d+$`)
	for gvk, t := range scheme.Scheme.AllKnownTypes() {
		if _, isObject := t.FieldByName("ObjectMeta"); isObject && stable.MatchString(gvk.Version) {
			apis = append(apis, gvk.GroupVersion().String(), gvk.GroupVersion().String()+"/"+gvk.Kind)
		}
	}
	return apis
})

// sourceFile turns Helm's name for a file, which starts with the chart's
// name, into a path in the repository.
func sourceFile(dir, name string) string {
	_, rest, _ := strings.Cut(name, "/")
	return path.Join(dir, rest)
}

// locateLoadError finds the file and line behind a YAML error from the loader.
func locateLoadError(in TemplateInput, err error) error {
	for _, name := range []string{chartutil.ChartfileName, chartutil.ValuesfileName} {
		if _, syntaxErr := manifest.Documents(path.Join(in.Dir, name), in.Files[name]); syntaxErr != nil {
			return syntaxErr
		}
	}
	return err
}

var templateError = regexp.MustCompile(`(?s)^(?:template: |(?:parse|execution) error at \()([^:]+):(\d+)(?::\d+)?\)?: (.*)`)

// locateTemplateError reads the place out of an error from Helm's engine,
// which gives it only as text.
func locateTemplateError(dir string, err error) error {
	m := templateError.FindStringSubmatch(err.Error())
	if m == nil {
		return manifest.Problem{File: dir, Message: err.Error()}
	}
	line, _ := strconv.Atoi(m[2])
	return manifest.Problem{File: sourceFile(dir, m[1]), Line: line, Message: m[3]}
}

// lookupClient presents a Lookup as the client that Helm's engine wants. The
// engine calls only the methods below.
type lookupClient struct {
	dynamic.ResourceInterface
	lookup                      Lookup
	apiVersion, kind, namespace string
}

func (c lookupClient) GetClientFor(apiVersion, kind string) (dynamic.NamespaceableResourceInterface, bool, error) {
	c.apiVersion, c.kind = apiVersion, kind
	return c, true, nil
}

func (c lookupClient) Namespace(namespace string) dynamic.ResourceInterface {
	c.namespace = namespace
	return c
}

func (c lookupClient) Get(_ context.Context, name string, _ metav1.GetOptions, _ ...string) (*unstructured.Unstructured, error) {
	if c.lookup != nil {
		found, err := c.lookup(c.apiVersion, c.kind, c.namespace, name)
		if found != nil || err != nil {
			return &unstructured.Unstructured{Object: found}, err
		}
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{Resource: c.kind}, name)
}

func (c lookupClient) List(ctx context.Context, _ metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	found, err := c.Get(ctx, "", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if found.Object["items"] == nil {
		return &unstructured.UnstructuredList{Object: found.Object}, nil
	}
	return found.ToList()
}
