package prepare

import (
	"reflect"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/render"
)

func TestLeavingOutUnreadFilesChangesNoDigestAndNoObject(t *testing.T) {
	const object, notes = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", "some notes"
	const readsNotes = "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {a: {{ .Files.Get `notes.txt` }} } }"
	downloaded := bundle.Files{"Chart.yaml": []byte("{apiVersion: v2, name: c, version: 1.0.0}"), "templates/a.yaml": []byte(object), "templates/b.yaml": nil}
	if err := downloaded.ObeyHelmIgnore(".", []byte("b.yaml")); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		files     map[string]string
		chart     bundle.Files
		wantSaved int
	}{
		"plain":            {files: map[string]string{"a.yaml": object, "data.json": "[1]"}, wantSaved: len(notes)},
		"names APIs":       {files: map[string]string{"a.yaml": object, "README": "{{ .Capabilities }}"}, wantSaved: len(notes)},
		"downloaded chart": {chart: downloaded, wantSaved: len(notes)},
		"templates":        {files: map[string]string{"templates/b.yaml": readsNotes}},
		"chart":            {files: map[string]string{"Chart.yaml": string(downloaded["Chart.yaml"]), "templates/b.yaml": readsNotes}},
		"kustomization":    {files: map[string]string{"kustomization.yaml": "configMapGenerator: [{name: a, files: [notes.txt]}]"}},
		"ciphertext":       {files: map[string]string{"a.yaml": object, "b.txt": "ENC[AES256_GCM,data:"}},
	} {
		t.Run(name, func(t *testing.T) {
			whole := bundle.Files{"app/notes.txt": []byte(notes)}
			for name, text := range c.files {
				whole["app/"+name] = []byte(text)
			}
			definition := plan.Definition{Dir: "app", Content: whole.Hash()}
			if c.chart != nil {
				definition.Chart, definition.Options.Helm.Chart = c.chart.Hash(), "oci://registry.invalid/c"
			}
			deploy := func(stored []byte) []any {
				files, intact := bundle.DecodeContent(stored, definition.Content)
				b, err := Gather(t.Context(), Target{Namespace: "default", Request: Request{
					Name: "app", Cluster: Offline{}, Secrets: &Secrets{},
					Parts: Parts{Digest: definition.Digest(""), Definition: definition, Files: files, Chart: c.chart},
				}})
				if !intact || err != nil {
					t.Fatalf("intact is %t, and the error %v", intact, err)
				}
				out, err := render.Render(t.Context(), b.Input, nil)
				if err != nil || len(out.Objects) == 0 {
					t.Fatalf("got %v, %v", out, err)
				}
				withIgnored, _ := b.WithIgnored()
				return []any{b.AppliedDigest, b.ReadsAPIs, withIgnored.AppliedDigest, out}
			}
			kept, saved := render.WithoutUnread(whole)
			if saved != c.wantSaved {
				t.Errorf("%d bytes are left out, want %d", saved, c.wantSaved)
			}
			if got, want := deploy(kept.EncodeInPlaceOf(definition.Content)), deploy(whole.Encode()); !reflect.DeepEqual(got, want) {
				t.Errorf("got %v\nwant %v", got, want)
			}
		})
	}
}
