package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

// tab is a browser on the dashboard of e.Receiver.
type tab struct {
	*testenv.Chromium
	e *env
}

func (b tab) visit(path string) { b.e.t.Helper(); b.Open(b.e.Receiver.APIURL + path) }

// sees waits until the elements that match selector show every part.
func (b tab) sees(selector string, parts ...string) (text string) {
	b.e.t.Helper()
	b.e.Eventually(func() (err error) {
		text, err = b.Text(selector)
		for _, part := range parts {
			if err == nil && !strings.Contains(text, part) {
				body, _ := b.Text("body")
				err = fmt.Errorf("%q is not in %s of this page:\n%s", part, selector, body)
			}
		}
		return err
	})
	return text
}

// holds waits until a JavaScript expression has a value.
func (b tab) holds(expression, want string) {
	b.e.t.Helper()
	b.e.Eventually(func() error {
		have, err := b.Eval(expression)
		if err == nil && have != want {
			err = fmt.Errorf("%s is %q, want %q", expression, have, want)
		}
		return err
	})
}

func (b tab) login(token string) {
	b.e.t.Helper()
	b.Click("#token")
	b.Press(token + testenv.KeyEnter)
}

// confirms clicks an action, reads the question, and agrees.
func (b tab) confirms(action string, question ...string) {
	b.e.t.Helper()
	b.Click(action)
	b.sees("#question", question...)
	b.Click("#confirm")
}

func TestDashboardShowsAReaderTheErrorAndThenTheFix(t *testing.T) {
	const hostile = `<img src=x onerror="window.ran=1"></td>`
	e := newEnv(t)
	e.AddCluster("eu", nil)
	e.AddCluster("us", nil)
	charts := testenv.ChartServer(t, nil)
	charts.Publish(publishedWeb("1.0.0"), publishedWeb("1.4.2"))
	version := func(v string) files { return remoteChartApp("web", "repo: %q, chart: web, version: %s", charts.URL, v) }
	e.StartReceiver("--api-token", "operator-token", "--api-read-token", "reader-token")
	e.StartWorker()
	b := tab{testenv.Browser(t), e}

	b.visit("/")
	b.login("wrong-token")
	b.sees("main", "not accepted")
	b.login("reader-token")
	b.sees("#welcome", "2 clusters", "Add a GitRepo")
	b.holds("document.cookie", "")
	e.Repo.Commit(version("1.0.0"))
	e.SetGitRepo("shop", "paths: [apps/*]", "targets: [{clusterSelector: {}}]")
	b.sees("#repos", "shop", "Ready", "2 of 2 ready")

	// A link to a commit that has not been pushed survives the login.
	e.Repo.Write(version("9.9.9"))
	e.Repo.Git("commit", "--quiet", "--all", "--message", hostile)
	broken := e.Repo.Head()
	b.Click("#logout")
	b.sees("h1", "Log in")
	b.visit(repoPath("shop") + "/commits/" + broken)
	b.login("reader-token")
	b.sees("#answer", "Not seen yet")

	b.Click(".crumbs a:last-child")
	b.sees("#connection", "Live")
	b.holds("window.loadedOnce = true", "true")
	b.holds(`document.querySelectorAll('a[href*="/actions/"]').length`, "0")
	b.Click("#q")
	b.Press("we")
	e.Repo.Push()
	e.Announce(broken)
	b.sees("#heading", "Failed")
	b.sees("#causes", "9.9.9", "1.4.2", "2 clusters")
	b.holds("document.activeElement.id + '=' + document.activeElement.value + location.search", "q=we?q=we")

	// The error shows at every look, while the count of failures rises.
	b.Click("#causes summary")
	failures := func() int {
		text, err := b.Text("#heading, #causes")
		must(t, err)
		match := regexp.MustCompile(`(?s)Failed.*?(\d+) failures? in a row.*9\.9\.9`).FindStringSubmatch(text)
		if match == nil {
			t.Fatalf("the error did not stay: %s", text)
		}
		n, err := strconv.Atoi(match[1])
		must(t, err)
		return n
	}
	before := failures()
	e.Eventually(func() error {
		if now := failures(); now < before+2 {
			return fmt.Errorf("%d failures, after %d", now, before)
		}
		return nil
	})
	b.holds("document.querySelector('#causes details').open + ' ' + document.activeElement.tagName", "true SUMMARY")

	fixed := e.Push(version("1.4.2"))
	b.sees("#heading", "Ready")
	b.sees("#facts", fixed[:7], "2 of 2")
	b.sees("#history", hostile, "Failed", "ago")
	b.Click(".chips .Ready")
	b.sees(".chips [aria-current]", "Ready")
	b.holds("[window.loadedOnce, window.ran, document.querySelectorAll('main img, #causes').length]", "true,,0")
	b.holds("document.querySelectorAll('.grid a.Ready').length", "2")
	b.Press("j" + testenv.KeyRight + testenv.KeyRight + testenv.KeyEnter)
	b.sees("h1", "shop-apps-web on us")

	b.Press("/" + broken[:8] + testenv.KeyEnter)
	b.sees("#answer", "Failed, but now live, as part of "+fixed[:7], "9.9.9")
	b.sees("h1", hostile)
	b.Click("#answer a")
	b.sees("#answer", "Live on 2 of 2 clusters")
	b.sees("#timeline", "Read from git", "Ready on every cluster")
	e.Deliver(pushHook(e.Repo.URL, "refs/heads/<b>topic</b>", strings.Repeat("ab", 20)))
	b.Emulate(375, 700, "dark")
	for path, want := range map[string][]string{
		"/deliveries": {"no GitRepo tracks", "<b>topic</b>", "Queued"}, "/clusters": {"All 2 clusters are ready"}, "/queue": {"Alive", "No job is failing"},
		"/commits/abababab": {"Not on a tracked branch"}, repoPath("shop"): {"History"}, "/": {"Your GitRepo is ready"}, "/nowhere": {"Not found"},
	} {
		b.visit(path)
		b.sees("main", want...)
		b.holds("location.pathname + ' fits: ' + (document.documentElement.scrollWidth <= innerWidth)", path+" fits: true")
	}

	// With a configuration folder, an operator is told what to edit.
	b.Click("#logout")
	b.login("operator-token")
	b.Click("#repos [data-row]")
	b.confirms("#pause", "Pause default/shop?")
	b.sees("#outcome", "Nothing has changed", "gitrepo-shop.yaml", "paused: true")
	b.Click("[data-cancel]")
	b.confirms("#sync", "Sync default/shop?")
	b.sees("#asked", "Sync requested by API token")

	// The page says when it is not live, and asks for a login once its token has stopped working.
	b.sees("#connection", "Live")
	e.Redis.Stop()
	b.sees("#stale", "cannot read its state")
	b.sees("#history", fixed[:7])
	e.Redis.Start()
	must(t, e.Receiver.Stop())
	b.sees("#stale", "connection to Pushboat is lost")
	address := e.Receiver.APIURL
	testenv.Start(t, e.Command(e.Bin.Receiver, append(e.commonFlags(),
		"--listen", testenv.FreeAddr(t), "--api-listen", strings.TrimPrefix(address, "http://"), "--api-token", "another-token")...))
	b.sees("main", "expired or was revoked")
	if errors := b.Errors(); len(errors) > 0 {
		t.Errorf("the browser reported %q", errors)
	}
}

func TestDashboardGivesEachTeamItsOwnNamespaceAndActions(t *testing.T) {
	h := newHome(t)
	h.kubectl("", "create", "namespace", "others")
	leaver, operator := h.accountToken("leaver", "get", "gitrepos.pushboat.dev"), h.accountToken("operator", "get,update", "gitrepos.pushboat.dev")
	old, _ := oldApps(6)
	gated := files{"apps/web/fleet.yaml": "rolloutStrategy: {partitions: [{name: production, clusterName: local, requireApproval: true}]}"}
	first := h.Repo.Commit(merged(old, app("web", "1")))
	h.apply(h.GitRepo("shop", "paths: [apps/*]") + strings.ReplaceAll(h.GitRepo("private")+h.Object("Cluster", "private", nil, map[string]any{}), "namespace: default", "namespace: others"))
	h.AwaitReady("shop", first)

	// A stream ends once its token is revoked, which takes some seconds.
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, h.Receiver.APIURL+"/", nil)
	must(t, err)
	request.Header = http.Header{"Accept": {"text/event-stream"}, "Authorization": {"Bearer " + leaver}}
	stream, err := (&http.Client{Timeout: 2 * patience}).Do(request)
	must(t, err)
	defer stream.Body.Close()
	h.kubectl("", "delete", "serviceaccount", "leaver")

	b := tab{testenv.Browser(t), h.env}
	b.visit("/login?next=/repos/others/private")
	b.holds(fmt.Sprintf("(document.querySelector('#token').value = %q).length > 0", operator), "true")
	b.Click("#login")
	b.sees("main", "Not allowed")
	for path, want := range map[string]string{"/": "shop", "/clusters": "local", "/queue": "Alive", "/commits/" + first: "shop"} {
		b.visit(path)
		if text := b.sees("main", want); strings.Contains(text, "private") {
			t.Errorf("%s shows another namespace: %s", path, text)
		}
	}

	b.visit(repoPath("shop"))
	b.confirms("#pause", "Pause")
	b.sees("#held", "Paused")
	b.confirms("#resume", "Resume")
	b.sees("#done", "Resumed")

	second := h.Push(merged(gated, app("web", "2")))
	b.sees("#rollouts", "production", "Awaiting approval")
	h.local.WantValue("web", "1")
	b.confirms(".approve", "shop-apps-web", second[:7], "local")
	h.AwaitReady("shop", second)
	h.local.WantValue("web", "2")

	h.Announce(h.Repo.Remove("apps/old"))
	b.confirms("#remove", "Remove 6 deployments", "shop-apps-old-a0")
	h.local.AwaitValue("a0", absent)
	h.AwaitReady("shop", h.Repo.Head())
	b.visit(repoPath("shop") + "/commits/" + second)
	b.confirms("#rollback", second[:7])
	b.sees("#held", "Pinned to "+second[:7])
	h.AwaitReady("shop", second)

	h.apply(h.GitRepo("lost", "branch: missing"))
	b.visit("/queue")
	b.confirms(".retry", "default/lost", "missing")
	b.sees("#done", "queued to run now")

	events, err := io.ReadAll(stream.Body)
	must(t, err)
	wantText(t, string(events), "/repos/default/shop")
}

func TestDashboardRefusesForgedRequests(t *testing.T) {
	e := newEnv(t)
	e.SetGitRepo("shop")
	open, closed := e.StartReceiver(), e.StartReceiver("--api-token", "operator-token", "--api-read-token", "reader-token")
	ask := func(want int, r *receiver, path string, form url.Values, header ...string) (http.Header, string) {
		t.Helper()
		method := http.MethodGet
		if form != nil {
			method = http.MethodPost
		}
		request, err := http.NewRequestWithContext(t.Context(), method, r.APIURL+path, strings.NewReader(form.Encode()))
		must(t, err)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		for i := 0; i < len(header); i += 2 {
			request.Header.Set(header[i], header[i+1])
		}
		request.Host = request.Header.Get("Host")
		response, err := http.DefaultTransport.RoundTrip(request)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		if response.StatusCode != want {
			t.Fatalf("%s %s with %q: %s, want %d: %s", method, path, header, response.Status, want, body)
		}
		return response.Header, string(body)
	}
	sync := repoPath("shop") + "/actions/sync"
	formOf := func(r *receiver, header ...string) url.Values {
		_, body := ask(http.StatusOK, r, sync, nil, header...)
		return url.Values{"csrf": {regexp.MustCompile(`name="csrf" value="(\w+)"`).FindStringSubmatch(body)[1]}}
	}

	header, _ := ask(http.StatusOK, open, "/", nil)
	if policy := header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	ask(http.StatusForbidden, open, "/", nil, "Host", "elsewhere.example")
	ask(http.StatusForbidden, open, "/", nil, "Host", "elsewhere.example", "Accept", "text/event-stream")
	ask(http.StatusForbidden, open, sync, formOf(open), "Origin", "https://elsewhere.example")
	ask(http.StatusSeeOther, open, sync, formOf(open))
	ask(http.StatusBadRequest, open, repoPath("shop")+"/commits/main", nil)
	ask(http.StatusOK, open, "/?page=-9&state=%ff", nil)
	ask(http.StatusConflict, open, repoPath("shop")+"/actions/remove", formOf(open))

	login := func(token, next string, header ...string) (cookie, attributes, location string) {
		reply, _ := ask(http.StatusSeeOther, closed, "/login", url.Values{"token": {token}, "next": {next}}, header...)
		cookie, attributes, _ = strings.Cut(reply.Get("Set-Cookie"), ";")
		return cookie, attributes, reply.Get("Location")
	}
	for _, next := range []string{"https://elsewhere.example", "//elsewhere.example", `/\elsewhere.example`, "/\t/elsewhere.example"} {
		if _, _, location := login("reader-token", next); location != "/" {
			t.Errorf("next=%q leads to %q", next, location)
		}
	}
	_, attributes, _ := login("reader-token", "/", "Host", "pushboat.example")
	wantText(t, attributes, "HttpOnly", "Secure", "SameSite=Lax")
	ask(http.StatusBadRequest, closed, "/login", url.Values{"token": {"reader-token"}}, "Host", "pushboat.example", "Origin", "http://pushboat.example")
	ask(http.StatusForbidden, closed, "/login", url.Values{"token": {"reader-token"}}, "Sec-Fetch-Site", "cross-site")
	reader, _, _ := login("reader-token", "/")
	operator, _, _ := login("operator-token", "/")
	form := formOf(closed, "Cookie", operator)
	ask(http.StatusUnauthorized, closed, "/", nil)
	ask(http.StatusUnauthorized, closed, sync, form)
	ask(http.StatusUnauthorized, closed, "/api/v1"+repoPath("shop")+"/sync", url.Values{}, "Cookie", operator)
	ask(http.StatusForbidden, closed, sync, nil, "Cookie", reader)
	ask(http.StatusForbidden, closed, sync, form, "Cookie", reader)
	ask(http.StatusForbidden, closed, sync, url.Values{}, "Cookie", operator)
	ask(http.StatusForbidden, closed, sync, form, "Cookie", operator, "Sec-Fetch-Site", "same-site")
	ask(http.StatusSeeOther, closed, sync, form, "Cookie", operator)

	// Streams are limited in number, and a shutdown ends each in good order.
	var streams []io.ReadCloser
	for range 200 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, open.APIURL+"/clusters", nil)
		must(t, err)
		request.Header.Set("Accept", "text/event-stream")
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		streams = append(streams, response.Body)
	}
	ask(http.StatusServiceUnavailable, open, "/clusters", nil, "Accept", "text/event-stream")
	must(t, open.Stop())
	for _, stream := range streams {
		events, err := io.ReadAll(stream)
		must(t, err)
		wantText(t, string(events), "No clusters yet")
	}
}
