package render

import (
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
)

// distinct renders the bundle in app, and takes it through Place and Distinct.
func distinct(t *testing.T, files map[string]string) Output {
	t.Helper()
	in := input(t, files)
	out := mustRender(t, in)
	if err := Place(out, in.Options, in.Namespace, nil); err != nil {
		t.Fatal(err)
	}
	out, err := Distinct(in, out)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestAChartMayMakeAnObjectTwice(t *testing.T) {
	both := object("Secret", "equal") + "---\n" + hook("name: equal", "pre-install") + "---\n" +
		object("ConfigMap", "differs") + "data: {from: {{ .Chart.Name }}}\n---\n" + hook("name: differs", "pre-install") + "spec: {hostname: {{ .Chart.Name }}}"
	out := distinct(t, map[string]string{
		"app/Chart.yaml": chartYAML, "app/charts/db/Chart.yaml": "name: db\nversion: 1.0.0",
		"app/templates/a.yaml": both, "app/charts/db/templates/a.yaml": both,
		"app/templates/b.yaml": object("Secret", "equal") + "  namespace: prod\n---\n" + object("Secret", "equal") + elsewhere,
		"app/crds/a.yaml":      widgetCRD, "app/crds/b.yaml": strings.Replace(widgetCRD, "Cluster", "Namespaced", 1),
	})
	wantObjects(t, out.Objects, "prod/equal other/equal prod/differs")
	wantObjects(t, out.Hooks, "prod/equal prod/differs prod/differs")
	if len(out.CRDs) != 1 || out.CRDs[0].File != "app/crds/a.yaml" || out.Objects[2].File != "app/templates/a.yaml" || len(out.Warnings) != 2 {
		t.Errorf("got %+v", out)
	}
	wantWarning(t, out.Warnings, "app/charts/db/templates/a.yaml: ConfigMap prod/differs is made twice, and the copies differ; the other one, from app/templates/a.yaml")
}

func TestAnObjectDefinedTwiceOutsideAChartNamesBothPlaces(t *testing.T) {
	check := func(docs ...string) error {
		out := Output{Objects: parse(t, docs...)}
		if err := Place(out, bundle.Options{}, "other", nil); err != nil {
			t.Fatal(err)
		}
		_, err := Distinct(Input{Dir: "."}, out)
		return err
	}
	wantError(t, check(object("Pod", "a"), object("Pod", "a")+elsewhere), "a.yaml:6: Pod other/a is already defined at a.yaml:1")
	wantError(t, check(hook("name: a", "test"), hook("name: a", "test")), "already defined")
	unnamed := hook("generateName: a-", "test")
	if err := check(object("Pod", "a"), hook("name: a", "pre-install"), hook("name: a", "pre-delete"), unnamed, unnamed); err != nil {
		t.Errorf("hooks that do not collide: %v", err)
	}
}
