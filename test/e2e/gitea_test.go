package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestGiteaPushReachesTwoAPIServers(t *testing.T) {
	e := newEnv(t)
	gitea, team := testenv.SharedGitea(t)
	e.Repo = gitea.PrivateRepo(t, team+"/shop")
	eu := e.AddCluster("eu-1", labels{"env": "prod"})
	us := e.AddClusterOn(testenv.SecondCluster(t), "us-1", labels{"env": "prod"})
	if eu.liveObject("Namespace", us.Namespace) != nil {
		t.Fatal("the two API servers share their objects")
	}
	e.WriteConfig("git-login.yaml", fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: git-login, namespace: default}
type: kubernetes.io/basic-auth
stringData: {username: %q, password: %q}
`, gitea.Username, gitea.Password))
	e.SetGitRepo("shop", "paths: [apps/*]", "clientSecretName: git-login", "targets: [{clusterSelector: {matchLabels: {env: prod}}}]")
	first := e.Repo.Commit(app("web", "1"))
	e.Start()
	e.AwaitReady("shop", first)

	gitea.AddWebhook(e.Repo, e.Receiver.WebhookURL+"/webhook", hookSecret)
	second := e.Repo.Commit(app("web", "2"))

	if status := e.AwaitReady("shop", second); status.Deployments.Ready != 2 {
		t.Errorf("status: %+v", status)
	}
	eu.WantValue("web", "2")
	us.WantValue("web", "2")
	for _, secret := range []string{hookSecret, gitea.Password} {
		if strings.Contains(e.Receiver.Log()+e.Worker.Log(), secret) {
			t.Errorf("the secret %q was logged", secret)
		}
	}
}
