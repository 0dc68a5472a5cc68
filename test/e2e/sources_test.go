package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pushboat/pushboat/internal/testenv"
)

// switchboard passes each connection on to the address that target holds at the time.
func switchboard(t *testing.T, target *atomic.Pointer[string]) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			from, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = from.Close() }()
				if to, err := new(net.Dialer).DialContext(t.Context(), "tcp", *target.Load()); err == nil {
					go func() { _, _ = io.Copy(to, from); _ = to.Close() }()
					_, _ = io.Copy(from, to)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func TestChangedSSHHostKeyIsRefusedUntilKnownHostsIsFixed(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	// One address, served first by one Gitea and then by another.
	before, team := testenv.SharedGitea(t)
	after := testenv.Gitea(t)
	var target atomic.Pointer[string]
	target.Store(&before.SSHAddr)
	addr := switchboard(t, &target)
	identity := func(g *testenv.GiteaServer) (line, fingerprint string) {
		_, _, key, _, _, err := ssh.ParseKnownHosts(g.KnownHosts)
		must(t, err)
		return knownhosts.Line([]string{addr}, key), ssh.FingerprintSHA256(key)
	}
	setKnownHosts := func(namespace, line string) {
		e.WriteConfig("known-hosts-"+namespace+".yaml", fmt.Sprintf(
			"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: known-hosts, namespace: %s}\ndata: {known_hosts: %q}\n", namespace, line))
	}
	user, err := ssh.ParsePrivateKey(before.SSHKey)
	must(t, err)
	after.Post("/user/keys", map[string]any{"title": "moved", "key": string(ssh.MarshalAuthorizedKey(user.PublicKey()))})
	oldLine, _ := identity(before)
	newLine, fingerprint := identity(after)

	e.Repo = before.PrivateRepo(t, team+"/shop")
	first := e.Repo.Commit(app("web", "1"))
	second := after.PrivateRepo(t, team+"/shop").Commit(app("web", "2"))
	setKnownHosts("cattle-fleet-system", oldLine)
	e.SetSecret("git-key", map[string]string{"ssh-privatekey": string(before.SSHKey)})
	e.SetGitRepo("shop", "paths: [apps/*]", "clientSecretName: git-key", "repo: ssh://git@"+addr+"/"+e.Repo.Name+".git")
	e.Start()
	e.AwaitReady("shop", first)

	target.Store(&after.SSHAddr)
	e.WantQueued(e.Announce(second), "shop")
	e.StaysFailed("shop", "has changed", fingerprint, newLine)
	local.WantValue("web", "1")

	setKnownHosts(configNamespace, newLine)
	e.AwaitReady("shop", second)
	local.WantValue("web", "2")

	// The Secret's own list wins over both ConfigMaps.
	e.SetSecret("git-key", map[string]string{"ssh-privatekey": string(before.SSHKey), "known_hosts": oldLine})
	e.Eventually(func() error {
		e.Announce(first)
		if status := e.Status("shop"); !failedWith(status, []string{"has changed", fingerprint}) {
			return fmt.Errorf("status: %+v", status)
		}
		return nil
	})
}

func TestWebhookOfAMovedAnnotatedTagRedeploys(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	gitea, team := testenv.SharedGitea(t)
	e.Repo = gitea.Repo(t, team+"/shop")
	release := func(value string) string {
		commit := e.Repo.Commit(app("web", value))
		e.Repo.Git("tag", "--force", "--annotate", "--message", "Release", "stable")
		e.Repo.Commit(app("web", "unreleased"))
		e.Repo.Git("push", "--force", "origin", "refs/tags/stable")
		return commit
	}
	first := release("1")
	e.SetGitRepo("shop", "paths: [apps/*]", "revision: stable")
	e.Start()
	e.AwaitReady("shop", first)
	local.WantValue("web", "1")

	gitea.AddWebhook(e.Repo, e.Receiver.WebhookURL+"/webhook", hookSecret)
	e.AwaitReady("shop", release("2"))
	local.WantValue("web", "2")
}

func TestRevisionHoldsACommitThatIsNoTip(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	first, second := e.Repo.Commit(app("web", "1")), e.Repo.Commit(app("web", "2"))
	e.Repo.Commit(app("web", "3"))
	pin := func(commit string) { e.SetGitRepo("shop", "paths: [apps/*]", fmt.Sprintf("revision: %q", commit)) }
	pin(second)
	e.Start()
	e.AwaitReady("shop", second)
	local.WantValue("web", "2")

	pin(strings.Repeat("a", 40))
	e.StaysFailed("shop", "on no branch or tag")
	local.WantValue("web", "2")

	pin(first)
	e.AwaitReady("shop", first)
	local.WantValue("web", "1")
}

func TestChartInASubmoduleDeploysBesideAnUnreadableOne(t *testing.T) {
	e := newEnv(t)
	local, charts := e.AddCluster("local", nil), e.Git.Repo(t, "team/charts")
	setSubmodule := func(path, url, commit string) string {
		e.Repo.Git("config", "--file", ".gitmodules", "submodule."+path+".path", path)
		e.Repo.Git("config", "--file", ".gitmodules", "submodule."+path+".url", url)
		e.Repo.Git("add", ".gitmodules")
		e.Repo.Git("update-index", "--add", "--cacheinfo", "160000,"+commit+","+path)
		e.Repo.Git("commit", "--message", "Set a submodule")
		e.Repo.Push()
		return e.Repo.Head()
	}
	e.Repo.Commit(files{"apps/web/fleet.yaml": "helm: {chart: charts/greeter, releaseName: web}\n"})
	setSubmodule("vendor/private", "../private.git", strings.Repeat("1", 40))
	commit := setSubmodule("apps/web/charts", "../charts.git", charts.Commit(chart("greeter")))
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Start()
	e.AwaitReady("shop", commit)
	local.WantValue("web", "chart-default")

	// A submodule's commit that was not pushed removes nothing, and deploys once it is.
	unpushed := charts.CommitLocally(files{"greeter/values.yaml": "value: newer\n"})
	commit = setSubmodule("apps/web/charts", "../charts.git", unpushed)
	e.Announce(commit)
	e.StaysFailed("shop", `submodule "apps/web/charts"`, "that it was pushed")
	local.WantValue("web", "chart-default")
	charts.Push()
	e.AwaitReady("shop", commit)
	local.AwaitValue("web", "newer")
}

func TestPrivateCAIsTrustedOnceItIsInCABundle(t *testing.T) {
	e := newEnv(t)
	local, cert := e.AddCluster("local", nil), testenv.Certificate(t)
	e.Repo = testenv.GitServerWith(t, testenv.GitOptions{TLS: cert}).Repo(t, "team/shop")
	commit := e.Repo.Commit(app("web", "1"))
	e.SetGitRepo("shop")
	e.Start()
	e.AwaitFailed("shop", "set caBundle")

	e.SetGitRepo("shop", "caBundle: "+base64.StdEncoding.EncodeToString(cert.CAPEM))
	e.AwaitReady("shop", commit)
	local.WantValue("web", "1")
}
