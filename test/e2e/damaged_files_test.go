package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestFileThatStopsBeingAManifestFailsItsBundleAndDeletesNothing(t *testing.T) {
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:abab\nsize 12345\n"
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	beside := files{"apps/web/settings.yaml": "replicas: 2\n", "apps/web/notes.yaml": "just words\n", "apps/web/fixture.json": pointer}
	withCRD := merged(chart("apps/operator"), files{"apps/operator/crds/widget.yaml": crdYAML(local.widgetGroup(), "Widget", "widgets")})
	e.Repo.Commit(merged(app("web", "1"), beside, withCRD, files{"apps/web/big.yaml": configMap("big", "1"), "apps/web/old.yaml": configMap("old", "1")}))
	e.Start()
	e.AwaitReady("shop", e.Repo.Head())
	untouched := local.Untouched("big")

	unmarkedUTF16 := strings.Join(strings.Split(configMap("big", "2"), ""), "\x00") + "\x00"
	for i, text := range []string{
		"owner: someone else\n", "metadata: {name: big}\ndata: {value: '1'}\n", "<html>Bad Gateway</html>\n", pointer, unmarkedUTF16, "# caf\xe9\n",
	} {
		if i == 1 {
			e.loseRedis()
		}
		commit := e.Push(files{"apps/web/big.yaml": text, "apps/operator/crds/widget.yaml": text})
		for bundle, file := range map[string]string{"web": "apps/web/big.yaml", "operator": "apps/operator/crds/widget.yaml"} {
			e.Eventually(func() error {
				untouched()
				list, _ := api[page[deployment]](e.Receiver, repoPath("shop")+"/deployments")
				for _, d := range list.Items {
					if d.Bundle == "shop-apps-"+bundle && d.State == "Failed" && strings.Contains(d.Message, file) && e.Status("shop").Commit == commit {
						return nil
					}
				}
				return fmt.Errorf("after %q: %+v", text, list.Items)
			})
		}
	}

	// To empty a file, or comment it out, drops its objects. So does a commit that also adds other YAML.
	e.AwaitReady("shop", e.Push(merged(withCRD, files{"apps/web/big.yaml": "", "apps/web/old.yaml": "# kind: ConfigMap\n", "apps/web/more.yaml": "a: 1\n"})))
	local.AwaitValue("big", absent)
	local.AwaitValue("old", absent)
}

func TestNoValueOfASecretIsShown(t *testing.T) {
	secret := func(annotations, fields string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: login, annotations: {" + annotations + "}}, " + fields + "}\n"
	}
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	// The proxy stands in for an admission policy that quotes what it refuses.
	local.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !writeOf("/secrets/login")(r) || r.URL.Query().Get("fieldManager") == "" {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprint(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 403, "reason": "Forbidden",
			"message": "too weak: 'q!z' (cSF6), 'correct-horse'"}`)
	})
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Commit(merged(releaseOfWeb(""), chart("apps/hook"), files{
		"apps/plain/secret.yaml":          strings.Replace(secret("", "stringData: {pin: 918273645}"), "login", "plain", 1),
		"apps/hook/templates/secret.yaml": strings.Replace(secret("helm.sh/hook: pre-install", "data: {pin: [918273645]}"), "login", "hook", 1),
		"apps/web/templates/secret.yaml":  secret("", "stringData: {short: 'q!z', long: correct-horse}"),
	}))
	e.Start()
	shown := ""
	for bundle, want := range map[string]string{"plain": `"pin" in stringData`, "hook": `"pin" in data`, "web": "too weak"} {
		message := e.awaitDeployment("shop", "shop-apps-"+bundle+" on local", "Failed").Message
		wantText(t, message, want)
		shown += message
	}
	e.Worker.Kill()
	shown += e.Worker.Log() + local.helmCLI("history", "web", "--output", "json")
	for _, value := range []string{"918273645", "q!z", "cSF6", "correct-horse"} {
		if strings.Contains(shown, value) {
			t.Errorf("%s is shown in %s", value, shown)
		}
	}
}
