package health

import (
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

var web = model.Ref{Group: "apps", Version: "v1", Kind: "Deployment", Namespace: "shop", Name: "web-1"}

func TestDifferencesNameFieldsAndNoValues(t *testing.T) {
	for _, c := range []struct {
		live, want string
		how        Comparison
		fields     string
	}{
		{"a: {b: 1, added: 2}", "a: {b: 1}", Declared, ""},
		{"a: {b: 1, added: 2}", "a: {b: 1}", Whole, "a.added"},
		{"a: [{b: x}, {b: z}], c: 1", "a: [{b: x}, {b: secret}], c: 2", Declared, "a[1].b c"},
		{"a: [1, 2]", "a: [1]", Declared, "a"},
		{"a: text", "a: {b: 1}", Declared, "a"},
		{"", "a: {}, b: []", Declared, ""},
		{"status: {a: 1}, metadata: {generation: 2}", "status: {a: 2}, metadata: {generation: 3}", Whole, ""},
		{"cpu: 500m, b: {c: 1}", "cpu: 0.5, b: null, d: false", Declared, "b cpu d"},
		{"cpu: 500m, b: {c: 1}", "cpu: 0.5, b: null, d: false", Lenient, ""},
		{"size: 2Gi, flag: true, name: a", "size: 1024Mi, flag: false, name: b", Lenient, "flag name size"},
	} {
		if got := strings.Join(Tolerance(nil).Fields(web, object(t, c.live), object(t, c.want), c.how), " "); got != c.fields {
			t.Errorf("{%s} against {%s}: got %q, want %q", c.live, c.want, got, c.fields)
		}
	}
}

func TestComparePatchesHideOnlyWhatTheyName(t *testing.T) {
	const all = "a/b list[0].c z"
	pointers := func(p ...string) bundle.ComparePatch { return bundle.ComparePatch{JSONPointers: p} }
	operation := func(op string) bundle.ComparePatch {
		return bundle.ComparePatch{Operations: []bundle.Operation{{Op: op, Path: "/z"}}}
	}
	z := []string{"/z"}
	for _, c := range []struct {
		patch bundle.ComparePatch
		want  string
	}{
		{pointers("/a~1b"), "list[0].c z"},
		{pointers("/list/0/c"), "a/b z"},
		{pointers("list/0"), "a/b z"},
		{pointers("", "/", "/list/9", "/list/-1", "/z/deeper", "/absent/deeper"), all},
		{operation("remove"), "a/b list[0].c"},
		{operation("ignore"), all},
		{bundle.ComparePatch{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: "web-1", JSONPointers: z}, "a/b list[0].c"},
		{bundle.ComparePatch{APIVersion: "v1", JSONPointers: z}, all},
		{bundle.ComparePatch{Kind: "Service", JSONPointers: z}, all},
		{bundle.ComparePatch{Namespace: "other", JSONPointers: z}, all},
		{bundle.ComparePatch{Name: "web", JSONPointers: z}, all},
	} {
		live, want := object(t, "a/b: 1, list: [{c: 1}], z: 1"), object(t, "a/b: 2, list: [{c: 2}], z: 2")
		if got := strings.Join(Tolerance{c.patch}.Fields(web, live, want, Whole), " "); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.patch, got, c.want)
		}
	}
}

func TestIgnoreLetsMatchingObjectsBeAbsent(t *testing.T) {
	for name, want := range map[string]bool{"": true, "web": true, `^web-\d$`: true, "^db": false, "(": false} {
		if got := (Tolerance{{Name: name, Operations: []bundle.Operation{{Op: "ignore"}}}}).MayBeAbsent(web); got != want {
			t.Errorf("name %q: got %v", name, got)
		}
	}
	if (Tolerance{{Operations: []bundle.Operation{{Op: "remove", Path: "/spec"}}}}).MayBeAbsent(web) {
		t.Error("a remove operation let the object be absent")
	}
}
