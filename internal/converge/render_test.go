package converge

import (
	"maps"
	"testing"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/render"
)

func configMaps(t *testing.T, names ...string) (objects []manifest.Object) {
	t.Helper()
	for _, name := range names {
		parsed, err := manifest.ParseGenerated("app/"+name+".yaml", []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}}"))
		if err != nil {
			t.Fatal(err)
		}
		objects = append(objects, parsed...)
	}
	return objects
}

func TestAFileThatStopsBeingAManifestDeletesNothing(t *testing.T) {
	var recorded []apply.Entry
	for _, o := range configMaps(t, "a", "b") {
		recorded = append(recorded, apply.Entry{Ref: manifest.RefOf(o.Unstructured)})
	}
	both := map[string]bool{"a.yaml": true, "b.yaml": true, "notes.yaml": false}
	for name, c := range map[string]struct {
		files   map[string]bool // what the record says; the first release kept none
		objects []string
		skipped []manifest.Skipped
		refused bool
	}{
		"the file was removed":             {files: both, objects: []string{"a"}},
		"it is no manifest now":            {files: both, objects: []string{"a"}, skipped: []manifest.Skipped{{File: "app/b.yaml"}}, refused: true},
		"but its object has moved":         {files: both, objects: []string{"a", "b"}, skipped: []manifest.Skipped{{File: "app/b.yaml"}}},
		"other YAML lies beside, as ever":  {files: both, objects: []string{"a"}, skipped: []manifest.Skipped{{File: "app/notes.yaml", Damaged: true}}},
		"other YAML is new":                {files: both, objects: []string{"a"}, skipped: []manifest.Skipped{{File: "app/new.yaml"}}},
		"an unknown file that looks wrong": {objects: []string{"a"}, skipped: []manifest.Skipped{{File: "app/b.yaml", Damaged: true}}, refused: true},
	} {
		r := rendering{Output: render.Output{Objects: configMaps(t, c.objects...), Skipped: c.skipped}, dir: "app"}
		if err := r.checkStillManifests(&apply.Record{Objects: recorded, Files: c.files}); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRecordRemembersWhichFilesHeldObjects(t *testing.T) {
	out := render.Output{Objects: configMaps(t, "a"), CRDs: configMaps(t, "crd"), Skipped: []manifest.Skipped{{File: "app/notes.yaml"}}}
	for isChart, want := range map[bool]map[string]bool{
		false: {"a.yaml": true, "notes.yaml": false},
		true:  {"crd.yaml": true, "notes.yaml": false},
	} {
		if got := (rendering{Output: out, dir: "app", isChart: isChart}).manifestFiles(); !maps.Equal(got, want) {
			t.Errorf("chart %v: got %v, want %v", isChart, got, want)
		}
	}
}

func TestAChartThatTurnsIntoNothingIsNotUninstalled(t *testing.T) {
	release := &apply.Release{Name: "app", Namespace: "shop"}
	for name, c := range map[string]struct {
		rendering rendering
		release   *apply.Release
		refused   bool
	}{
		"no chart and no object":     {release: release, refused: true},
		"a chart that makes nothing": {rendering: rendering{isChart: true}, release: release},
		"plain YAML in its place":    {rendering: rendering{Output: render.Output{Objects: configMaps(t, "a")}}, release: release},
		"it never was a chart":       {},
	} {
		if err := c.rendering.checkStillAChart(&apply.Record{Release: c.release}); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
