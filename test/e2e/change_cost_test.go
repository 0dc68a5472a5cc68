package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestChangeCostsFourRequestsAndMeetsWhatOthersDidMeanwhile(t *testing.T) {
	e, local := newShop(t, "--drift-interval", "10000h", "--watch-clusters=false") // so that only the push meets them
	push := func(value string) {
		t.Helper()
		e.AwaitReady("shop", e.Push(app("web", value)))
		local.WantValue("web", value)
	}
	record := func() string {
		t.Helper()
		records, err := local.Server.Client.CoreV1().ConfigMaps(local.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "pushboat.dev/record"})
		must(t, err)
		for _, r := range records.Items {
			if strings.Contains(r.Name, "shop-apps-web") {
				return r.Name
			}
		}
		t.Fatal("the bundle has no record")
		return ""
	}

	push("2")
	local.Proxy.Reset()
	push("3")
	own := slices.DeleteFunc(local.Proxy.Requests(), func(r testenv.Request) bool { return !strings.Contains(r.Path, "web") })
	if len(own) != 4 || len(local.Proxy.Writes()) != 2 {
		t.Errorf("want one read and one write each of the object and the record, have %v", own)
	}

	local.setByHand("web", "edited")
	push("4")
	local.deleteByHand("ConfigMap", "web")
	push("5")
	local.deleteByHand("ConfigMap", record())
	push("6")
	wantText(t, local.ConfigMap(record()).Data["record.json"], `"installed":true`, `"name":"web"`)

	// Another bundle's mark must stop the write.
	local.mergePatch("ConfigMap", "web", "someone", `{"metadata":{"annotations":{"pushboat.dev/owner":"elsewhere/default/other/local/web"}}}`)
	e.Push(app("web", "7"))
	e.AwaitFailed("shop", "belongs to")
	local.WantValue("web", "6")
}

func TestFirstInstallOfAChartReadsAndWritesEachObjectOnce(t *testing.T) {
	e, local := newShop(t, "--drift-interval", "10000h")
	local.Proxy.Reset()
	e.AwaitReady("shop", e.Push(merged(chart("apps/new"), files{"apps/new/fleet.yaml": "helm: {releaseName: counted}"})))
	own := slices.DeleteFunc(local.Proxy.Requests(), func(r testenv.Request) bool { return !strings.HasSuffix(r.Path, "/configmaps/counted") })
	// A plan may queue one more look after the install.
	if len(own) < 2 || own[0].Method != http.MethodGet || own[1].Method != http.MethodPatch || local.writesTo("/configmaps/counted") != 1 {
		t.Errorf("want one read and then one write, have %v", own)
	}
}

func TestSharedRenderingLandsInEachClustersOwnNamespace(t *testing.T) {
	e := newEnv(t)
	clusters := []*cluster{e.AddCluster("eu", nil), e.AddCluster("us", nil), e.AddCluster("za", nil)}
	e.SetGitRepo("shop", "paths: [apps/*]", everyCluster, "rolloutStrategy: {maxUnavailable: 1, maxNew: 1}")
	commit := e.Repo.Commit(merged(app("web", "1"), files{"apps/web/kustomization.yaml": "resources: [web.yaml]\nnamePrefix: my-\n"}))
	e.Start()
	e.AwaitReady("shop", commit)
	for _, c := range clusters {
		c.WantValue("my-web", "1")
	}
}
