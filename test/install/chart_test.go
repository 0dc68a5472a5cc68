package install

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/queue"
)

const everything = `
ingress: {enabled: true, host: hooks.example.com}
httpRoute: {enabled: true, host: hooks.example.com, parentRefs: [{name: public}]}
serviceMonitor: {enabled: true, labels: {release: monitoring}}
prometheusRule: {enabled: true}
grafanaDashboard: {enabled: true}
keda: {enabled: true}
redis: {persistence: {enabled: false}}
`

func TestChartPassesLint(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"", everything + withGateway + withLogin} {
		tools{}.run(t, "helm", "lint", "--strict", chartDir(t), "-f", tempFile(t, values))
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	wantRefused(t, chartDir(t), map[string]string{
		"worker.replicas=many":                    "replicas",
		"worker.replica=3":                        "replica",
		"keda.minReplicas=0":                      "minReplicas",
		"externalRedis.addresses={redis://cache}": "addresses",
		"externalRedis.addresses={a:1,b:1}":       "set externalRedis.sentinelMaster",
		"externalRedis.tls=true":                  "externalRedis.addresses is empty",
		"ingress.enabled=true":                    "needs ingress.host",

		"gateway.url=gateway.example.com":                     "url",
		"gateway.ingress.enabled=true":                        "need gateway.enabled",
		"gateway.enabled=true,gateway.ingress.enabled=true":   "needs gateway.ingress.host",
		"gateway.enabled=true,gateway.httpRoute.enabled=true": "needs gateway.httpRoute.host",
	})
}

func TestOptionalPartsRenderOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	plain, all := render(t, ""), render(t, everything)
	for name, parts := range map[string][]string{
		"Ingress/pushboat-webhook":             {`"paths":[{"backend":{"service":{"name":"pushboat-webhook","port":{"name":"webhook"}}},"path":"/webhook","pathType":"Exact"}]`},
		"HTTPRoute/pushboat-webhook":           {`"backendRefs":[{"name":"pushboat-webhook","port":80}]`},
		"ServiceMonitor/pushboat-metrics":      {`"release":"monitoring"`, `"values":["api","worker"]`},
		"PrometheusRule/pushboat-alerts":       {`service=\"pushboat-worker\"`},
		"ConfigMap/pushboat-dashboard":         {`"grafana_dashboard":"1"`},
		"ScaledObject/pushboat-worker":         {queue.Changes.Stream(), queue.Bulk.Stream(), queue.Background.Stream(), `"address":"pushboat-redis.gitops.svc:6379"`},
		"TriggerAuthentication/pushboat-redis": {`"key":"redis-password"`},
	} {
		if plain[name] != nil {
			t.Errorf("%s is there by default", name)
		}
		wantAll(t, all.field(t, name), parts...)
	}
	if got := all.field(t, "Service/pushboat-webhook", "spec", "ports"); got != `[{"name":"webhook","port":80,"targetPort":"webhook"}]` {
		t.Errorf("the exposed Service has the ports %s", got)
	}
	if got := all.field(t, "Deployment/pushboat-worker", "spec", "replicas"); got != "null" {
		t.Errorf("an upgrade would undo KEDA's scaling, with replicas: %s", got)
	}
	wantAll(t, all.field(t, "NetworkPolicy/pushboat-redis"), `"kubernetes.io/metadata.name":"keda"`)
}

func TestOwnSecretAndSentinelReachKEDA(t *testing.T) {
	t.Parallel()
	all := render(t, `
existingSecret: mine
keda: {enabled: true}
externalRedis: {addresses: ["a:26379", "b:26379"], sentinelMaster: main, existingSecret: cache, sentinelPasswordKey: sentinel, tls: true, caSecret: ca}
`)
	if all["Secret/pushboat"] != nil {
		t.Error("secrets were generated all the same")
	}
	wantAll(t, all.field(t, "Deployment/pushboat-receiver"), `"key":"webhook-secret","name":"mine"`)
	wantAll(t, all.field(t, "ScaledObject/pushboat-worker"), `"redis-sentinel-streams"`, `"addresses":"a:26379,b:26379"`)
	wantAll(t, all.field(t, "TriggerAuthentication/pushboat-redis"), `"sentinelPassword"`, `"ca.crt"`)
}

func TestRedisClusterReachesTheProgramsAndKEDA(t *testing.T) {
	t.Parallel()
	all := render(t, `
keda: {enabled: true}
externalRedis: {addresses: ["a:6379", "b:6379", "c:6379"], cluster: true}
`)
	wantAll(t, all.field(t, "Deployment/pushboat-worker"), `redis://a:6379/0?addr=b%3A6379`, `addr=c%3A6379"`)
	wantAll(t, all.field(t, "ScaledObject/pushboat-worker"), `"redis-cluster-streams"`, `"addresses":"a:6379,b:6379,c:6379"`)
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata")))
	rules := write(t, filepath.Join(dir, "rules.yaml"), render(t, everything).field(t, "PrometheusRule/pushboat-alerts", "spec"))
	wantAll(t, tools{}.run(t, "promtool", "check", "rules", rules), "10 rules found")
	tools{}.run(t, "promtool", "test", "rules", filepath.Join(dir, "alerts.yaml"))
}

func TestDashboardQueriesAreValidPromQL(t *testing.T) {
	t.Parallel()
	text := decode[string](t, render(t, everything).field(t, "ConfigMap/pushboat-dashboard", "data", "pushboat.json"))
	dashboard := decode[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, strings.ReplaceAll(text, "$__rate_interval", "5m"))
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, map[string]string{"record": fmt.Sprintf("query:%d", len(rules)), "expr": target.Expr})
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	list, err := json.Marshal(rules)
	must(t, err)
	tools{}.run(t, "promtool", "check", "rules", tempFile(t, fmt.Sprintf("groups: [{name: dashboard, rules: %s}]", list)))
}
