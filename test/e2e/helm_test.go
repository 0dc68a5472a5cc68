package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
)

func TestHelmCLIReadsAndRollsBackOurReleases(t *testing.T) {
	e, local := newEmptyShop(t, "--drift-interval", "1s")
	e.Repo.Write(files{
		"apps/web/templates/NOTES.txt": "Greetings from {{ .Release.Name }}",
		"apps/web/templates/hook.yaml": jobYAML("check", "job:1", "helm.sh/hook: test"),
		"apps/web/templates/more.yaml": configMap("more", "1") + "  {{ if eq .Values.value `v3` }}extra: x{{ end }}\n",
	})
	for i := 1; i <= 4; i++ {
		e.AwaitReady("shop", e.Push(releaseOfWeb(fmt.Sprintf("maxHistory: 3, values: {value: v%d}", i))))
	}
	local.wantHistory("web", "[{2 superseded} {3 superseded} {4 deployed}]")
	wantText(t, local.helmCLI("get", "all", "web"), "value: v4", "Greetings from web", "kind: ConfigMap", "name: check")
	wantSame(t, "the test hook ran", local.liveObject("Job", "check") != nil, false)

	local.helmCLI("rollback", "web", "3")
	wantText(t, e.AwaitState("shop", "Drifted", e.Repo.Head()).Message, "revision 4")
	local.WantValue("web", "v3")

	e.AwaitReady("shop", e.Push(releaseOfWeb("values: {value: v5}")))
	local.WantValue("web", "v5")
	wantSame(t, "what the rollback brought back", local.liveField("ConfigMap", "more", "data"), `{"value":"1"}`)
	local.wantHistory("web", "[{5 superseded} {6 deployed}]")
}

func TestHooksRunInOrderAndObeyTheirDeletePolicies(t *testing.T) {
	e, local := newEmptyShop(t)
	hook := func(name, events string, weight int, more string) string {
		return jobYAML(name, "job:1", fmt.Sprintf(`helm.sh/hook: %q, helm.sh/hook-weight: "%d", %s`, events, weight, more))
	}
	e.Repo.Write(files{"apps/web/templates/hooks.yaml": hook("a", "pre-install", 10, "") + hook("c", "pre-install", 2, "") +
		hook("b", "pre-install", 2, "helm.sh/hook-delete-policy: hook-succeeded") + hook("z", "pre-install,pre-upgrade", -1, "") +
		hook("post", "post-install", 0, "") + hook("bye", "pre-delete", 0, heldByKubelet) + hook("gone", "post-delete", 0, "") +
		hook("gate", "pre-upgrade", 0, "helm.sh/hook-delete-policy: hook-failed, "+outcomeValue)})
	e.AwaitReady("shop", e.Push(releaseOfWeb("")))
	// Each hook's name is read before it is created, and for as long as it runs.
	var order []string
	for _, r := range local.Proxy.Requests() {
		name := path.Base(r.Path)
		if (strings.Contains(r.Path, "/jobs/") || (name == "web" && r.IsWrite())) && (len(order) == 0 || order[len(order)-1] != name) {
			order = append(order, name)
		}
	}
	wantSame(t, "order", strings.Join(order, " "), "z b c a b web post")
	wantSame(t, "b is left", local.liveObject("Job", "b") != nil, false)
	a, z := local.liveUID("Job", "a"), local.liveUID("Job", "z")

	e.Push(releaseOfWeb("values: {value: new, outcome: failed}"))
	e.StaysFailed("shop", "pre-upgrade hook", "gate", "BackoffLimitExceeded")
	local.WantValue("web", "chart-default")
	e.AwaitStatus("shop", "the failed hook to be gone between retries", func(s repoStatus) bool {
		return s.State == "Failed" && local.liveObject("Job", "gate") == nil
	})

	e.AwaitReady("shop", e.Push(releaseOfWeb("maxHistory: 9, values: {value: new}")))
	local.wantHistory("web", "[{1 superseded} {2 failed} {3 deployed}]")
	wantSame(t, "the install hook", local.liveUID("Job", "a"), a)
	wantSame(t, "the upgrade hook ran again", local.liveUID("Job", "z") != z, true)

	e.Announce(e.Repo.Remove("apps/web"))
	local.awaitLive("Job", "bye")
	local.WantValue("web", "new")
	local.mergePatch("Job", "bye", "person", letKubeletGo)
	e.AwaitReady("shop", e.Repo.Head())
	local.WantValue("web", absent)
	local.liveUID("Job", "gone")
	local.wantReleases()
}

func TestFixOvertakesAHookThatCannotStart(t *testing.T) {
	e, local := newEmptyShop(t)
	stuck := strings.Replace(jobYAML("migrate", "job:1", "helm.sh/hook: pre-install, "+heldByKubelet), "\nspec:\n", "\nspec:\n  suspend: true\n", 1)
	e.Repo.Write(files{"apps/web/templates/hook.yaml": stuck})
	e.Push(releaseOfWeb(""))
	local.awaitLive("Job", "migrate")
	e.Eventually(func() error {
		reads := 0
		for _, r := range local.Proxy.Requests() {
			if strings.HasSuffix(r.Path, "/jobs/migrate") {
				reads++
			}
		}
		if reads < 4 {
			return errors.New("the hook is not being waited for")
		}
		return nil
	})
	local.WantValue("web", absent)
	e.AwaitReady("shop", e.Push(files{"apps/web/templates/hook.yaml": jobYAML("migrate", "job:2", "helm.sh/hook: pre-install")}))
}

func TestRetriesKeepTheRandomValuesOfTheFirstTry(t *testing.T) {
	e, local := newEmptyShop(t)
	e.Repo.Write(files{"apps/web/templates/o.yaml": configMap("random", "{{ randAlphaNum 16 }}") +
		jobYAML("check", "job:1", "helm.sh/hook: post-install, "+failedByKubelet)})
	e.Push(releaseOfWeb(""))
	e.AwaitFailed("shop", "post-install hook")
	untouched := local.Untouched("random")
	e.StaysFailed("shop", "post-install hook")
	untouched()
}

func TestReleaseRecoversFromAKilledWorker(t *testing.T) {
	e, local := newEmptyShop(t, "--lease", "2s")
	replaceWorker := func() {
		e.Worker.Kill()
		local.Proxy.Intercept(nil)
		e.StartWorker("--lease", "2s")
	}
	e.Repo.Write(files{"apps/web/templates/o.yaml": "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: early}\n"})
	var uid string
	for i, step := range []string{"install", "upgrade"} {
		writes := newGate(local.Proxy, writeOf("/configmaps/web"))
		commit := e.Push(releaseOfWeb("values: {value: " + step + "}"))
		e.Await(writes.Reached, "the "+step)
		local.wantReleases(fmt.Sprintf("web %d pending-%s", i+1, step))
		if uid == "" {
			uid = local.liveUID("ServiceAccount", "early")
		}
		replaceWorker()
		e.AwaitReady("shop", commit)
		local.WantValue("web", step)
	}

	commit := e.Push(files{"apps/web/templates/hook.yaml": jobYAML("migrate", "job:1", "helm.sh/hook: pre-upgrade, "+heldByKubelet)})
	local.awaitLive("Job", "migrate")
	job := local.liveUID("Job", "migrate")
	replaceWorker()
	reads := newGate(local.Proxy, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/jobs/migrate") })
	e.Await(reads.Reached, "the new worker to reach the hook")
	local.mergePatch("Job", "migrate", "person", letKubeletGo)
	reads.Open()
	e.AwaitReady("shop", commit)
	wantSame(t, "the hook's Job", local.liveUID("Job", "migrate"), job)
	wantSame(t, "the first object", local.liveUID("ServiceAccount", "early"), uid)
	local.wantHistory("web", "[{2 superseded} {3 deployed}]")
}

func TestAtomicUndoesAFailedChangeAlsoAfterACrash(t *testing.T) {
	flags := []string{"--lease", "2s", "--retry-max", "1m"}
	e, local := newEmptyShop(t, flags...)
	workload := annotatedWorkload("web", "web:1", outcomeValue) + "  {{ if eq (toString .Values.outcome) `failed` }}progressDeadlineSeconds: 1{{ end }}\n"
	e.Repo.Write(files{"apps/web/templates/o.yaml": workload})
	undone := func(value string) {
		t.Helper()
		e.AwaitStatus("shop", "an undone change", func(s repoStatus) bool {
			return s.Commit == e.Repo.Head() && failedWith(s, []string{"was undone"}) && local.Value("web") == value
		})
	}
	e.Push(releaseOfWeb("atomic: true, values: {value: bad, outcome: failed}"))
	undone(absent)
	e.AwaitReady("shop", e.Push(releaseOfWeb("atomic: true, values: {value: good}")))
	uid := local.liveUID("Deployment", "web")

	e.Push(releaseOfWeb("atomic: true, values: {value: bad, outcome: failed}"))
	undone("good")
	e.AwaitReady("shop", e.Push(releaseOfWeb("atomic: true, values: {value: better}")))

	e.Push(releaseOfWeb("atomic: true, timeoutSeconds: 3, values: {value: slow, outcome: unready}"))
	local.AwaitValue("web", "slow")
	e.Worker.Kill()
	e.StartWorker(flags...)
	undone("better")
	wantSame(t, "the Deployment", local.liveUID("Deployment", "web"), uid)
}

func TestTimeoutAndWaitForJobsHoldBackPostHooks(t *testing.T) {
	e, local := newEmptyShop(t)
	e.Repo.Write(files{"apps/web/templates/o.yaml": jobYAML("slow", "job:1", heldByKubelet) + jobYAML("post", "job:1", "helm.sh/hook: post-install")})
	e.Push(releaseOfWeb("timeoutSeconds: 1, waitForJobs: true"))
	e.AwaitFailed("shop", "timed out after 1s", "slow")
	wantSame(t, "the hook ran", local.liveObject("Job", "post") != nil, false)

	e.Push(releaseOfWeb("timeoutSeconds: 1"))
	e.AwaitFailed("shop", "not ready within 1s", "slow")
	local.liveUID("Job", "post")
	e.AwaitReady("shop", e.Push(files{"apps/web/templates/o.yaml": jobYAML("slow", "job:1", "")}))
}

func TestChartThatRefusesUpgradesStaysInstalled(t *testing.T) {
	e, local := newEmptyShop(t, "--drift-interval", "1s")
	e.Repo.Write(files{"apps/web/templates/o.yaml": `{{ if .Release.IsUpgrade }}{{ fail "give the old password" }}{{ end }}`})
	e.AwaitReady("shop", e.Push(releaseOfWeb("")))
	local.mergePatch("ConfigMap", "web", "person", `{"data":{"value":"edited"}}`)
	e.AwaitState("shop", "Drifted", e.Repo.Head())
}

func TestReleaseChangesNameFormFolderAndNamespaceWithoutLosingObjects(t *testing.T) {
	e, local := newEmptyShop(t)
	fixed := configMap("fixed", "1")
	templates := files{"apps/web/templates/o.yaml": fixed + configMap("random", "{{ randAlphaNum 16 }}") +
		jobYAML("wipe", "job:1", "helm.sh/hook: pre-delete")}
	e.Repo.Write(templates)
	e.AwaitReady("shop", e.Push(releaseOfWeb("")))
	uid, random := local.liveUID("ConfigMap", "fixed"), local.Value("random")
	check := func(releases ...string) {
		t.Helper()
		e.Announce(e.Repo.Head())
		e.AwaitReady("shop", e.Repo.Head())
		local.wantReleases(releases...)
		wantSame(t, "the ConfigMap", local.liveUID("ConfigMap", "fixed"), uid)
		wantSame(t, "the delete hook ran", local.liveObject("Job", "wipe") != nil, false)
	}

	e.Repo.Move("apps/web", "apps/moved")
	check("web 1 deployed")
	local.WantValue("random", random)

	e.Repo.Commit(files{"apps/moved/fleet.yaml": "{}\n"})
	check("shop-apps-moved 1 deployed")
	local.WantValue("web", absent)

	e.Repo.Move("apps/moved", "apps/web")
	check("shop-apps-web 1 deployed")

	e.Repo.Git("rm", "-rq", "apps/web")
	e.Repo.Commit(files{"apps/web/o.yaml": fixed})
	check()
	wantSame(t, "Helm's mark", local.ConfigMap("fixed").Annotations["meta.helm.sh/release-name"], "")

	e.Repo.Git("rm", "-rq", "apps/web")
	e.Repo.Write(templates)
	e.Repo.Commit(releaseOfWeb(""))
	check("web 1 deployed")

	other := *local
	other.Namespace += "-new"
	e.AwaitReady("shop", e.Push(files{"apps/web/fleet.yaml": "defaultNamespace: " + other.Namespace + "\nhelm: {releaseName: web}\n"}))
	local.wantReleases()
	local.WantValue("fixed", absent)
	other.wantReleases("web 1 deployed")
	other.WantValue("fixed", "1")
}

func TestKeepResourcesOutlivesARenameAndARemoval(t *testing.T) {
	e, local := newEmptyShop(t)
	e.Repo.Write(chart("apps/web"))
	e.Repo.Write(files{"apps/web/templates/hook.yaml": jobYAML("wipe", "job:1", "helm.sh/hook: pre-delete")})
	for _, name := range []string{"old", "new"} {
		e.AwaitReady("shop", e.Push(files{"apps/web/fleet.yaml": "keepResources: true\nhelm: {releaseName: " + name + "}\n"}))
	}
	e.dropFromGit("apps/web")
	local.WantValue("old", "chart-default")
	local.WantValue("new", "chart-default")
	wantSame(t, "the delete hook ran", local.liveObject("Job", "wipe") != nil, false)
	wantText(t, e.keptNotes(), "keepResources")
}

func TestSecondBundleNamingAReleaseFailsAndItsRemovalLeavesTheFirst(t *testing.T) {
	e, local := newEmptyShop(t)
	e.AwaitReady("shop", e.Push(releaseOfWeb("")))
	e.Repo.Write(chart("apps/rival"))
	e.Push(files{"apps/rival/fleet.yaml": "helm: {releaseName: web}\n", "apps/rival/templates/configmap.yaml": configMap("rival", "1")})
	e.StaysFailed("shop", "shop-apps-rival", "Helm release", "shop-apps-web")
	local.WantValue("rival", absent)
	e.dropFromGit("apps/rival")
	local.wantReleases("web 1 deployed")
	local.WantValue("web", "chart-default")
}

func TestOneOfTwoChartsSharingACRDCanBeRemoved(t *testing.T) {
	e, local := newEmptyShop(t)
	for _, dir := range []string{"apps/first", "apps/second"} {
		e.Repo.Write(chart(dir))
		e.AwaitReady("shop", e.Push(files{dir + "/crds/o.yaml": crdYAML(local.widgetGroup(), "Widget", ""), dir + "/fleet.yaml": "deleteCRDResources: true\n"}))
	}
	e.dropFromGit("apps/first")
	local.wantReleases("shop-apps-second 1 deployed")
	local.liveUID("CustomResourceDefinition", "widgets."+local.widgetGroup())
}
