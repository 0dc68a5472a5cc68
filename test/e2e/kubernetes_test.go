package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestGitReposInKubernetesReportAndUninstallOnlyWhenMeant(t *testing.T) {
	h := newHome(t)
	names := []string{"web", "kept", "stays", "far"}
	for _, name := range names {
		h.Repo.Write(app(name, "1"))
	}
	commit := h.Repo.Commit(nil)
	far := h.AddCluster("far", nil)
	h.kubectl("", "apply", "-f", filepath.Join(h.ConfigDir, "secret-kubeconfig-far.yaml"), "-f", filepath.Join(h.ConfigDir, "cluster-far.yaml"))
	h.apply(h.GitRepo("web", "paths: [apps/web]") + h.GitRepo("kept", "paths: [apps/kept]", "keepResources: true") +
		h.GitRepo("stays", "paths: [apps/stays]") + h.GitRepo("far", "paths: [apps/far]", "targets: [{clusterName: far}]"))
	h.kubectl("", "wait", "--for=condition=Ready", "--timeout=90s", "gitrepo,clusters.pushboat.dev", "--all")
	h.awaitOutput("gitrepo web", commit, "1/1", "Ready")
	h.AwaitReady("web", commit) // the receiver knows of it too

	bad := h.Push(files{"apps/web/web.yaml": configMap("web", "2") + "datta: {}\n"})
	h.awaitOutput("gitrepo web", bad, "0/1", "Failed", "datta")
	h.awaitOutput(`gitrepo web -o jsonpath={.status.conditions[?(@.status=="True")].type}`, "Stalled")
	h.awaitOutput("events --field-selector involvedObject.name=web", "Warning", "datta", "is ready")
	h.apply(h.GitRepo("invalid", "helmRepoURLRegex: '('"))
	h.awaitOutput("gitrepo invalid", "Failed", "helmRepoURLRegex")
	if _, err := h.try(h.GitRepo("refused", "pollingInterval: soon"), "apply", "-f", "-"); err == nil {
		t.Error("the CRD accepts a pollingInterval that is no duration")
	}

	h.kubectl("", "patch", "secret", hookSecretName, "-p", `{"stringData":{"token":"rotated-secret"}}`)
	h.Eventually(func() error {
		if r := h.Deliver(githubHook(pushPayload(h.Repo.URL, "refs/heads/main", bad), "rotated-secret")); r.Status >= 300 {
			return fmt.Errorf("the rotated secret gets %+v", r)
		}
		return nil
	})

	h.kubectl("", "delete", "--timeout=90s", "gitrepo", "web", "kept", "invalid")
	h.local.WantValue("web", absent)
	h.local.WantValue("kept", "1")

	far.Proxy.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	h.kubectl("", "delete", "--wait=false", "gitrepo", "far")
	h.awaitOutput("gitrepo far", "Unreachable", "cluster far", "abandon-clusters")
	h.kubectl("", "annotate", "gitrepo", "far", "pushboat.dev/abandon-clusters=far")
	h.kubectl("", "wait", "--for=delete", "--timeout=90s", "gitrepo/far")

	h.kubectl("", "delete", "--timeout=90s", "crd", "gitrepos.pushboat.dev")
	h.Eventually(func() error {
		if out, err := h.Run(h.Bin.Pushboat, "orphans", "--server", h.Receiver.APIURL); err != nil || !strings.Contains(out, "stays-apps-stays") {
			return fmt.Errorf("orphans: %s (%w)", out, err)
		}
		return nil
	})
	h.local.WantValue("stays", "1")
}

func TestKubernetesTokensSeeTheirOwnNamespaceAndClustersCanBeAdded(t *testing.T) {
	h := newHome(t)
	commit := h.Repo.Commit(app("web", "1"))
	h.kubectl("", "create", "namespace", "team-b")
	h.apply(h.GitRepo("shop", "paths: [apps/*]", "targets: [{clusterSelector: {matchLabels: {env: prod}}}]") + strings.ReplaceAll(
		h.GitRepo("theirs", "webhookSecret: null")+h.Object("Cluster", "local", nil, map[string]any{}), "namespace: default", "namespace: team-b"))
	h.awaitOutput("gitrepo theirs -n team-b", "Failed", "--local-namespaces")

	contexts, err := clientcmd.LoadFromFile(h.kubeconfig)
	must(t, err)
	add := []string{"cluster", "add", contexts.CurrentContext, "--kubeconfig", h.kubeconfig, "--name", "added", "--label", "env=prod"}
	out, err := h.Run(h.Bin.Pushboat, add...)
	if wantText(t, out, "Added Cluster default/added"); err != nil {
		t.Fatal(err)
	}
	h.AwaitReady("shop", commit)
	h.local.WantValue("web", "1")
	if out, err := h.Run(h.Bin.Pushboat, add...); err == nil || !strings.Contains(out, "--replace") {
		t.Errorf("adding it again: %s", out)
	}

	reader, operator := h.accountToken("reader", "get", "gitrepos.pushboat.dev"), h.accountToken("operator", "get,update", "gitrepos.pushboat.dev")
	r := h.StartReceiver("--config", "", "--kubeconfig", h.kubeconfig, "--api-read-token", "reads-all")
	h.Eventually(func() error { return testenv.GetOK(r.APIURL + "/readyz") })
	for _, c := range []struct {
		token, request string
		status         int
		has, lacks     string
	}{
		{"", "GET /repos", http.StatusUnauthorized, "token", "shop"},
		{"nonsense", "GET /repos", http.StatusUnauthorized, "token", "shop"},
		{reader, "GET /repos", http.StatusOK, "shop", "theirs"},
		{reader, "GET /repos/default/shop/history", http.StatusOK, commit, "theirs"},
		{reader, "GET /repos/team-b/theirs", http.StatusForbidden, "may not get", "local-namespaces"},
		{reader, "POST /repos/default/shop/approve", http.StatusForbidden, "may not update", "awaits"},
		{operator, "POST /repos/default/shop/approve", http.StatusConflict, "awaits", "may not"},
		{"reads-all", "GET /repos", http.StatusOK, "theirs", "may not"},
		{"reads-all", "POST /repos/default/shop/approve", http.StatusForbidden, "may not update", "awaits"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		status, body, err := send(method, r.APIURL+"/api/v1"+path, http.Header{"Authorization": {"Bearer " + c.token}}, "")
		if err != nil || status != c.status || !strings.Contains(body, c.has) || strings.Contains(body, c.lacks) {
			t.Errorf("%s with %.10q: %d %s (%v)", c.request, c.token, status, body, err)
		}
	}
}
