package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"github.com/pushboat/pushboat/internal/testenv"
)

// developer has only the CLI, which reaches the API through an apiChecker.
type developer struct {
	*env
	api *apiChecker
}

func (e *env) developer() developer { return developer{e, e.checkedAPI()} }

func (d developer) start(args ...string) *testenv.Process {
	command := d.Command(d.Bin.Pushboat, args...)
	command.Env = append(command.Env, "PUSHBOAT_SERVER="+d.api.URL)
	return testenv.Start(d.t, command)
}

// ends checks a command's exit status, and that its output holds the parts and nothing that a terminal would obey.
func (d developer) ends(p *testenv.Process, status int, parts ...string) string {
	d.t.Helper()
	have, err := 0, p.Wait(patience)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		have = exit.ExitCode()
	} else {
		must(d.t, err)
	}
	if have != status {
		d.t.Fatalf("want exit status %d, have %d:\n%s", status, have, p.Log())
	}
	if strings.ContainsFunc(p.Log(), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		d.t.Errorf("the output has control characters: %q", p.Log())
	}
	wantText(d.t, p.Log(), parts...)
	return p.Log()
}

func (d developer) says(command string, status int, parts ...string) string {
	d.t.Helper()
	return d.ends(d.start(strings.Fields(command)...), status, parts...)
}

// timesOut repeats a wait, which must time out each time, until one has had long enough to learn part.
func (d developer) timesOut(command, part string) {
	d.t.Helper()
	d.Eventually(func() error {
		if out := d.says(command, 2, "timed out"); !strings.Contains(out, part) {
			return fmt.Errorf("%q is missing from: %s", part, out)
		}
		return nil
	})
}

// hears waits until the GitRepo shop gives a commit an answer, as in "pending (paused)", and checks what `why` then prints.
func (d developer) hears(commit, answer string, parts ...string) {
	d.t.Helper()
	d.Eventually(func() error {
		v, err := api[struct{ Outcome, Reason, Message string }](d.Receiver, repoPath("shop")+"/commits/"+commit)
		if have := fmt.Sprintf("%s (%s)", v.Outcome, v.Reason); err != nil || have != answer {
			return fmt.Errorf("want %s, have %s: %s (%w)", answer, have, v.Message, err)
		}
		return nil
	})
	d.says("why "+commit[:7], 0, append(parts, "default/shop  "+answer)...)
}

func TestWhyAndWaitFollowCommitsThatGoWell(t *testing.T) {
	e, _ := newShop(t)
	d, first := e.developer(), e.Repo.Head()
	d.hears(first, "succeeded (live)", "Live on 1 of 1 cluster", "fetched", "ready")
	d.says("why main", 1, "hexadecimal")
	d.says("wait typo --commit "+first, 1, "no GitRepo")

	// A wait outlasts a commit that is not there yet, and a restart.
	middle := e.Repo.CommitLocally(app("web", "2"))
	second := e.Repo.CommitLocally(app("web", "3"))
	d.says("why "+second, 0, "Not seen yet")
	waiting, watching := d.start("wait", "shop", "--commit", second[:8]), d.start("status", "--watch")
	e.AwaitLog(waiting, "Not seen yet")
	e.AwaitLog(watching, first[:12])
	must(t, e.Receiver.Stop())
	e.AwaitLog(waiting, "Retrying")
	d.timesOut("wait shop --timeout 1s --commit "+second+" --server "+e.Receiver.APIURL, "cannot reach")
	d.api.receiver.Store(e.StartReceiver())
	e.Repo.Push()
	payload := strings.Replace(pushPayload(e.Repo.URL, "refs/heads/main", second), "{", fmt.Sprintf(`{"commits":[{"id":%q},{"id":%q}],`, middle, second), 1)
	e.WantQueued(e.Deliver(githubHook(payload, hookSecret)), "shop")
	d.ends(waiting, 0, "Live on 1 of 1 cluster")
	e.AwaitLog(watching, second[:12])
	must(t, watching.Stop())

	d.hears(first, "succeeded (replaced)", "until "+second[:12])
	d.says("wait shop --commit "+middle, 0, "as part of "+second[:12])

	e.Repo.Git("commit", "--quiet", "--allow-empty", "--message", "Paint \x1b[31mit\u009b \u202ered")
	e.Repo.Push()
	empty := e.Repo.Head()
	e.Announce(empty)
	d.hears(empty, "succeeded (unchanged)", "Changed nothing", "[31mit")
	d.says("history shop", 0, empty[:12], "changed nothing", "[31mit", first[:12])
	var whereabouts struct{ Items []struct{ Subject string } }
	must(t, json.Unmarshal([]byte(d.says("why --output json "+empty, 0)), &whereabouts))
	if len(whereabouts.Items) != 1 || whereabouts.Items[0].Subject != "Paint \x1b[31mit\u009b \u202ered" {
		t.Errorf("JSON does not keep the subject: %+q", whereabouts)
	}
	removal := e.Repo.Remove("apps/db")
	e.Announce(removal)
	d.hears(removal, "succeeded (live)")

	e.Repo.Git("switch", "--quiet", "--create", "topic")
	topic := e.Repo.Commit(app("web", "4"))
	e.Deliver(pushHook(e.Repo.URL, "refs/heads/topic", topic))
	d.hears(topic, "skipped (untracked)", "Pushed to refs/heads/topic", "follows refs/heads/main")
	d.says("wait shop --untracked-grace 0 --commit "+topic, 3)
	d.says("deliveries shop", 0, topic[:12], "ignored", "default/shop tracks refs/heads/main", "queued")
	waiting = d.start("wait", "shop", "--commit", topic)
	e.AwaitLog(waiting, "does not track")
	e.Repo.Git("push", "--quiet", "origin", "topic:main")
	e.Announce(topic)
	d.ends(waiting, 0)

	d.says("cluster list", 0, "local", "Ready")
	for typed, want := range map[string]string{"s": "shop\n", "default/": "default/shop\n"} {
		if out := d.ends(d.start("__complete", "wait", typed), 0); !strings.HasPrefix(out, want) {
			t.Errorf("%q is completed to %q", typed, out)
		}
	}
}

func TestWhyAndWaitNameEachKindOfFailure(t *testing.T) {
	e, local := newShop(t)
	d := e.developer()
	unreadable := e.Push(files{"apps/web/fleet.yaml": "namespace: a\nhelm: [\n"})
	d.says("wait shop --commit "+unreadable, 1, "Failed to read or render", "apps/web/fleet.yaml:2")

	unrendered := e.Push(merged(chart("apps/chart"), files{"apps/web/fleet.yaml": "{}", "apps/chart/templates/bad.yaml": "\n{{ fail \"no way\" }}"}))
	d.hears(unrendered, "failed (unreadable)", "templates/bad.yaml:2", "no way")
	d.hears(unreadable, "failed (superseded)", "superseded by "+unrendered[:12], "fleet.yaml:2")

	refused := e.Push(files{"apps/chart/templates/bad.yaml": "", "apps/web/bad.yaml": configMap("Not_A_Name", "1")})
	d.hears(refused, "failed (refused)", "Refused by the API server: bundle shop-apps-web on cluster local", "Not_A_Name", "0 of 1 cluster ready")
	idle := e.Push(files{"README.md": "nothing"})
	d.hears(idle, "failed (refused)", "Changed nothing, and the GitRepo is still not ready")
	const job = "deploy:default/shop/local/shop-apps-web"
	d.says("queue", 0, "alive", job, "Not_A_Name")
	d.says("queue retry "+job, 0, "Queued")
	d.says("queue retry fetch:default/shop", 1, "no job")
	if out := d.says("status shop --state failed", 0, "shop-apps-web"); strings.Contains(out, "shop-apps-db") {
		t.Errorf("the filter lets a ready deployment through:\n%s", out)
	}

	// The error that a fix has yet to clear is not the fix's.
	held := newGate(local.Proxy, anyRequest)
	fix := e.Push(files{"apps/web/bad.yaml": workload("web", "web:1", 3)})
	e.Eventually(func() error {
		if v, err := api[struct{ Clusters struct{ Total int } }](e.Receiver, repoPath("shop")+"/commits/"+fix); v.Clusters.Total == 0 {
			return fmt.Errorf("it is not planned (%w)", err)
		}
		return nil
	})
	waiting := d.start("wait", "shop", "--commit", fix)
	e.AwaitLog(waiting, "Deploying")
	e.AwaitFailed("shop", "Not_A_Name")
	held.Open()
	d.hears(fix, "pending (progressing)", "Deployment "+local.Namespace+"/web: 0 of 3 updated")
	if out := d.says("queue", 0); strings.Contains(out, "RETRYING") {
		t.Errorf("a job that has succeeded is still listed:\n%s", out)
	}
	local.reportStatus("Deployment", "web", threePods(3, 2, "ProgressDeadlineExceeded"))
	d.ends(waiting, 1, "failed (unhealthy)", "Progress deadline exceeded")

	e.SetGitRepo("shop", "paths: [apps/*]", "targets: [{clusterName: mars}]")
	d.hears(fix, "failed (no-cluster)", "No cluster matches", "mars")
}

func TestWhyAndWaitNameWhatACommitWaitsFor(t *testing.T) {
	e := newEnv(t)
	canary, prod := e.AddCluster("canary", labels{"stage": "canary"}), e.AddCluster("prod", nil)
	const paths = "paths: [apps/*]"
	e.SetGitRepo("shop", paths, everyCluster)
	first := e.Repo.Commit(merged(app("web", "1"), app("db", "1")))
	e.Start()
	d := e.developer()
	d.says("wait shop --commit "+first, 0, "Live on 2 of 2 clusters")

	prod.Proxy.Intercept(testenv.Disconnect())
	cutOff := e.Push(app("web", "2"))
	canary.AwaitValue("web", "2")
	d.hears(cutOff, "pending (cluster-unreachable)", "Cluster prod is unreachable since 20")
	d.timesOut("wait shop --timeout 2s --commit "+cutOff, "1 of 2 clusters ready")

	e.InForce(func() { e.SetGitRepo("shop", paths, everyCluster, "paused: true") })
	d.hears(cutOff, "pending (cluster-unreachable)")
	paused := e.Push(app("web", "3"))
	d.hears(cutOff, "pending (paused)", "As part of "+paused[:12], "Still running on 1 of 2 clusters")
	prod.Proxy.Intercept(nil)
	d.hears(paused, "pending (paused)", "the GitRepo is paused")

	e.SetGitRepo("shop", paths, everyCluster, "pin: {commit: '"+first+"'}")
	d.hears(first, "succeeded (live)", "restored")
	d.hears(paused, "pending (pinned)", "pinned to "+first[:12])
	dependent := e.Push(merged(app("web", "4"), files{"apps/web/fleet.yaml": "dependsOn: [{name: shop-apps-cache}]"}))
	d.hears(dependent, "pending (pinned)")
	d.hears(paused, "pending (pinned)", "As part of "+dependent[:12])

	e.SetGitRepo("shop", paths, everyCluster)
	d.hears(dependent, "pending (awaits-dependency)", "shop-apps-cache", "0 of 2 clusters ready")

	const stages = "rolloutStrategy: {maxUnavailable: 0, partitions: [{name: canary, clusterName: canary%s}, {name: production, clusterName: prod%s}]}"
	soaking := e.Push(merged(app("web", "5"), files{"apps/web/fleet.yaml": fmt.Sprintf(stages, ", soak: 1h", "")}))
	d.hears(soaking, "pending (awaits-stage)", "stage production has not started", "1 of 2 clusters ready")
	d.says("status shop", 0, "Rollout of shop-apps-web", "soaking", "not started")
	asking := e.Push(merged(app("web", "6"), files{"apps/web/fleet.yaml": fmt.Sprintf(stages, "", ", requireApproval: true")}))
	d.hears(asking, "pending (awaits-approval)", "pushboat approve default/shop")
	waiting := d.start("wait", "shop", "--commit", asking)
	d.says("approve shop", 0)
	d.ends(waiting, 0, "Live on 2 of 2 clusters")
	d.says("history shop", 0, "approved", "local user")
}
