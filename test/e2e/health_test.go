package e2e

import (
	"strings"
	"testing"
)

const (
	statusOfCompleteJob = `{"succeeded":1,"startTime":"2026-01-01T00:00:00Z","completionTime":"2026-01-01T00:00:01Z",
		"conditions":[{"type":"SuccessCriteriaMet","status":"True"},{"type":"Complete","status":"True"}]}`
	statusOfFailedJob = `{"failed":1,"startTime":"2026-01-01T00:00:00Z",
		"conditions":[{"type":"FailureTarget","status":"True"},{"type":"Failed","status":"True","reason":"BackoffLimitExceeded"}]}`
)

func expiringJob(name string) string {
	return jobYAML(name, "job:1", "") + "  ttlSecondsAfterFinished: 60\n"
}

func TestReadinessFollowsAWorkloadAlsoWhenItBreaksLater(t *testing.T) {
	e, local := newWatchedShop(t, func(*cluster) files { return files{"apps/web/web.yaml": workload("web", "web:1", 3)} })
	local.awaitVerdict("web", "Progressing", "Deployment NS/web: 0 of 3 updated")
	for _, step := range []struct{ status, state, message string }{
		{threePods(1, 0, "ReplicaSetUpdated"), "Progressing", "Deployment NS/web: 1 of 3 updated"},
		{threePods(3, 3, "NewReplicaSetAvailable"), "Ready", ""},
		{threePods(3, 2, "NewReplicaSetAvailable"), "Progressing", "Deployment NS/web: 2 of 3 ready"},
		{threePods(3, 2, "ProgressDeadlineExceeded"), "Failed", "Deployment NS/web: Progress deadline exceeded: 2 of 3 ready"},
		{threePods(3, 3, "NewReplicaSetAvailable"), "Ready", ""},
	} {
		local.reportStatus("Deployment", "web", step.status)
		local.awaitVerdict("web", step.state, step.message)
	}
	e.AwaitReady("shop", e.Repo.Head())
}

func TestReadinessFollowsJobsAndCustomResources(t *testing.T) {
	e, local := newWatchedShop(t, func(c *cluster) files {
		crd := strings.Replace(crdYAML(c.widgetGroup(), "Widget", "any"), "schema: {openAPIV3Schema: {",
			"subresources: {status: {}}, schema: {openAPIV3Schema: {x-kubernetes-preserve-unknown-fields: true, ", 1)
		return files{
			"apps/widget/all.yaml":   crd + "---\n{apiVersion: " + c.widgetGroup() + "/v1, kind: Widget, metadata: {name: gear}}\n",
			"apps/widget/fleet.yaml": "ignore: {conditions: [{type: Ready, reason: Idle}]}",
			"apps/good/job.yaml":     expiringJob("good") + configMap("good", "1"),
			"apps/bad/job.yaml":      expiringJob("bad") + configMap("bad", "1"),
		}
	})
	local.awaitVerdict("widget", "Ready", "")
	for _, step := range []struct{ condition, state, message string }{
		{`"type":"Ready","status":"False","reason":"Starting"`, "Progressing", "Widget NS/gear: Ready is False: Starting"},
		{`"type":"Stalled","status":"True","message":"no licence"`, "Failed", "Widget NS/gear: Stalled is True: no licence"},
		{`"type":"Ready","status":"False","reason":"Idle"`, "Ready", ""},
		{`"type":"Ready","status":"False","reason":"Broken"`, "Progressing", "Widget NS/gear: Ready is False: Broken"},
		{`"type":"Ready","status":"True"`, "Ready", ""},
	} {
		local.reportStatus("Widget", "gear", `{"conditions":[{`+step.condition+`}]}`)
		local.awaitVerdict("widget", step.state, step.message)
	}

	local.awaitVerdict("good", "Progressing", "Job NS/good: 0 of 1 completed")
	local.reportStatus("Job", "good", statusOfCompleteJob)
	local.awaitVerdict("good", "Ready", "")
	local.deleteByHand("Job", "good") // as its TTL would
	local.setByHand("good", "edited")
	local.awaitDrift("good", "ConfigMap NS/good: data.value changed")
	local.setByHand("good", "1")

	local.awaitVerdict("bad", "Progressing", "Job NS/bad: 0 of 1 completed")
	local.reportStatus("Job", "bad", statusOfFailedJob)
	e.AwaitFailed("shop", "Job "+local.Namespace+"/bad", "BackoffLimitExceeded")
	local.deleteByHand("Job", "bad")
	e.StaysFailed("shop", "BackoffLimitExceeded")
	e.AwaitReady("shop", e.Push(files{"apps/bad/job.yaml": configMap("bad", "1")}))
	if local.liveObject("Job", "good") != nil {
		t.Error("the finished Job was started again")
	}
}

func TestFixOvertakesACommitThatIsRetryingOrWaitingOnHealth(t *testing.T) {
	e, local := newShop(t, "--retry-max", "1h")
	unready := func(options string) files {
		return files{"apps/web/bad.yaml": workload("web", "web:1", 3), "apps/web/fleet.yaml": options}
	}
	fix := func(value string) {
		t.Helper()
		e.AwaitReady("shop", e.Push(merged(app("web", value), files{"apps/web/bad.yaml": "", "apps/web/fleet.yaml": "{}"})))
		local.WantValue("web", value)
	}

	e.Push(unready("{}"))
	local.awaitVerdict("web", "Progressing", "0 of 3 updated")
	fix("2")

	e.Push(unready("helm: {timeoutSeconds: 3600}")) // this wait is within the job
	local.awaitLive("Deployment", "web")
	fix("3")

	e.Push(files{"apps/web/bad.yaml": deploymentYAML("web", "replicaz: 1", "")})
	e.AwaitFailed("shop", "replicaz")
	// Stands in for a long run of failures: nothing that is due comes within the test.
	e.Eventually(func() error { return e.postponeRetry("shop-apps-web") })
	fix("4")
}

// postponeRetry moves the due time of a bundle's deploy job an hour on, and fails while it has none.
func (e *env) postponeRetry(bundle string) error {
	const script = `
for _, key in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
  if key:sub(1, 5) == 'bulk ' and key:sub(-#ARGV[1]) == ARGV[1] then
    return redis.call('ZINCRBY', KEYS[1], 3600000, key)
  end
end`
	return e.Redis.Client().Eval(e.t.Context(), script, []string{"{pushboat}:v1:queue:due"}, "/"+bundle).Err()
}
