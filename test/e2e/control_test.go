package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/testenv"
)

// control runs a command that must succeed, and print every part.
func (e *env) control(args string, parts ...string) {
	e.t.Helper()
	out, err := e.Run(e.Bin.Pushboat, append(strings.Fields(args), "--server", e.Receiver.APIURL)...)
	if err != nil {
		e.t.Fatalf("%s: %v: %s", args, err, out)
	}
	wantText(e.t, out, parts...)
}

// controlFails runs a command that must fail, and print every part.
func (e *env) controlFails(args string, parts ...string) string {
	e.t.Helper()
	out, err := e.Run(e.Bin.Pushboat, append(strings.Fields(args), "--server", e.Receiver.APIURL)...)
	if err == nil {
		e.t.Fatalf("%s succeeded: %s", args, out)
	}
	wantText(e.t, out, parts...)
	return out
}

// controlAwaitActions waits until these are all the actions in the history of "shop", oldest first.
func (e *env) controlAwaitActions(want ...string) {
	e.t.Helper()
	e.Eventually(func() error {
		history, err := api[struct {
			Actions []struct{ Step, Commit, Cluster, By, Message string }
		}](e.Receiver, repoPath("shop")+"/history")
		var got []string
		for _, a := range slices.Backward(history.Actions) {
			got = append(got, strings.Join(strings.Fields(strings.Join([]string{a.Step, a.Commit, a.Cluster, a.By, a.Message}, " ")), " "))
		}
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("actions are %q, want %q", got, want)
		}
		return err
	})
}

// controlAwaitSettled also waits for the history, from which a rollback chooses.
func (e *env) controlAwaitSettled(commit string) {
	e.t.Helper()
	e.AwaitReady("shop", commit)
	e.controlAwaitOutcome(commit, "ready")
}

func (e *env) controlAwaitOutcome(commit, outcome string) {
	e.t.Helper()
	e.Eventually(func() error {
		history, err := api[page[timeline]](e.Receiver, repoPath("shop")+"/history")
		if i := slices.IndexFunc(history.Items, func(t timeline) bool { return t.Commit == commit }); i < 0 || history.Items[i].Outcome != outcome {
			return fmt.Errorf("%s is not %s in %+v (%w)", commit, outcome, history.Items, err)
		}
		return nil
	})
}

func controlFloatingChart(e *env) *testenv.ChartHost {
	charts := testenv.ChartServer(e.t, nil)
	charts.Publish(publishedWeb("1.0.0"))
	e.Repo.Write(remoteChartApp("store", "repo: %q, chart: web, version: ^1", charts.URL))
	return charts
}

func TestRollbackInKubernetesSticksUntilResumed(t *testing.T) {
	h := newHome(t)
	charts := controlFloatingChart(h.env)
	first := h.Repo.Commit(app("web", "1"))
	h.apply(h.GitRepo("shop", "paths: [apps/*]"))
	want := func(commit, value, chart string) {
		t.Helper()
		h.controlAwaitSettled(commit)
		h.local.WantValue("web", value)
		h.local.WantValue("store-web", chart)
	}
	h.controlAwaitSettled(first)
	h.controlFails("rollback shop", "nothing to return to", "nothing has changed")
	charts.Publish(publishedWeb("1.1.0"))
	second := h.Push(app("web", "2"))
	want(second, "2", "1.1.0")
	charts.Publish(publishedWeb("1.2.0"))
	third := h.Push(app("web", "3"))
	want(third, "3", "1.2.0")

	h.controlFails("rollback shop --to "+strings.Repeat("a", 40), "unknown", "nothing has changed")
	h.control("pause shop", "GitRepo default/shop is paused")
	h.control("pause shop", "already paused")
	h.control("rollback shop", "pinned to commit "+second[:7], "takes the place of the pause")
	want(second, "2", "1.1.0")
	h.control("rollback shop", first[:7])
	want(first, "1", "1.0.0")
	h.controlFails("rollback shop", "nothing to return to")
	h.control("rollback shop --to "+second[:7], second[:7])
	want(second, "2", "1.1.0")

	untouched := h.local.Untouched("web", "store-web")
	fourth := h.Push(app("web", "4"))
	h.controlAwaitOutcome(fourth, "held")
	if r := h.Announce(fourth); r.Result != "duplicate" {
		t.Errorf("a repeat of the held commit gets %+v", r)
	}
	_, body, err := get(h.Receiver.APIURL + "/api/v1" + repoPath("shop"))
	must(t, err)
	wantText(t, body, `"pinned":"`+second, "commit "+fourth[:7], "is held")
	h.controlAwaitActions("paused local user", "pinned "+second+" local user", "pinned "+first+" local user", "pinned "+second+" local user")

	// With a new worker, no cache knows the chart's version either.
	must(t, h.Worker.Stop())
	h.loseRedis()
	h.StartWorker("--config", "", "--kubeconfig", h.kubeconfig)
	want(second, "2", "1.1.0")
	untouched()
	h.controlFails("rollback shop --to "+first[:7], "unknown", "all 40 digits")

	h.control("pause --cluster local", "Cluster default/local is paused")
	h.control("resume shop", "resumed")
	h.AwaitState("shop", "Paused", fourth)
	untouched()

	tenant := h.accountToken("tenant", "get,update", "gitrepos.pushboat.dev")
	admin := h.accountToken("admin", "get,update", "gitrepos.pushboat.dev,clusters.pushboat.dev")
	h.controlFails("resume --cluster local --api-token "+tenant, "may not update Clusters")
	h.control("resume --cluster local --api-token "+admin, "resumed")
	want(fourth, "4", "1.2.0")
	h.control("resume shop", "no pause or pin")
	h.controlAwaitActions("pinned "+second+" found in the configuration", "paused local local user", "resumed local user",
		"resumed local system:serviceaccount:default:admin")

	// A request that no worker takes on is withdrawn, and the next worker leaves it alone.
	must(t, h.Worker.Stop())
	h.controlFails("pause shop", "no worker answered", "nothing has changed")
	h.StartWorker("--config", "", "--kubeconfig", h.kubeconfig)
	want(h.Push(app("web", "5")), "5", "1.2.0")
	if spec := h.kubectl("", "get", "gitrepo", "shop", "-o", "jsonpath={.spec}"); strings.Contains(spec, "paused") || strings.Contains(spec, `"pin"`) {
		t.Errorf("the spec is %s", spec)
	}
}

func TestControlsWithAFolderNameTheEditAndSyncLooksNow(t *testing.T) {
	e := newEnv(t)
	local, charts := e.AddCluster("local", nil), controlFloatingChart(e)
	e.SetGitRepo("shop", "paths: [apps/*]")
	first := e.Repo.Commit(app("web", "1"))
	e.Start("--drift-interval", "1h")
	e.controlAwaitSettled(first)

	// No webhook announces these, and neither a poll nor a check is due.
	dropped := e.Repo.Commit(app("web", "2"))
	e.control("sync shop", "queued")
	e.controlAwaitSettled(dropped)
	if releases := local.HelmReleases(); len(releases) != 1 || releases[0].Revision != "1" {
		t.Errorf("after a sync, the releases are %+v", releases)
	}
	must(t, local.Server.Client.CoreV1().ConfigMaps(local.Namespace).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	e.control("sync --cluster local", "Cluster default/local")
	e.AwaitState("shop", "Drifted", dropped)

	charts.Publish(publishedWeb("1.1.0"))
	e.Repo.ForcePush(first)
	last := e.Push(app("web", "3"))
	e.controlAwaitSettled(last)
	local.WantValue("store-web", "1.1.0")
	e.Repo.Git("--git-dir", e.Repo.BareDir, "gc", "--quiet", "--prune=now")
	e.controlFails("rollback shop --to "+dropped[:8], "force push", "nothing has changed")

	file := filepath.Join(e.ConfigDir, "gitrepo-shop.yaml")
	out := e.controlFails("rollback shop --to "+first[:8], file+":2", "nothing has changed yet", "version: 1.0.0")
	_, edit, _ := strings.Cut(out, "Set this under spec:\n")
	edit, _, _ = strings.Cut(edit, "pushboat: ")
	local.WantValue("web", "3")
	e.WriteConfig("gitrepo-shop.yaml", e.GitRepo("shop", "paths: [apps/*]")+edit)
	e.controlAwaitSettled(first)
	local.WantValue("web", "1")
	local.WantValue("store-web", "1.0.0")
	e.controlFails("pause --cluster local", "cluster-local.yaml", "  paused: true")
	e.controlFails("resume shop", file, "Remove spec.pin.")
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.controlAwaitSettled(last)
	local.WantValue("store-web", "1.1.0")
	e.controlAwaitActions("synced local user", "synced local local user", "pinned "+first+" local user", "resumed local user")

	// The last ready commit is still chosen while git is down, from the worker's cache.
	bad := e.Push(files{"apps/web/web.yaml": configMap("web", "4") + "datta: {}\n"})
	e.controlAwaitOutcome(bad, "failed")
	e.control("sync shop", "deployments to retry: 1")
	e.Git.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	status, body, err := send(http.MethodPost, e.Receiver.APIURL+"/api/v1"+repoPath("shop")+"/rollback", http.Header{}, "")
	must(t, err)
	var reply struct {
		Result, Commit, Error string
		Edit                  struct{ File, Add string }
	}
	must(t, json.Unmarshal([]byte(body), &reply))
	if status != http.StatusConflict || reply.Result != "edit-needed" || reply.Commit != last || reply.Edit.File != file || reply.Error == "" {
		t.Fatalf("a rollback gets %d %s", status, body)
	}
	wantText(t, body, "git cannot be asked")
	e.SetGitRepo("shop", "paths: [apps/*]", reply.Edit.Add)
	e.controlAwaitOutcome(bad, "superseded")
	e.controlAwaitOutcome(last, "ready")
	e.AwaitState("shop", "Unreachable", last)

	for _, c := range []struct {
		path, body string
		status     int
		says       string
	}{
		{"/repos/default/nope/sync", "", http.StatusNotFound, "no GitRepo"},
		{"/clusters/default/shop/pause", "", http.StatusNotFound, "no Cluster"},
		{"/repos/default/shop/rollback", `{"to": "main"}`, http.StatusBadRequest, "not a commit"},
		{"/repos/default/shop/rollback", `{"commit": "` + first + `"}`, http.StatusBadRequest, "COMMIT"},
		{"/repos/default/shop/rollback?to=" + first, "", http.StatusBadRequest, "no query"},
	} {
		if status, body, err := send(http.MethodPost, e.Receiver.APIURL+"/api/v1"+c.path, http.Header{}, c.body); status != c.status || !strings.Contains(body, c.says) {
			t.Errorf("%s %s: %d %s (%v)", c.path, c.body, status, body, err)
		}
	}
	e.controlFails("pause shop --cluster local", "either")
	e.controlFails("rollback shop --to=", "--to is empty")

	e.startReceiving(func(listen ...string) testenv.Command {
		args := []string{"serve", "--repo", e.Repo.URL, "--kubeconfig", local.Proxy.KubeconfigFile(local.Namespace), "--installation", "other"}
		return e.Command(e.Bin.Pushboat, append(args, listen...)...)
	})
	e.controlFails("pause shop", "serve --repo", "--config", "nothing has changed")
	e.control("sync shop", "queued")
}
