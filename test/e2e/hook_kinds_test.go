package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestHooksOfAPlainBundleRunOnceForEachChange(t *testing.T) {
	e, local := newEmptyShop(t, "--drift-interval", "1s")
	jobs := local.countCreations("Job")
	e.AwaitReady("shop", e.Push(app("web", "1")))
	unchanged := local.liveUID("ConfigMap", "web")

	// The bundle runs already, so its first hooks come with an upgrade.
	hooks := func(image string) files {
		return files{"apps/web/hooks.yaml": jobYAML("install", image, "helm.sh/hook: pre-install") + jobYAML("migrate", image, "helm.sh/hook: pre-upgrade") +
			jobYAML("announce", image, spentHook("post-upgrade", 0)) + jobYAML("backup", image, "helm.sh/hook: pre-delete")}
	}
	runs := func() string { return fmt.Sprint(jobs("install"), jobs("migrate"), jobs("announce"), jobs("backup")) }
	local.Proxy.Intercept(testenv.When(writeOf("/configmaps/web"), testenv.Refuse(http.StatusForbidden)))
	commit := e.Push(merged(hooks("job:1"), app("web", "2")))
	e.StaysFailed("shop", "ConfigMap")
	local.Proxy.Intercept(nil)
	e.AwaitReady("shop", commit)
	local.nextChecks(1)
	wantSame(t, "runs, over retries and a check", runs(), "0 1 1 0")
	wantSame(t, "the spent hook is left", local.liveObject("Job", "announce") != nil, false)

	e.AwaitReady("shop", e.Push(hooks("job:2")))
	wantSame(t, "runs, after a change of the hooks alone", runs(), "0 2 2 0")
	wantSame(t, "the ordinary object", local.liveUID("ConfigMap", "web"), unchanged)

	e.dropFromGit("apps/web")
	wantSame(t, "runs, after the removal", runs(), "0 2 2 1")
	local.WantValue("web", absent)
	local.wantReleases()
}

func TestPlainBundleThatLosesItsHooksKeepsItsObjects(t *testing.T) {
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(app("web", "1"), files{
			"apps/web/kustomization.yaml": "resources: [web.yaml, hooks.yaml]\n",
			"apps/web/hooks.yaml":         accountHook("install", "pre-install") + accountHook("wipe", "pre-delete"),
		})
	})
	e.AwaitReady("shop", e.Repo.Head())
	local.liveUID("ServiceAccount", "install")
	uid := local.liveUID("ConfigMap", "web")

	e.AwaitReady("shop", e.Push(files{"apps/web/kustomization.yaml": "resources: [web.yaml]\n"}))
	wantSame(t, "the object", local.liveUID("ConfigMap", "web"), uid)
	wantSame(t, "the delete hook ran", local.liveObject("ServiceAccount", "wipe") != nil, false)
	local.wantReleases()
}

func TestObjectOfAPlainBundleThatBecomesAHookIsRunOrLeftButNeverPruned(t *testing.T) {
	e, local := newUnstartedShop(t)
	account := func(name string) string {
		return "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: " + name + "}}\n"
	}
	web := func(objects string) files { return files{"apps/web/all.yaml": configMap("web", "1") + objects} }
	commit := e.Repo.Commit(web(account("migrate") + account("once") + account("backup")))
	e.Start()
	e.AwaitReady("shop", commit)
	migrate, once := local.liveUID("ServiceAccount", "migrate"), local.liveUID("ServiceAccount", "once")

	hooks := accountHook("migrate", "pre-upgrade") + accountHook("backup", "pre-delete")
	e.AwaitReady("shop", e.Push(web(hooks+account("once"))))
	wantSame(t, "the upgrade hook ran", local.liveUID("ServiceAccount", "migrate") != migrate, true)
	backup := local.liveUID("ServiceAccount", "backup")

	e.AwaitReady("shop", e.Push(web(hooks+accountHook("once", "pre-install"))))
	wantSame(t, "the install hook's object", local.liveUID("ServiceAccount", "once"), once)

	e.AwaitReady("shop", e.Push(app("other", "1")))
	e.dropFromGit("apps/web")
	wantSame(t, "the delete hook ran", local.liveUID("ServiceAccount", "backup") != backup, true)
}

func TestRevertOfAFailedChangeThatDroppedTheHooksAppliesNoneOfThem(t *testing.T) {
	hook := files{"apps/web/hook.yaml": accountHook("wipe", "pre-delete")}
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(app("web", "1"), hook, files{"apps/web/fleet.yaml": "correctDrift: {enabled: true}"})
	})
	e.AwaitReady("shop", e.Repo.Head())
	e.Push(files{"apps/web/web.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {not a key: x}}", "apps/web/hook.yaml": ""})
	e.AwaitFailed("shop", "not a key")

	e.AwaitReady("shop", e.Push(merged(app("web", "1"), hook)))
	wantSame(t, "the delete hook exists", local.liveObject("ServiceAccount", "wipe") != nil, false)
	local.wantReleases(fleetBundle + " 1 deployed")
}

func TestPlainBundleRunsItsInstallHooksAgainOnlyForAnotherRelease(t *testing.T) {
	const name = "helm: {releaseName: web}\n"
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(app("web", "1"), files{"apps/web/hook.yaml": accountHook("once", "pre-install"), "apps/web/fleet.yaml": name})
	})
	e.AwaitReady("shop", e.Repo.Head())
	e.Repo.Git("mv", "apps/web", "apps/site")
	e.AwaitReady("shop", e.Push(nil))
	wantSame(t, "runs, after its folder was renamed", local.writesTo("/serviceaccounts"), 1)
	local.wantReleases("web 1 deployed")

	other := local.Server.Namespace(t)
	e.AwaitReady("shop", e.Push(files{"apps/site/fleet.yaml": name + "defaultNamespace: " + other}))
	_, err := local.Server.Client.CoreV1().ServiceAccounts(other).Get(t.Context(), "once", metav1.GetOptions{})
	must(t, err)
}

// The release is a stand-in for Fleet's: Helm installs the bundle's files as the templates of a chart that is named as Fleet would.
func TestHookOfAPlainBundleDoesNotRunAtTheTakeover(t *testing.T) {
	e, local := newUnstartedShop(t)
	objects := configMap("web", "1") + accountHook("migrate", "pre-install,pre-upgrade")
	commit := e.Repo.Commit(files{"apps/web/all.yaml": objects})
	generated := t.TempDir()
	must(t, os.Mkdir(filepath.Join(generated, "templates"), 0o700))
	must(t, os.WriteFile(filepath.Join(generated, "templates/all.yaml"), []byte(objects), 0o600))
	must(t, os.WriteFile(filepath.Join(generated, "Chart.yaml"), []byte("{apiVersion: v2, name: "+fleetBundle+", version: v0.0.0+git-"+commit[:12]+"}"), 0o600))
	local.helmCLI("install", fleetBundle, generated)

	e.Start()
	e.AwaitReady("shop", commit)
	wantSame(t, "runs at the takeover", local.writesTo("/serviceaccounts"), 0)
	local.wantReleases(fleetBundle + " 1 deployed")

	e.AwaitReady("shop", e.Push(files{"apps/web/more.yaml": configMap("more", "1")}))
	wantSame(t, "runs at a change", local.writesTo("/serviceaccounts"), 1)
}

// makeHooksOrdinary is a stand-in for an earlier version of Pushboat, which applied the hooks of apps/web as ordinary objects.
// It rewrites the record of a bundle that has just been installed.
func (c *cluster) makeHooksOrdinary(accounts ...string) {
	t := c.e.t
	t.Helper()
	configMaps := c.Server.Client.CoreV1().ConfigMaps(c.Namespace)
	records, err := configMaps.List(t.Context(), metav1.ListOptions{LabelSelector: "pushboat.dev/record"})
	must(t, err)
	stored, record := records.Items[0], map[string]any{}
	must(t, json.Unmarshal([]byte(stored.Data["record.json"]), &record))
	delete(record, "release")
	delete(record, "revision")
	for _, name := range accounts {
		record["objects"] = append(record["objects"].([]any), map[string]any{"version": "v1", "kind": "ServiceAccount", "namespace": c.Namespace, "name": name})
		c.mergePatch("ServiceAccount", name, "pushboat", `{"metadata":{"annotations":{"pushboat.dev/hook-run":null}}}`)
	}
	text, err := json.Marshal(record)
	must(t, err)
	stored.Data["record.json"] = string(text)
	_, err = configMaps.Update(t.Context(), &stored, metav1.UpdateOptions{})
	must(t, err)
	c.deleteByHand("Secret", "sh.helm.release.v1."+fleetBundle+".v1")
}

func TestHooksThatWereAppliedAsOrdinaryObjectsStayUntilTheBundleChanges(t *testing.T) {
	e, local := newUnstartedShop(t)
	commit := e.Repo.Commit(files{"apps/web/all.yaml": configMap("web", "1") + accountHook("once", "pre-install") + accountHook("always", "pre-install,pre-upgrade")})
	e.Start()
	e.AwaitReady("shop", commit)
	e.Worker.Kill()
	local.makeHooksOrdinary("once", "always")
	once, always := local.liveUID("ServiceAccount", "once"), local.liveUID("ServiceAccount", "always")

	e.loseRedis()
	e.StartWorker()
	e.AwaitReady("shop", commit)
	wantText(t, e.warningsOfShop(), "ServiceAccount", "was applied as an ordinary object")
	wantSame(t, "the objects", local.liveUID("ServiceAccount", "once")+local.liveUID("ServiceAccount", "always"), once+always)
	local.wantReleases()

	e.AwaitReady("shop", e.Push(files{"apps/web/more.yaml": configMap("more", "1")}))
	wantSame(t, "the install hook's object", local.liveUID("ServiceAccount", "once"), once)
	wantSame(t, "the upgrade hook ran", local.liveUID("ServiceAccount", "always") != always, true)
	wantSame(t, "warnings", e.warningsOfShop(), "")

	// The new bundle must get past the install hook's object before it can adopt the others.
	web := local.liveUID("ConfigMap", "web")
	e.Repo.Git("mv", "apps/web", "apps/site")
	e.AwaitReady("shop", e.Push(nil))
	wantSame(t, "the object, after its folder was renamed", local.liveUID("ConfigMap", "web"), web)
}

func TestHookWithOnlyAGenerateNameIsANewObjectForEachChange(t *testing.T) {
	e, local := newEmptyShop(t)
	created := local.countCreations("Job")
	unnamed := func(prefix, annotations string) string {
		return strings.Replace(jobYAML(prefix, "job:1", annotations), "name: "+prefix, "generateName: "+prefix, 1)
	}
	left := func(prefix string) (n int) {
		list, err := local.ofKind("Job").List(t.Context(), metav1.ListOptions{})
		must(t, err)
		for _, job := range list.Items {
			if strings.HasPrefix(job.GetName(), prefix) && job.GetDeletionTimestamp() == nil {
				n++
			}
		}
		return n
	}
	const events = "pre-install,pre-upgrade"
	e.Repo.Write(files{"apps/web/templates/hooks.yaml": unnamed("spent-", spentHook(events, -1)) + unnamed("spent-", spentHook(events, -1)) +
		unnamed("kept-"+strings.Repeat("x", 60), `helm.sh/hook: "`+events+`", `+outcomeValue)})
	e.AwaitReady("shop", e.Push(releaseOfWeb("")))
	wantSame(t, "created and left by the install", fmt.Sprint(created("spent-"), left("spent-"), left("kept-")), "2 0 1")

	e.Push(releaseOfWeb("values: {outcome: failed}"))
	e.StaysFailed("shop", "pre-upgrade hook", "kept-")
	wantSame(t, "runs of the hooks that succeeded", created("spent-"), 4)
	if runs, n := created("kept-"), left("kept-"); runs < 3 || n > 2 {
		t.Errorf("%d runs have left %d Jobs, want the install's and at most one of the retries'", runs, n)
	}

	e.Repo.Git("checkout", "-qb", "next")
	e.Repo.Commit(releaseOfWeb("values: {value: next}"))
	wantText(t, previewRun(e, 1, "shop", "--ref", "next"), "spent-*")
}

func TestHookThatHelmWouldCreateIsCreated(t *testing.T) {
	e, local := newUnstartedShop(t)
	hook := func(apiVersion, kind, rest string) string {
		return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}, %s}\n", apiVersion, kind, rest)
	}
	schema := "properties: {spec: {type: object, properties: {ip: {type: string}, size: {type: integer}}}}, description:"
	commit := e.Repo.Commit(merged(releaseOfWeb(""), files{
		"apps/web/crds/widget.yaml": strings.Replace(crdYAML(local.widgetGroup(), "Widget", ""), "description:", schema, 1),
		"apps/web/templates/hooks.yaml": hook(local.widgetGroup()+"/v1", "Widget", "spec: {ip: null, size: 1}") +
			hook("v1", "ServiceAccount", "misplaced: true") +
			hook("v1", "PodTemplate", "template: {spec: {containers: [{name: a, image: a, env: [{name: A, value: one}, {name: A, value: two}]}]}}"),
	}))
	e.Start()
	e.AwaitReady("shop", commit)
	wantSame(t, "the custom resource", local.liveField("Widget", "hook", "spec"), `{"size":1}`)
	wantText(t, local.liveField("PodTemplate", "hook", "template"), `[{"name":"A","value":"one"},{"name":"A","value":"two"}]`)
	wantText(t, e.warningsOfShop(), "templates/hooks.yaml", "ServiceAccount", "has no field misplaced")
}
