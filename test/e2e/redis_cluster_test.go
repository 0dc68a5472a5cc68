package e2e

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestPushesDeployThroughARedisClustersFailoverAndResharding(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]", "pollingInterval: 1h")
	commit := e.Repo.Commit(app("web", "first"))

	cert := testenv.Certificate(t)
	redis := testenv.RedisCluster(t, testenv.RedisOptions{Password: "cluster-password", TLS: cert})
	// The receiver knows only the master that will fail, and the worker only one that has no key of Pushboat's.
	e.StartReceiver("--redis-url", redis.Owner.URL, "--redis-ca-file", cert.CAFile)
	e.StartWorker("--redis-url", redis.Others[1].URL, "--redis-ca-file", cert.CAFile)
	e.AwaitReady("shop", commit)

	push := func(value string) {
		t.Helper()
		e.Eventually(func() error { return testenv.GetOK(e.Receiver.APIURL + "/api/v1" + repoPath("shop")) })
		e.AwaitReady("shop", e.Push(app("web", value)))
		local.WantValue("web", value)
	}
	push("before")
	redis.Failover(syscall.SIGKILL)
	push("after the failover")

	redis.MoveSlot(func() {
		during := e.Repo.Commit(app("web", "during"))
		h := pushHook(e.Repo.URL, mainRef, during)
		status, _, err := send(http.MethodPost, e.Receiver.WebhookURL+"/webhook", h.Header, h.Body)
		wantSame(t, "a webhook while the keys are on two nodes", fmt.Sprint(status, err), fmt.Sprint(http.StatusServiceUnavailable, nil))
	})
	push("after the resharding")
}
