package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func (c *cluster) repair(bundle string) (string, error) {
	return c.e.answering("", "repair", "shop", "--bundle", "shop-apps-"+bundle, "--cluster", c.Name)
}

func (c *cluster) mustRepair(bundle, says string) {
	c.e.t.Helper()
	output, err := c.repair(bundle)
	if err != nil || !strings.Contains(output, says) {
		c.e.t.Fatalf("want %q, have %s (%v)", says, output, err)
	}
}

func TestRepairPutsBackOneDeploymentOnce(t *testing.T) {
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(app("db", "1"), app("api", "1"), files{"apps/api/more.yaml": configMap("more", "1")})
	})
	e.AwaitReady("shop", e.Repo.Head())
	local.mustRepair("api", "no drift was found")
	local.setByHand("db", "by-hand")
	local.setByHand("api", "by-hand")
	local.deleteByHand("ConfigMap", "more")
	local.awaitVerdict("db", "Drifted", "")
	local.awaitVerdict("api", "Drifted", "more is missing")

	output, err := e.answering("", "sync", "shop", "--bundle", "shop-apps-api", "--cluster", "local")
	must(t, err)
	wantText(t, output, "pushboat repair default/shop --bundle shop-apps-api --cluster local")
	e.awaitNoJobs()
	local.WantValue("api", "by-hand")

	// A question is refused once there is another edit to lose.
	question, err := api[struct {
		Effects []string
		Expect  string
	}](e.Receiver, local.deploymentPath("api")+"/questions/repair")
	must(t, err)
	wantText(t, fmt.Sprint(question.Effects), "/api: data.value changed", "/more: is missing")
	local.setByHand("api", "hotfix")
	e.Eventually(func() error {
		if d := local.describe("api"); !strings.Contains(fmt.Sprint(d.Objects), "hotfix") {
			return fmt.Errorf("the edit has not been seen: %+v", d)
		}
		return nil
	})
	body, _ := json.Marshal(map[string]string{"expect": question.Expect})
	code, reply, err := send(http.MethodPost, e.Receiver.APIURL+"/api/v1"+local.deploymentPath("api")+"/repair", http.Header{}, string(body))
	must(t, err)
	wantText(t, fmt.Sprint(code, " ", reply), "409 ", "has changed since it was shown")

	local.mustRepair("api", "queued a repair")
	local.awaitVerdict("api", "Ready", "")
	local.WantValue("api", "1")
	local.WantValue("more", "1")
	local.WantValue("db", "by-hand")
	output, err = e.answering("", "history", "shop")
	must(t, err)
	wantText(t, output, "repaired", "local user", "bundle shop-apps-api")

	local.setByHand("api", "again")
	local.awaitVerdict("api", "Drifted", "")
	e.awaitNoJobs()
	local.WantValue("api", "again")
}

func TestRepairSaysThatItWillReplaceAnObject(t *testing.T) {
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(app("web", "1"), files{"apps/web/fleet.yaml": "helm: {force: true}"})
	})
	e.AwaitReady("shop", e.Repo.Head())
	local.mergePatch("ConfigMap", "web", "kubectl-edit", `{"data":{"value":"frozen"},"immutable":true}`)
	local.awaitVerdict("web", "Drifted", "")
	wantText(t, local.describe("web").Objects[0].Diff, "-  value: frozen", `+  value: "1"`)
	question, err := api[struct{ Effects []string }](e.Receiver, local.deploymentPath("web")+"/questions/repair")
	must(t, err)
	wantText(t, fmt.Sprint(question.Effects), "deleted and created anew")
	local.mustRepair("web", "queued a repair")
	local.awaitVerdict("web", "Ready", "")
	local.WantValue("web", "1")
}

func TestRepairUndoesARollbackWithHelm(t *testing.T) {
	e, local := newWatchedShop(t, func(*cluster) files { return releaseOfWeb("values: {value: one}") })
	e.AwaitReady("shop", e.Repo.Head())
	e.AwaitReady("shop", e.Push(releaseOfWeb("values: {value: two}")))
	local.helmCLI("rollback", "web", "1")
	local.awaitVerdict("web", "Drifted", "")
	e.Eventually(func() error {
		if d := local.describe("web"); d.Release.Revision != 3 || !strings.Contains(d.Release.Drift, "rolled back by hand") {
			return fmt.Errorf("the release is %+v", d.Release)
		}
		return nil
	})
	local.mustRepair("web", "queued a repair")
	local.awaitVerdict("web", "Ready", "")
	local.WantValue("web", "two")
}

func TestRepairDoesNotPassOrOutlastAPause(t *testing.T) {
	e, local := newWatchedShop(t, func(*cluster) files { return app("web", "1") })
	e.AwaitReady("shop", e.Repo.Head())
	local.setByHand("web", "by-hand")
	local.awaitVerdict("web", "Drifted", "")

	// This repair fails, and would be retried.
	local.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if writeOf("/configmaps/web")(r) && !r.URL.Query().Has("dryRun") {
			http.Error(w, "not now", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	local.mustRepair("web", "queued a repair")
	e.StaysFailed("shop", "not now")

	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]", "paused: true") })
	local.awaitVerdict("web", "Drifted", "")
	if output, err := local.repair("web"); err == nil || !strings.Contains(output, "GitRepo default/shop is paused") {
		t.Errorf("a repair during a pause gave %s (%v)", output, err)
	}
	local.Proxy.Intercept(nil)
	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]") })
	e.awaitNoJobs()
	local.deleteByHand("ConfigMap", "web")
	local.awaitVerdict("web", "Drifted", "is missing")
}
