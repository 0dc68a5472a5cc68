package e2e

import (
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestAChartFromAVTagDoesNotMoveBackToAStrictOne(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	gitea, team := testenv.SharedGitea(t)
	charts := gitea.Charts(team, true)
	charts.Publish(publishedWeb("v2.0.0"))
	e.SetSecret("charts", map[string]string{"username": gitea.Username, "password": gitea.Password, "basicHTTP": "true"})
	e.SetGitRepo("shop", "paths: [apps/*]", chartLogin(charts.OCIURL))
	commit := e.Repo.Commit(remoteChartApp("store", "repo: %q", charts.OCIURL+"/web"))
	e.Start()
	e.AwaitReady("shop", commit)

	charts.Publish(publishedWeb("1.0.0"))
	e.AwaitReady("shop", e.Push(files{"README.md": "A range is resolved again for each commit."}))
	local.WantValue("store-web", "v2.0.0")
}
