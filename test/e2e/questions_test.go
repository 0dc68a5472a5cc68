package e2e

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/testenv"
)

// openQuestion is a dashboard's question that has been shown, and not yet answered.
type openQuestion struct {
	e    *env
	path string
	form url.Values
}

// openQuestion waits until a question says every part.
func (e *env) openQuestion(path string, parts ...string) openQuestion {
	e.t.Helper()
	q := openQuestion{e, path, url.Values{}}
	e.Eventually(func() error {
		code, page, err := get(e.Receiver.APIURL + path)
		for _, part := range append(parts, `id="question"`) {
			if !strings.Contains(html.UnescapeString(page), part) {
				return fmt.Errorf("%q is missing from %d %s (%w)", part, code, page, err)
			}
		}
		for _, field := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(page, -1) {
			q.form.Set(field[1], field[2])
		}
		return nil
	})
	return q
}

// confirm sends the form, and checks the page that it leads to.
func (q openQuestion) confirm(want int, parts ...string) {
	q.e.t.Helper()
	code, page, err := send(http.MethodPost, q.e.Receiver.APIURL+q.path, http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, q.form.Encode())
	_, main, _ := strings.Cut(html.UnescapeString(page), "<main")
	if err != nil || code != want {
		q.e.t.Errorf("%s: want %d, have %d %s (%v)", q.path, want, code, main, err)
	}
	wantText(q.e.t, main, parts...)
}

func TestAControlIsRefusedIfItWouldNoLongerDoWhatItsQuestionSaid(t *testing.T) {
	const shop, local = "/repos/default/shop/actions/", "/clusters/default/local/actions/"
	h := newHome(t)
	first := h.Repo.Commit(app("web", "1"))
	h.apply(h.GitRepo("shop", "paths: [apps/*]"))
	h.controlAwaitSettled(first)
	second := h.Push(app("web", "2"))
	h.controlAwaitSettled(second)
	wantPin := func(commit string) {
		t.Helper()
		wantSame(t, "the pin", h.kubectl("", "get", "gitrepo", "shop", "-o", "jsonpath={.spec.pin.commit}"), commit)
	}

	pause := h.openQuestion(shop + "pause")
	pause.confirm(http.StatusOK, "Paused.")
	pause.confirm(http.StatusOK, "Already paused")

	// Someone else rolls back while Resume is open.
	resume := h.openQuestion(shop+"resume", "the pause (set by local user", "Commit "+second[:12])
	h.control("rollback shop", first[:7])
	resume.confirm(http.StatusConflict, "has changed since it was shown", "the pin to commit "+first[:12], "Ask again")
	wantPin(first)
	h.controlAwaitSettled(first)

	// A commit is pushed while it is open.
	resume = h.openQuestion(shop+"resume", "the pin to commit "+first[:12]+" (set by local user", "Commit "+second[:12])
	third := h.Push(app("web", "3"))
	h.controlAwaitOutcome(third, "held")
	resume.confirm(http.StatusConflict, "Commit "+third[:12])
	wantPin(first)

	// The pin is lifted while the Cluster's Resume is open, which would then deploy another commit.
	h.openQuestion(local+"pause").confirm(http.StatusOK, "Paused.")
	ofCluster := h.openQuestion(local+"resume", "set by local user", "commit "+first[:12])
	resume = h.openQuestion(shop+"resume", "until that Cluster is resumed: local")
	resume.confirm(http.StatusOK, "Resumed.")
	resume.confirm(http.StatusOK, "Already resumed")
	h.AwaitState("shop", "Paused", third)
	ofCluster.confirm(http.StatusConflict, "commit "+third[:12])
	h.local.WantValue("web", "1")
	h.openQuestion(local+"resume", "commit "+third[:12]).confirm(http.StatusOK, "Resumed.")
	h.controlAwaitSettled(third)

	// A fix is pushed while Roll back is open.
	rollback := h.openQuestion(shop+"rollback", "leaves commit "+third[:12])
	rollback.form.Set("to", second)
	h.controlAwaitSettled(h.Push(app("web", "4")))
	rollback.confirm(http.StatusConflict, "has changed since it was shown")
	wantPin("")

	// The object changes between the worker's check and its write. Only a change of the pause or pin matters.
	proxy := h.server.Proxy(t)
	must(t, h.Worker.Stop())
	h.StartWorker("--config", "", "--kubeconfig", proxy.KubeconfigFile("default"))
	h.control("pause shop")
	overtake := func(patch string, want int, parts ...string) {
		t.Helper()
		resume := h.openQuestion(shop+"resume", "the pause (set by local user")
		write := newGate(proxy, func(r *http.Request) bool {
			return r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/gitrepos/shop") && r.URL.Query().Has("fieldValidation")
		})
		answered := make(chan struct{})
		go func() { defer close(answered); resume.confirm(want, parts...) }()
		h.Await(write.Reached, "the worker's write")
		objects := h.server.Dynamic.Resource(config.Resource("gitrepos")).Namespace("default")
		_, err := objects.Patch(t.Context(), "shop", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		write.Open()
		<-answered
		must(t, err)
	}
	overtake(`{"metadata": {"annotations": {"note": "harmless"}}}`, http.StatusOK, "Resumed.")
	h.control("pause shop")
	overtake(`{"spec": {"pin": {"commit": "`+first+`"}}}`, http.StatusConflict, "has changed since it was shown")
	wantSame(t, "the pause", h.kubectl("", "get", "gitrepo", "shop", "-o", "jsonpath={.spec.paused}"), "true")

	// A Cluster's actions need the right to update Clusters.
	tenant := http.Header{"Authorization": {"Bearer " + h.accountToken("tenant", "get,update", "gitrepos.pushboat.dev")}}
	code, page, err := send(http.MethodGet, h.Receiver.APIURL+local+"pause", tenant, "")
	must(t, err)
	wantSame(t, "a tenant's question", code, http.StatusForbidden)
	wantText(t, page, "may not update Clusters")
}

func TestARetryExplainsAServersRetryAfter(t *testing.T) {
	const retry = "/queue/retry?job=fetch:default/shop"
	busy := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "3000")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	for _, server := range []string{"git server", "chart server"} {
		t.Run(server, func(t *testing.T) {
			e := newEnv(t)
			e.AddCluster("local", nil)
			charts := controlFloatingChart(e)
			e.Repo.Commit(app("web", "1"))
			if server == "git server" {
				e.Git.Intercept(busy)
			} else {
				charts.Intercept(busy)
			}
			e.SetGitRepo("shop", "paths: [apps/*]")
			e.Start()
			e.openQuestion(retry, server, "Retry-After").confirm(http.StatusOK, server, "Retry-After")
			e.control("queue retry fetch:default/shop", server, "Retry-After")
			e.control("sync shop", server, "Retry-After")
			e.control("history shop", "retried", "local user")
		})
	}
}

func TestLoggingOutShowsTheLoginFormInEveryWindow(t *testing.T) {
	e := newEnv(t)
	e.SetGitRepo("shop")
	e.StartReceiver("--api-token", "operator-token")
	b := tab{testenv.Browser(t), e}
	for _, path := range []string{"/", repoPath("shop") + "/actions/pause"} { // one is live, and the other is not
		b.visit(path)
		b.login("operator-token")
		b.sees("#logout", "Log out")
		b.holds(`!!(window.other = open("/clusters"))`, "true")
		b.holds(`(other.document.querySelector("#logout").click(), "clicked")`, "clicked")
		b.sees("h1", "Log in")
		b.holds("location.pathname", path)
	}
}
