package templating

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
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
	// Unknown lists each "group/version" whose kinds the cluster failed to tell.
	Unknown []string `json:"unknown,omitempty"`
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
