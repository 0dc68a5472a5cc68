package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
)

const configMapYAML = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"

func TestGitAddressesAreSplitAsKustomizeSplitsThem(t *testing.T) {
	for ref, want := range map[string]string{
		"https://git.invalid/org/repo//a/b?ref=v1":                         "https://git.invalid/org/repo a/b v1",
		"https://git.invalid/org/sub/repo.git/a/?version=v":                "https://git.invalid/org/sub/repo.git a v",
		"https://git.invalid/org/repo.git//a?version=1&ref=v1+b&timeout=9": "https://git.invalid/org/repo.git a v1+b",
		"http://git.invalid:81/org/repo/a/b":                               "http://git.invalid:81/org/repo a/b ",
		"https://git.invalid/org/repo?ref=team%2Ftopic":                    "https://git.invalid/org/repo . team/topic",
		"https://me@git.invalid/org/project/_git/repo/a":                   "https://me@git.invalid/org/project/_git/repo a ",
		"github.com/org/repo/a/b?ref=main":                                 "https://github.com/org/repo a/b main",
		"github.com:org/repo":                                              "https://github.com/org/repo . ",
		"git@github.com/org/repo/a":                                        "git@github.com:org/repo a ",
		"git::https://git.invalid/org/repo.git":                            "https://git.invalid/org/repo.git . ",
		"ssh://git@git.invalid:22/org/repo//a":                             "ssh://git@git.invalid:22/org/repo a ",
		"git@git.invalid:org/repo.git/a?ref=v1":                            "git@git.invalid:org/repo.git a v1",
		"git@git.invalid:/srv/repo.git":                                    "git@git.invalid:/srv/repo.git . ",
		"ssh://git@github.com:org/repo//d":                                 "ssh://git@github.com/org/repo d ",
		"ssh://git@github.com:22/org/repo//d":                              "ssh://git@github.com:22/org/repo d ",
	} {
		r, err := parseRemote(ref, UseComponent)
		if err != nil || r.File != nil || r.Base.URL+" "+r.Base.Dir+" "+r.Base.Ref != want {
			t.Errorf("%s: got %+v (%v), want %s", ref, r.Base, err, want)
		}
	}
	for _, ref := range []string{"https://git.invalid/repo", "https://git.invalid/org/repo//../a", "https://git.invalid/org/%2e%2e/b.git", "git://git.invalid/a/b"} {
		if r, err := parseRemote(ref, UseComponent); err == nil {
			t.Errorf("%s: got %+v", ref, r.Base)
		}
	}
}

func TestMessagesShowNoCredentialsOfAURL(t *testing.T) {
	for ref, want := range map[string]string{
		"https://me:secret@git.invalid/a/b?token=secret&ref=v1": "https://git.invalid/a/b?ref=v1",
		"git::https://secret@git.invalid/a/b":                   "git::https://git.invalid/a/b",
		"https://me:se/cr?et@git.invalid/a/b":                   "https://git.invalid/a/b",
		"https:/me:secret@git.invalid/a/b":                      "https://git.invalid/a/b",
		"ssh://me:secret@git.invalid/a/b":                       "ssh://git.invalid/a/b",
		"ssh://git@git.invalid/a/b":                             "ssh://git@git.invalid/a/b",
		"git@git.invalid:a/b?sshkey=secret":                     "git@git.invalid:a/b",
		"https://cdn.invalid/repo@v1/a.yaml":                    "https://cdn.invalid/repo@v1/a.yaml",
	} {
		if got := withoutSecrets(ref); got != want {
			t.Errorf("%s: got %s, want %s", ref, got, want)
		}
	}
}

// TestNoRemoteReferenceIsLeftForKustomize covers every field: a build is refused until its references are local.
func TestNoRemoteReferenceIsLeftForKustomize(t *testing.T) {
	for _, field := range fileFieldsInUse {
		b := withReference(t, field, "HTTPS://git.invalid/org/repo")
		if refs := b.Downloads(Options{}); len(b.Errors) > 0 || len(refs) != 1 || !b.MayDownload() {
			t.Fatalf("%s: got the downloads %v and the errors %v", field, refs, b.Errors)
		}
		if _, err := LoadKustomization(b.Files, "app"); err == nil || !strings.Contains(err.Error(), "has not been downloaded") {
			t.Errorf("%s: before the download, got %v", field, err)
		}
		files, err := Localize(b.Files, "app", func(r Remote) (Fetched, error) {
			if r.File == nil {
				return Fetched{Base: Files{KustomizationFile: []byte("kind: Component")}}, nil
			}
			return Fetched{File: []byte("# nothing")}, nil
		}, nil)
		if err == nil {
			_, err = LoadKustomization(files, "app")
		}
		if err != nil {
			t.Errorf("%s: %v", field, err)
		}
	}
}

func TestABundleWithoutRemotesIsStoredAsBefore(t *testing.T) {
	b := only(t, discover(repo("app/kustomization.yaml", "resources: [a.yaml]", "app/a.yaml", configMapYAML), "app"))
	stored, err := json.Marshal([]any{b, ChartRef{Chart: "app", Local: true}})
	if err != nil || strings.Contains(strings.ToLower(string(stored)), "kustomization") || b.MayDownload() {
		t.Errorf("got %s (%v)", stored, err)
	}
}

func TestRemoteBasesAreBounded(t *testing.T) {
	base := func(n int) string { return fmt.Sprintf("git@git.invalid:org/r%d", n) }
	var many []string
	for n := range MaxRemotes + 1 {
		many = append(many, base(100+n))
	}
	for want, resources := range map[string]func(calls int) string{
		"form a cycle":          func(calls int) string { return base(calls % 2) },
		"deeper than the limit": base,
		"leaves the repository": func(int) string { return "../app/secret.yaml" },
		"100 remote references": func(calls int) string { return map[int]string{1: strings.Join(many, ", ")}[calls] },
	} {
		calls := 0
		var fetch Fetch
		fetch = func(Remote) (Fetched, error) {
			calls++
			return Fetched{Base: Files{KustomizationFile: []byte("resources: [" + resources(calls) + "]")}, Next: fetch}, nil
		}
		files := Files{"app/kustomization.yaml": []byte("resources:\n- " + base(0)), "app/secret.yaml": []byte(configMapYAML)}
		_, err := Localize(files, "app", fetch, nil)
		if p, _ := errors.AsType[Problem](err); p.File != "app/kustomization.yaml" || p.Line != 2 || !strings.Contains(p.Message, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDownloadsAreNoPartOfAChart(t *testing.T) {
	files, err := Localize(Files{ChartFile: []byte("name: a"), KustomizationFile: []byte("resources: [https://files.invalid/a.yaml]")}, ".",
		func(Remote) (Fetched, error) { return Fetched{File: []byte(configMapYAML)}, nil }, nil)
	if err != nil {
		t.Fatal(err)
	}
	if chart, err := files.Chart("."); len(files) != 3 || len(chart) != 2 {
		t.Errorf("the chart has %d of %d files (%v)", len(chart), len(files), err)
	}
}
