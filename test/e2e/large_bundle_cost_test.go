package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

// The large bundle has 200 objects of six kinds. Its Deployments have no Pods to wait for.
const (
	largeWorkloads = 20
	largeAccounts  = 10
	largeKinds     = 6
)

// largeBundle gives its first ConfigMap, settings-0, a value.
func largeBundle(value string) string {
	text := configMap("settings-0", value)
	for i := 1; i < 200-2*largeWorkloads-3*largeAccounts; i++ {
		text += configMap(fmt.Sprint("settings-", i), "1")
	}
	for i := range largeWorkloads {
		text += workload(fmt.Sprint("web-", i), "web:1", 0)
		text += fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: web-%d}, spec: {clusterIP: None, ports: [{port: 80}]}}\n", i)
	}
	for i := range largeAccounts {
		text += fmt.Sprintf(`---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web-%[1]d}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: web-%[1]d}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: web-%[1]d},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: web-%[1]d}, subjects: [{kind: ServiceAccount, name: web-%[1]d}]}
`, i)
	}
	return text
}

// largeWrites are the rounds in which the large bundle is created: accounts and Roles, then
// the 160 objects that workloads need, 64 at a time, and then the workloads.
var largeWrites = []int{2 * largeAccounts, 64, 64, 32, largeWorkloads}

// pushInRounds pushes, and waits until the deploy has made its requests in rounds of these sizes.
func (c *cluster) pushInRounds(f files, sizes ...[]int) (commit string, requests int) {
	c.e.t.Helper()
	c.e.awaitNoJobs()
	rounds := testenv.NewRounds(slices.Concat(sizes...)...)
	c.Proxy.Reset()
	c.Proxy.Intercept(testenv.When(func(r *http.Request) bool { return !isProbe(r.URL.Path) }, rounds.Intercept))
	commit = c.e.Push(f)
	c.e.Eventually(rounds.Check)
	for _, size := range slices.Concat(sizes...) {
		requests += size
	}
	return commit, requests
}

// isProbe matches the request by which a worker tells a slow reply from an outage.
func isProbe(path string) bool { return strings.HasSuffix(path, "/pushboat-probe") }

// changeInRounds also checks that the change makes no other request until it is ready.
func (c *cluster) changeInRounds(f files, sizes ...[]int) {
	c.e.t.Helper()
	commit, want := c.pushInRounds(f, sizes...)
	c.e.AwaitReady("shop", commit)
	sent := slices.DeleteFunc(c.Proxy.Requests(), func(r testenv.Request) bool { return isProbe(r.Path) })
	// A plan may queue one more look afterwards, which begins with the record and only reads.
	if later := sent[want:]; len(later) > 0 && (!strings.Contains(later[0].Path, "/configmaps/pushboat-") || slices.ContainsFunc(later, testenv.Request.IsWrite)) {
		c.e.t.Errorf("want %d requests, have %v", want, sent)
	}
}

func (c *cluster) readyLargeWorkloads(commit string) {
	c.e.t.Helper()
	for i := range largeWorkloads {
		name := fmt.Sprint("web-", i)
		c.awaitLive("Deployment", name)
		c.reportStatus("Deployment", name, `{"observedGeneration":GENERATION,"conditions":[{"type":"Available","status":"True"},
			{"type":"Progressing","status":"True","reason":"NewReplicaSetAvailable"}]}`)
	}
	c.e.AwaitReady("shop", commit)
}

// onlyPushes keeps checks and watches from making requests of their own.
var onlyPushes = []string{"--drift-interval", "10000h", "--watch-clusters=false"}

// replaceWorker leaves a worker that knows nothing of any cluster.
func (e *env) replaceWorker() {
	e.t.Helper()
	e.awaitNoJobs()
	must(e.t, e.Worker.Stop())
	e.StartWorker(onlyPushes...)
}

// The rounds of a deploy.
var (
	oneRecord    = []int{1}
	oneAccount   = []int{1} // a worker's first look for the default service account
	listsOfKinds = []int{largeKinds}
	oneObject    = []int{1}
	oneHistory   = []int{1}
	oneRevision  = []int{1}
)

func TestLargeBundleCostsAListForEachKind(t *testing.T) {
	e, local := newShop(t, onlyPushes...)
	large := func(value string) files { return files{"apps/large/all.yaml": largeBundle(value)} }

	commit, _ := local.pushInRounds(large("1"), oneRecord, oneRecord, listsOfKinds, largeWrites, oneRecord)
	local.readyLargeWorkloads(commit)

	local.changeInRounds(large("2"), oneRecord, listsOfKinds, oneObject, oneRecord)
	local.WantValue("settings-0", "2")

	e.replaceWorker()
	local.changeInRounds(large("3"), oneRecord, oneAccount, listsOfKinds, oneObject, oneRecord)
	local.WantValue("settings-0", "3")

	// The lists show what has become of the objects that git leaves alone.
	local.setByHand("settings-1", "edited")
	local.deleteByHand("ConfigMap", "settings-2")
	e.AwaitReady("shop", e.Push(large("4")))
	local.WantValue("settings-1", "1")
	local.WantValue("settings-2", "1")
	local.mergePatch("ConfigMap", "settings-3", "someone", `{"metadata":{"labels":null,"annotations":{"pushboat.dev/owner":"elsewhere/default/other/local/web"}}}`)
	e.Push(large("5"))
	e.AwaitFailed("shop", "belongs to")
	local.WantValue("settings-0", "4")
}

func TestLargeChartCostsAListForEachKind(t *testing.T) {
	e := newEnv(t)
	local := e.AddClusterOn(testenv.Cluster(t), "local", nil) // other tests change the APIs of a shared one
	e.SetGitRepo("shop", "paths: [apps/*]")
	first := e.Repo.Commit(app("web", "1"))
	e.Start(onlyPushes...)
	e.AwaitReady("shop", first)
	large := func(value, helpers string) files {
		return files{
			"apps/large/Chart.yaml":             "apiVersion: v2\nname: large\nversion: 0.1.0\n",
			"apps/large/templates/all.yaml":     largeBundle("{{ .Values.value }}"),
			"apps/large/templates/_helpers.tpl": helpers,
			"apps/large/templates/test.yaml":    "{apiVersion: v1, kind: ConfigMap, metadata: {name: test, annotations: {helm.sh/hook: test}}}",
			"apps/large/fleet.yaml":             fmt.Sprintf("helm: {values: {value: %q}}", value),
		}
	}
	version, versionAndAPIs := []int{1}, []int{3}
	earlierRevisions := []int{2} // one is superseded, and one deleted
	upgrade := slices.Concat(oneHistory, listsOfKinds, oneRevision, oneObject, oneRevision, earlierRevisions, oneRecord)

	commit, _ := local.pushInRounds(large("1", ""), oneRecord, version, oneHistory, listsOfKinds, oneRecord, oneRevision, largeWrites, oneRevision, oneRecord)
	local.readyLargeWorkloads(commit)
	e.AwaitReady("shop", e.Push(large("2", "")))

	e.replaceWorker()
	local.changeInRounds(large("3", ""), oneRecord, oneAccount, version, upgrade)
	local.WantValue("settings-0", "3")

	const readsAPIs = `{{ define "old" }}{{ .Capabilities.APIVersions.Has "batch/v1beta1" }}{{ end }}`
	e.AwaitReady("shop", e.Push(large("4", readsAPIs)))
	e.replaceWorker()
	local.changeInRounds(large("5", readsAPIs), oneRecord, oneAccount, versionAndAPIs, upgrade)
	local.WantValue("settings-0", "5")
}
