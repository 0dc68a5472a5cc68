package e2e

import (
	"net/http"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestAReaderGetsFromACommitToItsCrashingPod(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	commit := e.Repo.Commit(merged(app("db", "1"), files{"apps/web/web.yaml": workload("web", "web:2", 1)}))
	e.StartReceiver("--api-token", "operator-token", "--api-read-token", "reader-token")
	e.StartWorker()
	pod := local.addPodOf("Deployment", "web", crashesWith(42, 5))
	local.reportStatus("Deployment", "web", noNewPodIsReady)
	b := tab{testenv.Browser(t), e}

	b.visit("/")
	b.login("reader-token")
	b.sees("#repos", "shop", "1 of 2 ready")
	b.Click("#search")
	b.Press(commit[:8] + testenv.KeyEnter)
	b.sees("#culprits", "shop-apps-web")
	b.Click("#culprits a")
	b.sees("h1", "shop-apps-web on local")
	b.sees(".pods", pod, "CrashLoopBackOff", "exit code 42", "restarts: 5")
	b.sees("#objects", "Deployment", "Progressing")

	// The page follows the pod, whose text stays text.
	const hostile = `<img src=x onerror="window.ran=1">`
	local.reportStatus("Pod", pod, waitsWith("CreateContainerConfigError", hostile))
	b.sees(".pods", "CreateContainerConfigError", hostile)
	b.holds("[window.ran, document.querySelectorAll('main img').length]", ",0")

	// A reader sees drift, and only an operator can repair it.
	local.setByHand("db", "by-hand")
	code, _, err := send(http.MethodPost, e.Receiver.APIURL+"/api/v1"+repoPath("shop")+"/sync", http.Header{"Authorization": {"Bearer operator-token"}}, "")
	must(t, err)
	wantSame(t, "the status of a sync", code, http.StatusOK)
	b.visit(repoPath("shop"))
	b.sees(".grid a.Drifted", "Drifted")
	b.Click(".grid a.Drifted")
	b.sees(".diff", "-  value: by-hand", `+  value: "1"`)
	b.holds("document.querySelectorAll('#repair').length", "0")
	b.visit(local.deploymentPath("db") + "/actions/repair")
	b.sees("h1", "Not allowed")
	code, _, err = send(http.MethodPost, e.Receiver.APIURL+"/api/v1"+local.deploymentPath("db")+"/repair", http.Header{"Authorization": {"Bearer reader-token"}}, "")
	must(t, err)
	wantSame(t, "the status of a reader's repair", code, http.StatusForbidden)

	b.Click("#logout")
	b.sees("h1", "Log in")
	b.visit(repoPath("shop"))
	b.login("operator-token")
	b.sees("#causes", "Drifted")
	b.Click("#causes .Drifted a.objects")
	b.sees("#repair", "Repair drift")
	b.confirms("#repair", "shop-apps-db", "/db: data.value changed")
	b.sees("#heading", "Ready")
	local.WantValue("db", "1")
	b.visit(repoPath("shop"))
	b.sees("#asked", "Repair requested", "API token", "bundle shop-apps-db")
	if errors := b.Errors(); len(errors) > 0 {
		t.Errorf("the browser reports %q", errors)
	}
}
