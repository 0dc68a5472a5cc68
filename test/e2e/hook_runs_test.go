package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/pushboat/pushboat/internal/testenv"
)

// countCreations returns a function that says how many objects of a kind, whose
// names start with prefix, have been created since this call.
func (c *cluster) countCreations(kind string) func(prefix string) int {
	t := c.e.t
	t.Helper()
	events, err := c.ofKind(kind).Watch(t.Context(), metav1.ListOptions{})
	must(t, err)
	var mu sync.Mutex
	var names []string
	go func() {
		for event := range events.ResultChan() {
			if object, ok := event.Object.(metav1.Object); ok && event.Type == watch.Added {
				mu.Lock()
				names = append(names, object.GetName())
				mu.Unlock()
			}
		}
	}()
	return func(prefix string) (n int) {
		mu.Lock()
		defer mu.Unlock()
		for _, name := range names {
			if strings.HasPrefix(name, prefix) {
				n++
			}
		}
		return n
	}
}

// spentHook is the annotations of a hook that is deleted once it has succeeded.
func spentHook(events string, weight int) string {
	return fmt.Sprintf(`helm.sh/hook: %q, helm.sh/hook-weight: "%d", helm.sh/hook-delete-policy: hook-succeeded`, events, weight)
}

func TestHookThatSucceededRunsOnceForEachChange(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]string{"plain": "", "atomic": "atomic: true, maxHistory: 1, "} {
		t.Run(name, func(t *testing.T) {
			e, local := newEmptyShop(t, "--lease", "2s")
			jobs, accounts := local.countCreations("Job"), local.countCreations("ServiceAccount")
			const pre, post = "pre-install,pre-upgrade", "post-install,post-upgrade"
			e.Repo.Write(files{"apps/web/templates/hooks.yaml": "{apiVersion: v1, kind: ServiceAccount, metadata: {name: hooks, annotations: {" + spentHook(pre, 0) + "}}}\n" +
				jobYAML("migrate-{{ .Release.Revision }}", "job:1", spentHook(pre, 1)) +
				jobYAML("gate", "job:1", spentHook(pre, 2)+", "+testenv.KubeletAnnotation+`: "{{ .Values.gate }}"`) +
				jobYAML("announce-{{ randAlpha 5 | lower }}", "job:1", spentHook(post, 1)) +
				jobYAML("verify", "job:1", spentHook(post, 2)+", "+outcomeValue)})

			local.Proxy.Intercept(testenv.When(writeOf("/configmaps/web"), testenv.Refuse(http.StatusForbidden)))
			commit := e.Push(releaseOfWeb(options))
			e.StaysFailed("shop", "ConfigMap")
			e.Worker.Kill()
			e.loseRedis()
			local.Proxy.Intercept(nil)
			e.StartWorker("--lease", "2s")
			e.AwaitReady("shop", commit)
			wantSame(t, "migrations of the install", jobs("migrate"), 1)
			wantSame(t, "accounts of the install", accounts("hooks"), 1)

			e.Push(releaseOfWeb(options + "values: {gate: failed}"))
			e.StaysFailed("shop", "pre-upgrade hook", "gate")
			wantSame(t, "migrations, when a later hook fails", jobs("migrate"), 2)
			if n := accounts("hooks"); n < 3 {
				t.Errorf("the account was created %d times, so a retry of the later hook lacked it", n)
			}

			e.Push(releaseOfWeb(options + "values: {outcome: failed}"))
			e.StaysFailed("shop", "post-upgrade hook", "verify")
			wantSame(t, "migrations, when a post-upgrade hook fails", jobs("migrate"), 3)
			wantSame(t, "announcements", jobs("announce"), 2)
		})
	}
}

func TestDeleteHooksRunOnceOverTheRetriesOfARemoval(t *testing.T) {
	e, local := newEmptyShop(t)
	jobs := local.countCreations("Job")
	e.Repo.Write(files{"apps/web/templates/hooks.yaml": jobYAML("backup", "job:1", spentHook("pre-delete", 0)) + jobYAML("wipe", "job:1", spentHook("post-delete", 0)) +
		jobYAML("second", "job:1", spentHook("pre-delete", 1)) + jobYAML("last", "job:1", spentHook("post-delete", 1))})
	e.AwaitReady("shop", e.Push(releaseOfWeb("")))
	refuse := func(suffix string) {
		local.Proxy.Intercept(testenv.When(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, suffix) }, testenv.Refuse(http.StatusForbidden)))
	}

	// A removal that is called off leaves nothing that the next would take for its own.
	refuse("/jobs/second")
	e.Announce(e.Repo.Remove("apps/web"))
	e.StaysFailed("shop", "pre-delete hook")
	wantSame(t, "backups", jobs("backup"), 1)
	e.Repo.Git("revert", "--no-commit", "HEAD")
	e.AwaitReady("shop", e.Push(nil))

	refuse("/configmaps/web")
	commit := e.Repo.Remove("apps/web")
	e.Announce(commit)
	e.StaysFailed("shop", "ConfigMap")
	refuse("/jobs/last")
	e.StaysFailed("shop", "post-delete hook")
	local.Proxy.Intercept(nil)
	e.AwaitReady("shop", commit)
	wantSame(t, "runs", fmt.Sprint(jobs("backup"), jobs("second"), jobs("wipe"), jobs("last")), "2 1 1 1")
	local.wantReleases()
}

// endUnseen ends a Job and deletes it, as a TTL of zero would, between two of Pushboat's looks.
func (c *cluster) endUnseen(name, status string) {
	c.e.t.Helper()
	c.awaitLive("Job", name)
	looks := newGate(c.Proxy, func(r *http.Request) bool { return !notGET(r) && strings.HasSuffix(r.URL.Path, "/jobs/"+name) })
	c.e.Await(looks.Reached, "a look at the Job")
	c.reportStatus("Job", name, status)
	c.deleteByHand("Job", name)
	looks.Open()
}

func TestJobThatVanishesBetweenTwoLooksHasItsRealOutcome(t *testing.T) {
	e, local := newShop(t, "--retry-max", "1m")
	const ttl = "  ttlSecondsAfterFinished: 0\n"
	e.Push(merged(chart("apps/one"), files{"apps/one/templates/hook.yaml": jobYAML("migrate", "job:1", "helm.sh/hook: pre-install") + ttl}))
	local.endUnseen("migrate", statusOfFailedJob)
	e.AwaitFailed("shop", "pre-install hook", "BackoffLimitExceeded")
	local.WantValue("shop-apps-one", absent)
	local.endUnseen("migrate", `{"active":1}`)
	e.AwaitFailed("shop", "pre-install hook", "deleted before it finished")
	local.endUnseen("migrate", statusOfCompleteJob)
	e.AwaitReady("shop", e.Repo.Head())

	e.Push(files{"apps/job/job.yaml": jobYAML("good", "job:1", "") + ttl})
	local.awaitVerdict("job", "Progressing", "0 of 1 completed")
	local.endUnseen("good", statusOfCompleteJob)
	e.AwaitReady("shop", e.Repo.Head())

	e.Push(files{"apps/job/job.yaml": jobYAML("bad", "job:1", "") + ttl})
	local.awaitVerdict("job", "Progressing", "bad: 0 of 1 completed")
	local.endUnseen("bad", statusOfFailedJob)
	e.AwaitFailed("shop", "bad", "BackoffLimitExceeded")
	e.loseRedis()
	e.AwaitFailed("shop", "bad", "BackoffLimitExceeded")

	e.Push(files{"apps/job/job.yaml": jobYAML("awaited", "job:1", "") + ttl, "apps/job/fleet.yaml": "helm: {atomic: true, waitForJobs: true}"})
	local.endUnseen("awaited", statusOfFailedJob)
	e.AwaitFailed("shop", "awaited", "BackoffLimitExceeded", "was undone")
}

func TestJobsWithATTLOfZeroAmongRealControllers(t *testing.T) {
	t.Parallel()
	for name, mayWatch := range map[string]bool{"with watches": true, "without watches": false} {
		t.Run(name, func(t *testing.T) {
			e, local := newEmptyShop(t, "--lease", "2s")
			jobs := local.countCreations("Job")
			if !mayWatch {
				local.Proxy.Intercept(testenv.When(func(r *http.Request) bool { return r.URL.Query().Has("watch") }, testenv.Refuse(http.StatusForbidden)))
			}
			job := func(name, annotations string) string {
				return jobYAML(name, "job:1", annotations) + "  ttlSecondsAfterFinished: 0\n"
			}
			// Each Job ends while no worker runs.
			endUnattended := func(name string, done func() bool) {
				t.Helper()
				e.Worker.Kill()
				local.mergePatch("Job", name, "person", letKubeletGo)
				e.Eventually(func() error {
					if !done() {
						return fmt.Errorf("Job %s has not ended", name)
					}
					return nil
				})
				e.StartWorker("--lease", "2s")
			}
			gone := func(name string) func() bool {
				return func() bool {
					_, err := local.ofKind("Job").Get(t.Context(), name, metav1.GetOptions{})
					return apierrors.IsNotFound(err)
				}
			}

			commit := e.Push(merged(releaseOfWeb(""), files{
				"apps/web/templates/jobs.yaml": job("migrate", "helm.sh/hook: pre-install, "+heldByKubelet) + job("seed", heldByKubelet),
			}))
			local.awaitLive("Job", "migrate")
			endUnattended("migrate", func() bool {
				return gone("migrate")() || strings.Contains(local.liveField("Job", "migrate", "status"), `"Complete"`)
			})
			local.awaitVerdict("web", "Progressing", "seed: 0 of 1 completed")
			endUnattended("seed", gone("seed"))
			e.AwaitReady("shop", commit)
			wantSame(t, "runs", fmt.Sprint(jobs("migrate"), jobs("seed")), "1 1")
			e.Eventually(func() error {
				if !gone("migrate")() {
					return errors.New("the hook's own TTL has not deleted it")
				}
				return nil
			})

			e.Push(merged(releaseOfWeb("values: {value: new}"), files{
				"apps/web/templates/jobs.yaml": job("migrate", "helm.sh/hook: pre-upgrade, "+failedByKubelet),
				"apps/job/job.yaml":            job("bad", failedByKubelet),
			}))
			wantText(t, local.awaitVerdict("web", "Failed", "").Message, "pre-upgrade hook", "BackoffLimitExceeded")
			local.WantValue("web", "chart-default")
			local.awaitVerdict("job", "Failed", "")
		})
	}
}

func TestChartIsNotUpgradedBecauseItsOwnCRDsHaveArrived(t *testing.T) {
	// As in many charts, the password is random until it can be looked up, and its checksum comes from another call.
	const password = `{{ lookup "v1" "ConfigMap" .Release.Namespace "password" | dig "data" "value" (randAlphaNum 20) }}`
	e, local := newWatchedShop(t, func(c *cluster) files {
		return merged(releaseOfWeb(""), files{
			"apps/web/crds/crd.yaml":       crdYAML(c.widgetGroup(), "Widget", ""),
			"apps/web/templates/_pass.tpl": `{{ define "password" }}` + password + `{{ end }}`,
			"apps/web/templates/login.yaml": "{{ if .Capabilities.APIVersions.Has \"v1\" }}\n" + configMap("password", "{{ include `password` . }}") +
				configMap("checksum", "{{ include `password` . | sha256sum }}") + "{{ end }}",
		})
	})
	e.AwaitReady("shop", e.Repo.Head())
	untouched := local.Untouched("password", "checksum")
	local.nextChecks(2)
	e.awaitNoJobs()
	e.AwaitReady("shop", e.Repo.Head())
	local.wantHistory("web", "[{1 deployed}]")
	untouched()
}
