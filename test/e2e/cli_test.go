package e2e

import (
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestStatusCommandPrintsEachGitRepo(t *testing.T) {
	e, _ := newShop(t)
	output, err := e.Run(e.Bin.Pushboat, "status", "--server", e.Receiver.APIURL)
	must(t, err)
	wantText(t, output, "shop", "Ready", e.Repo.Head()[:7], "2/2")

	e.SetGitRepo("typo", "branch: mian")
	e.AwaitFailed("typo", "mian")
	output, _ = e.Run(e.Bin.Pushboat, "status", "--server", e.Receiver.APIURL)
	wantText(t, output, "shop", "typo", "Failed", "mian")

	must(t, e.Receiver.Stop())
	output, err = e.Run(e.Bin.Pushboat, "status", "--server", e.Receiver.APIURL)
	if err == nil {
		t.Error("status succeeded without a server")
	}
	wantText(t, output, strings.TrimPrefix(e.Receiver.APIURL, "http://"))
}

func TestServeDeploysARepositoryToTheCurrentContext(t *testing.T) {
	e := newEnv(t)
	e.Redis.Stop()
	local := e.AddCluster("local", nil)
	e.Repo.Commit(app("web", "main"))
	e.Repo.Git("switch", "--quiet", "--create", "release")
	e.Repo.Write(app("db", "1"))
	e.Repo.Commit(app("web", "1"))

	serve := e.startReceiving(func(listen ...string) testenv.Command {
		args := []string{"serve", "--repo", e.Repo.URL, "--branch", "release", "--path", "apps/web"}
		command := e.Command(e.Bin.Pushboat, append(args, listen...)...)
		command.Env = append(command.Env, "KUBECONFIG="+local.Proxy.KubeconfigFile(local.Namespace), "PUSHBOAT_WEBHOOK_SECRET="+hookSecret)
		return command
	})
	local.AwaitValue("web", "1")
	wantText(t, serve.Log(), local.Proxy.Config.Host)

	// The embedded Redis does not tell how much room it has for a large file.
	commit := e.Repo.Commit(merged(app("web", "2"), files{"apps/web/assets.zip": "PK" + noise(1, 2<<20)}))
	e.WantQueued(e.Deliver(pushHook(e.Repo.URL, "refs/heads/release", commit)), "shop")
	e.AwaitReady("shop", commit)
	local.WantValue("web", "2")
	local.WantValue("db", absent)

	must(t, serve.Stop())
	local.WantValue("web", "2")
}
