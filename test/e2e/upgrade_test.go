package e2e

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

// releasedState holds what a release stored. Its README says how it was captured.
const releasedState = "testdata/release-8eecc06"

// upgrade is an installation with its configuration in Kubernetes, and two Clusters
// whose namespaces have fixed names. All three share an API server of their own.
type upgrade struct {
	*home
	canary, prod *cluster
}

func newUpgrade(t *testing.T) *upgrade {
	e := newEnv(t)
	h := &home{env: e, server: testenv.ControlledCluster(t)}
	h.kubeconfig = h.server.KubeconfigFile("default")
	h.kubectl("", "apply", "--server-side", "-f", testenv.Input(t, "charts/pushboat/templates/crds"))
	h.kubectl("", "wait", "--for=condition=Established", "--timeout="+patience.String(), "crd", "--all")
	h.kubectl("", "create", "secret", "generic", hookSecretName, "--from-literal=token="+hookSecret)
	add := func(name string) *cluster {
		c := &cluster{e: e, Name: name, Namespace: name, Server: h.server, Proxy: h.server.Proxy(t)}
		c.Proxy.Intercept(fixedCapabilities)
		h.kubectl("", "create", "namespace", name)
		h.kubectl("", "create", "secret", "generic", "kubeconfig-"+name, "--from-file=value="+c.Proxy.KubeconfigFile(name))
		return c
	}
	return &upgrade{home: h, canary: add("canary"), prod: add("prod")}
}

// fixedCapabilities stands in for the API server's version and list of groups. They
// go into a chart's applied digest, and must not depend on the kube-apiserver that is installed.
func fixedCapabilities(w http.ResponseWriter, r *http.Request, next http.Handler) {
	group := func(name string) string {
		return fmt.Sprintf(`{"name":%[1]q,"versions":[{"groupVersion":"%[1]s/v1","version":"v1"}]}`, name)
	}
	body, fixed := map[string]string{
		"/version": `{"major":"1","minor":"32","gitVersion":"v1.32.0"}`,
		"/api":     `{"kind":"APIVersions","versions":["v1"]}`,
		"/apis":    `{"kind":"APIGroupList","groups":[` + group("apps") + "," + group("batch") + `]}`,
	}[r.URL.Path]
	if !fixed {
		next.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write([]byte(body)) // the client reports a short reply
}

func (u *upgrade) start() {
	flags := []string{"--config", "", "--kubeconfig", u.kubeconfig}
	u.StartReceiver(flags...)
	u.StartWorker(append(flags, "--drift-interval", "1s")...)
}

// addresses pairs each placeholder of the fixtures with what it stands for in this run.
func (u *upgrade) addresses() (pairs [][2]string) {
	for _, c := range []*cluster{u.canary, u.prod} {
		// This is how the release hashed where a Cluster leads.
		sum := sha256.Sum256(fmt.Appendf(nil, "[%q,%q]\n", c.Proxy.Config.Host, c.Namespace))
		pairs = append(pairs, [2]string{"ENDPOINT-OF-" + c.Name, hex.EncodeToString(sum[:8])})
	}
	return append(pairs, [2]string{"URL-OF-REPOSITORY", u.Repo.URL})
}

// awaitAsCaptured waits for "shop" to be ready, and for "staged" to await approval for production.
func (u *upgrade) awaitAsCaptured() {
	u.t.Helper()
	u.AwaitReady("shop", u.Repo.Head())
	u.AwaitStatus("staged", "a wait for approval", func(s repoStatus) bool {
		return s.Commit == u.Repo.Head() && strings.Contains(s.Message, "stage production waits for approval")
	})
}

// historyEvents returns a line for each event in the history of both GitRepos.
func (u *upgrade) historyEvents() (lines []string) {
	u.t.Helper()
	for _, name := range []string{"shop", "staged"} {
		history, err := api[page[timeline]](u.Receiver, repoPath(name)+"/history")
		must(u.t, err)
		for _, commit := range history.Items {
			for _, event := range commit.Events {
				lines = append(lines, fmt.Sprintln(name, commit.Commit, event.Time.UnixMilli(), event.Step))
			}
		}
	}
	return lines
}

// wantOnlyReads waits until every bundle has been looked over in full, and checks that nothing was written.
func (u *upgrade) wantOnlyReads() {
	u.t.Helper()
	u.awaitAsCaptured()
	u.Eventually(func() error {
		for _, name := range []string{"db", "web", "hooked", "capable", "tuned", "staged"} {
			isItsRecord := func(r testenv.Request) bool {
				return strings.Contains(r.Path, "/configmaps/pushboat-") && strings.Contains(r.Path, "-"+name+"-")
			}
			if !slices.ContainsFunc(u.canary.Proxy.Requests(), isItsRecord) {
				return fmt.Errorf("the record of %s has not been read", name)
			}
		}
		return nil
	})
	for _, c := range []*cluster{u.canary, u.prod} {
		c.nextChecks(1)
		u.awaitNoJobs()
		c.WantNoWrites()
	}
	u.awaitAsCaptured()
}

func TestUpgradeOpensWhatTheReleaseStored(t *testing.T) {
	u := newUpgrade(t)
	if *captureWith != "" {
		u.capture(*captureWith, releasedState)
		return
	}
	u.restore(releasedState)
	u.start()
	u.wantOnlyReads()
	history := u.historyEvents()
	for event := range strings.Lines(readFile(t, filepath.Join(releasedState, "history.txt"))) {
		if !slices.Contains(history, event) {
			t.Errorf("the history has lost: %s", event)
		}
	}

	u.Worker.Kill()
	u.loseRedis()
	u.canary.Proxy.Reset()
	u.start()
	u.wantOnlyReads()

	u.Repo.Git("rm", "-rq", "apps/old", "apps/db/extra.yaml")
	commit := u.Push(merged(app("db", "3"), app("web", "3"), files{
		"apps/hooked/values.yaml": "value: three\n", "apps/capable/values.yaml": "value: three\n",
		"apps/tuned/all.yaml": toleratedObjects("b", "seed", "one", "job:1"),
	}))
	u.AwaitReady("shop", commit)
	for name, value := range map[string]string{"db": "3", "web": "3", "hooked": "three", "capable": "three", "old": absent, "extra": absent} {
		u.canary.WantValue(name, value)
	}
	wantSame(t, "the label", u.canary.ConfigMap("tuned").Labels["round"], "b")
	u.canary.wantOperatorsChanges()
	wantSame(t, "hooks that ran", u.canary.writesTo("/jobs"), 1)
	u.canary.wantHistory("hooked", "[{2 superseded} {3 deployed}]")

	u.prod.WantValue("staged", "1")
	u.Eventually(func() error {
		if output, err := u.answering("", "approve", "staged", "--stage", "production"); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
	u.AwaitReady("staged", commit)
	u.prod.WantValue("staged", "2")
}
