package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

const deletesHolders = "deleteNamespace: true\ndeleteCRDResources: true\n"

// holdersYAML is the Namespace of inner, and the CRD of the cluster's Widgets.
func (c *cluster) holdersYAML(inner string) string {
	return "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + inner + "}}\n" + crdYAML(c.widgetGroup(), "Widget", "")
}

func (c *cluster) wantHolders(inner string, left bool) {
	c.e.t.Helper()
	wantSame(c.e.t, "the Namespace is left", c.liveObject("Namespace", inner) != nil, left)
	wantSame(c.e.t, "the CRD is left", c.liveObject("CustomResourceDefinition", "widgets."+c.widgetGroup()) != nil, left)
}

func (c *cluster) widgetYAML(name, metadata string) string {
	return fmt.Sprintf("---\n{apiVersion: %s/v1, kind: Widget, metadata: {name: %s, %s}}\n", c.widgetGroup(), name, metadata)
}

func (c *cluster) widgets() dynamic.NamespaceableResourceInterface {
	return c.Server.Dynamic.Resource(schema.GroupVersionResource{Group: c.widgetGroup(), Version: "v1", Resource: "widgets"})
}

// recordOf returns the record of apps/BUNDLE.
func (c *cluster) recordOf(bundle string) corev1.ConfigMap {
	t := c.e.t
	t.Helper()
	list, err := c.Server.Client.CoreV1().ConfigMaps(c.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "pushboat.dev/record"})
	must(t, err)
	for _, record := range list.Items {
		if strings.HasPrefix(record.Name, "pushboat-shop-apps-"+bundle+"-") {
			return record
		}
	}
	t.Fatalf("%s has no record", bundle)
	return corev1.ConfigMap{}
}

func TestClusterScopedObjectThatCameBeforeItsCRDIsPrunedOnlyOnceUnwanted(t *testing.T) {
	e, local := newShop(t)
	wantWidgets := func(want string) {
		t.Helper()
		list, err := local.widgets().List(t.Context(), metav1.ListOptions{})
		must(t, err)
		var names []string
		for _, w := range list.Items {
			names = append(names, w.GetName())
		}
		wantSame(t, "widgets", strings.Join(names, " "), want)
	}
	e.Push(files{"apps/web/w.yaml": local.widgetYAML("moves", "") + local.widgetYAML("stays", "")})
	e.AwaitFailed("shop", "does not serve")
	e.AwaitReady("shop", e.Push(files{
		"apps/crd/crd.yaml": strings.Replace(crdYAML(local.widgetGroup(), "Widget", ""), "Namespaced", "Cluster", 1),
		"apps/web/w.yaml":   local.widgetYAML("stays", ""),
		"apps/db/w.yaml":    local.widgetYAML("moves", ""),
	}))
	wantWidgets("moves stays")
	local.wantNoDeletes()

	e.dropFromGit("apps/web/w.yaml")
	wantWidgets("moves")
}

func TestObjectThatWasKeptHoldsItsNamespaceAndCRDUntilItIsGone(t *testing.T) {
	e, local := newEmptyShop(t)
	inner := local.Namespace + "-inner"
	widgets := local.widgets().Namespace(inner)
	holders := files{"apps/web/holders.yaml": local.holdersYAML(inner), "apps/web/fleet.yaml": deletesHolders}
	e.AwaitReady("shop", e.Push(merged(holders, app("web", "1"), files{
		"apps/web/w.yaml": local.widgetYAML("precious", "annotations: {pushboat.dev/prune: 'false'}, namespace: "+inner),
	})))
	e.dropFromGit("apps/web/w.yaml")
	// Now only the record knows of it.
	_, err := widgets.Patch(t.Context(), "precious", types.MergePatchType, []byte(`{"metadata":{"labels":null}}`), metav1.PatchOptions{})
	must(t, err)
	e.dropFromGit("apps/web/holders.yaml")
	local.wantHolders(inner, true)
	wantText(t, e.keptNotes(), "Widget "+inner+"/precious needs it")

	must(t, widgets.Delete(t.Context(), "precious", metav1.DeleteOptions{}))
	e.AwaitReady("shop", e.Push(holders))
	e.dropFromGit("apps/web/holders.yaml")
	local.wantHolders(inner, false)
	wantSame(t, "the record names it", strings.Contains(local.recordOf("web").Data["record.json"], "precious"), false)
}

func TestObjectThatARemovedBundleKeptHoldsItsNamespaceAndCRD(t *testing.T) {
	e, local := newShop(t)
	inner := local.Namespace + "-inner"
	e.AwaitReady("shop", e.Push(files{"apps/web/holders.yaml": local.holdersYAML(inner), "apps/web/fleet.yaml": deletesHolders}))
	e.AwaitReady("shop", e.Push(files{"apps/db/w.yaml": local.widgetYAML("precious", "annotations: {helm.sh/resource-policy: keep}, namespace: "+inner)}))
	e.dropFromGit("apps/db")
	e.dropFromGit("apps/web/holders.yaml")
	local.wantHolders(inner, true)
}

func TestUnreadableRecordHoldsNamespacesAndCRDsAndNothingElse(t *testing.T) {
	e, local := newShop(t)
	inner := local.Namespace + "-inner"
	e.AwaitReady("shop", e.Push(files{"apps/web/more.yaml": local.holdersYAML(inner) + configMap("extra", "1"), "apps/web/fleet.yaml": deletesHolders}))
	_, err := local.Server.Client.CoreV1().ConfigMaps(local.Namespace).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "pushboat-newer", Labels: local.recordOf("web").Labels},
		Data:       map[string]string{"record.json": `{"version": 99}`},
	}, metav1.CreateOptions{})
	must(t, err)

	e.Repo.Git("switch", "--quiet", "--create", "next")
	e.Repo.Remove("apps/web/more.yaml")
	result, _ := previewJSON(e, 1, "shop", "--ref", "next")
	wantText(t, result.want(t, "web", fmt.Sprintf("upgrade: delete ConfigMap extra, keep CustomResourceDefinition widgets.%s, keep Namespace %s",
		local.widgetGroup(), inner)), "pushboat-newer cannot be read")

	e.Repo.Git("switch", "--quiet", "main")
	e.dropFromGit("apps/web/more.yaml")
	local.WantValue("extra", absent)
	local.wantHolders(inner, true)
	wantText(t, e.keptNotes(), "pushboat-newer cannot be read")
}

func TestReleaseOutlivesAMistakeInTheNameOfItsChart(t *testing.T) {
	e, local := newShop(t)
	e.AwaitReady("shop", e.Push(merged(chart("apps/near/chart"), chart("charts/far"), files{
		"apps/near/fleet.yaml": "helm:\n  chart: chart\n",
		"apps/far/fleet.yaml":  "helm:\n  chart: ../../charts/far\n",
		"apps/far/README.md":   "A chart from elsewhere",
	})))
	e.Push(files{"apps/near/fleet.yaml": "helm:\nchart: chart\n", "apps/far/fleet.yaml": "helm:\n  # chart: ../../charts/far\n"})
	local.awaitVerdict("near", "Failed", "remove the bundle or set doNotDeploy")
	local.awaitVerdict("far", "Failed", "remove the bundle or set doNotDeploy")
	local.wantNoDeletes()
}
