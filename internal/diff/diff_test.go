package diff

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/redact"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(text), u))
	return u
}

func TestMasking(t *testing.T) {
	var credentials redact.Redactor
	credentials.Set([]string{"git-password"})
	mask := NewMasker(&credentials, []string{"first line\nsecond line\n", "4711", "7"}, []string{"postgres", "with-newline\n"})
	text, _ := mask.Compare(nil, parse(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: postgres}, port: 4711, count: 7,
  data: {file: "key:\n  first line\n  second line", url: "postgres:git-password@db:4711", other: "47110 7", trimmed: with-newline, encoded: NDcxMQ==}}`))
	const want = `+apiVersion: v1
+count: '[redacted]'
+data:
+  encoded: '[redacted]'
+  file: |-
+    key:
+      [redacted]
+      [redacted]
+  other: 47110 7
+  trimmed: '[redacted]'
+  url: '[redacted]:[redacted]@db:[redacted]'
+kind: ConfigMap
+metadata:
+  name: postgres
+port: '[redacted]'
`
	if text != want {
		t.Errorf("got\n%s", text)
	}

	const secret = `{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {pushboat.dev/hash: %s}}, data: {%s}}`
	before := parse(t, fmt.Sprintf(secret, "a", "changed: YQ==, gone: Yg==, same: Yw=="))
	text, _ = mask.Compare(before, parse(t, fmt.Sprintf(secret, "b", "changed: ZA==, new: ZQ==, same: Yw==")))
	if !strings.Contains(text, "-  changed: (hidden)\n-  gone: (hidden)\n+  changed: (hidden) (changed)\n+  new: (hidden)\n   same: (hidden)\n") {
		t.Errorf("got\n%s", text)
	}
	if text, differs := mask.Compare(before, parse(t, fmt.Sprintf(secret, "b", "changed: YQ==, gone: Yg==, same: Yw=="))); differs {
		t.Errorf("a mark is a change:\n%s", text)
	}
}

func TestACredentialThatContainsAValueIsMaskedWhole(t *testing.T) {
	var credentials redact.Redactor
	credentials.Set([]string{"postgres-Xk29"})
	value := []string{"postgres"}
	text, name := NewMasker(&credentials, nil, value).Text("postgres-Xk29"), NewMasker(&credentials, value, nil).Name("postgres-Xk29")
	if text != redact.Mask || name != redact.Mask {
		t.Errorf("got %q and %q", text, name)
	}
}

func update(namespace, diff string) Change {
	return Change{Bundle: "web", Step: Upgrade, Objects: []Object{{Ref: model.Ref{Kind: "ConfigMap", Namespace: namespace, Name: "web"}, Action: Update, Diff: diff}}}
}

func TestOnlyEqualChangesAreGrouped(t *testing.T) {
	var c Collector
	long := strings.Repeat("+line\n", maxDiff/4)
	c.Add("a", "eu", update("eu", "+host: db.eu.svc, neutral\n"))
	c.Add("b", "us", update("us", "+host: db.us.svc, neutral\n"))
	c.Add("c", "ap", update("ap", "+host: db.eu.svc, neutral\n"))
	c.Add("d", "shop", update("shop", "+x\n"))
	c.Add("e", "us", update("shop", "+x\n"))
	c.Add("f", "eu", update("eu", long+"+1\n"))
	c.Add("g", "us", update("us", long+"+2\n"))
	c.Add("h", "eu", update("eu", "+eu "+DefaultNamespace+"\n"))
	c.Add("i", "us", update("us", "+"+DefaultNamespace+" us\n"))
	var r Result
	c.Conclude(&r)
	var got []string
	for _, g := range r.Groups {
		got = append(got, strings.Join(g.Clusters, "")+" "+g.Objects[0].Namespace)
	}
	if want := []string{"ab " + DefaultNamespace, "c ap", "de shop", "f eu", "g us", "h eu", "i us"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if !r.Truncated || r.Summary[Update] != 9 || r.Groups[0].Namespaces["b"] != "us" {
		t.Errorf("got %v, %v, %v", r.Truncated, r.Summary, r.Groups[0])
	}
}

func TestLargePreviewsKeepTheirDeletions(t *testing.T) {
	var c Collector
	r := Result{Ref: "```\n# heading"}
	for i := range 200 {
		name := fmt.Sprint("cluster-", i)
		r.Clusters = append(r.Clusters, Cluster{Name: name})
		c.Add(name, "default", update(name, " ```\n+````\r@everyone \x1b[2J\n"+strings.Repeat("+é"+strings.Repeat("x", 99)+"\n", 500)))
	}
	c.Add("cluster-0", "default", Change{Bundle: "z", Step: Uninstall, Objects: []Object{{Ref: model.Ref{Kind: "Pod", Name: "doomed\n@everyone"}, Action: Delete}}})
	c.Conclude(&r)
	data, err := json.Marshal(r)
	must(t, err)
	if len(data) > MaxAnswer || !r.Truncated || r.Outcome != Changed || len(r.Groups) != 201 {
		t.Errorf("got %d bytes, %d groups, %s", len(data), len(r.Groups), r.Outcome)
	}
	if strings.ContainsAny(r.Text(), "\x1b\r") {
		t.Error("control characters reach the terminal")
	}
	for _, groups := range []int{2, 201, 2001} {
		for len(r.Groups) < groups {
			r.Groups = append(r.Groups, r.Groups[1])
		}
		shown := r
		shown.Groups = r.Groups[:groups]
		text, fence := shown.Markdown(), ""
		if len(text) > MaxMarkdown || !strings.Contains(text, "- delete   Pod doomed") || strings.Contains(text, "does not fit") != (groups == 2001) {
			t.Errorf("%d groups: got %d bytes, from %.300s", groups, len(text), text)
		}
		for line := range strings.Lines(text) {
			switch bare := strings.TrimSpace(line); {
			case fence == "" && strings.HasPrefix(line, "```"):
				fence = strings.TrimSuffix(bare, "diff")
			case fence != "" && strings.HasPrefix(bare, fence) && strings.Trim(bare, "`") == "":
				fence = ""
			case fence == "" && (strings.Contains(line, "@") || strings.Contains(line, "heading") || strings.Contains(line, "xxx")):
				t.Fatalf("outside a fence: %q", line)
			}
		}
		if fence != "" {
			t.Error("a fence is left open")
		}
	}
}

func TestCheckoutHoldsTheBundlesAndNothingElse(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	repository := fstest.MapFS{
		"apps/web/kustomization.yaml": file("resources: [../../base]"), "base/kustomization.yaml": file("resources: [cm.yaml]"),
		"base/cm.yaml": file("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"), "apps/db/cm.yaml": {Mode: fs.ModeSymlink, Data: []byte("../../base/cm.yaml")},
		"apps/notes.txt": file("private"), "src/main.go": file("private"), ".git/config": file("private"),
	}
	spec := bundle.Scope{RepoName: "shop", Paths: []string{"apps/*"}}
	want := bundle.Discover(repository, spec)
	repository["apps/db/ignored.yaml"] = file("private")
	packed, err := Pack(repository, spec, map[string]bool{"apps/db/ignored.yaml": true})
	must(t, err)
	files, err := Unpack(packed)
	must(t, err)
	if got := bundle.Discover(files, spec); len(want.Bundles) != 2 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for name, n := range files.(tree) {
		if string(n.data) == "private" {
			t.Errorf("%s was uploaded", name)
		}
	}
	if _, err := files.Open("apps/notes.txt"); !errors.Is(err, errUnread) {
		t.Errorf("a file that was left out reads as %v", err)
	}
	for _, size := range []int{0, 20, len(packed) / 2, len(packed) - 4} {
		if _, err := Unpack(packed[:size]); err == nil {
			t.Errorf("%d of %d bytes passed for a checkout", size, len(packed))
		}
	}
}

func TestBadCheckoutsAreRefused(t *testing.T) {
	for cause, headers := range map[string][]tar.Header{
		"inside the checkout": {{Name: "../a"}},
		"not a file":          {{Name: "a", Typeflag: tar.TypeFifo}},
		"twice":               {{Name: "a"}, {Name: "a/b"}},
		"past the limit":      {{Name: "a", Size: maxUnpacked + 1}},
	} {
		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		archive := tar.NewWriter(zip)
		for _, header := range headers {
			must(t, archive.WriteHeader(&header))
		}
		must(t, zip.Close())
		if _, err := Unpack(packed.Bytes()); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
