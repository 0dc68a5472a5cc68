package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
)

const containers = "spec: {containers: [{name: a, image: old}, {name: b}]}\n"

func patched(target, patch string) Input {
	return Input{Dir: ".", Options: bundle.Options{YAML: bundle.YAML{Overlays: []string{"x"}}},
		Files: bundle.Files{"a.yaml": []byte(target), "overlays/x/a_patch.yaml": []byte(patch)}}
}

func TestOverlaysAddAndReplaceFilesInOrder(t *testing.T) {
	out := mustRender(t, input(t, map[string]string{
		"app/fleet.yaml": "yaml: {overlays: [two, absent, one]}", "app/a.yaml": object("Pod", "base"),
		"app/overlays/two/a.yaml": object("Pod", "two"), "app/overlays/two/sub/b.yaml": object("Pod", "b"),
		"app/overlays/one/a.yaml": object("Pod", "one"), "app/overlays/one/sub/b_patch.yaml": "metadata: {name: patched}",
		"app/overlays/unused/c.yaml": object("Pod", "c"),
	}))
	wantObjects(t, out.Objects, "one patched")
	if got := out.Objects[0].Source(); got != "app/overlays/one/a.yaml:1" || len(out.Warnings) != 1 {
		t.Errorf("got %s and warnings %v", got, out.Warnings)
	}
}

func TestAPatchWorksByItsShapeAndItsTargetsKind(t *testing.T) {
	pod, image := object("Pod", "a")+containers, "spec: {containers: [{name: a, image: new}]}"
	two := object("Pod", "a") + "spec: {k: 1}\n---\n" + object("Pod", "b") + "spec: {k: 1}"
	for _, c := range [][3]string{
		{pod, image, `[{"containers":[{"image":"new","name":"a"},{"name":"b"}]}]`},
		{object("Custom", "a") + containers, image, `[{"containers":[{"image":"new","name":"a"}]}]`},
		{pod, "\uFEFF- {op: remove, path: /spec/containers/0}\r\n", `[{"containers":[{"name":"b"}]}]`},
		{pod, "spec: {containers: null, k: 9007199254740993, s: 'on'}", `[{"k":9007199254740993,"s":"on"}]`},
		{two, "spec: {k: 2}", `[{"k":2},{"k":1}]`},
		{two, "metadata: {name: b}\nspec: {k: 2}", `[{"k":1},{"k":2}]`},
		{two, "# nothing", `[{"k":1},{"k":1}]`},
	} {
		var specs []any
		for _, o := range mustRender(t, patched(c[0], c[1])).Objects {
			specs = append(specs, o.Object["spec"])
		}
		if got, _ := json.Marshal(specs); string(got) != c[2] {
			t.Errorf("%q: got %s, want %s", c[1], got, c[2])
		}
	}
}

func TestAFaultyPatchIsAnError(t *testing.T) {
	var doubling strings.Builder
	fmt.Fprintf(&doubling, "- {op: add, path: /spec/text, value: %s}\n", strings.Repeat("a", 1<<20))
	for i := range 40 {
		fmt.Fprintf(&doubling, "- {op: copy, from: /spec, path: /spec/c%d}\n", i)
	}
	for patch, want := range map[string]string{
		"[{op: remove, path: /absent}]":  "overlays/x/a_patch.yaml: cannot patch a.yaml",
		"text":                           "must be a map",
		"a: 1\nb: c: d":                  "overlays/x/a_patch.yaml:2: invalid YAML",
		"{kind: null, apiVersion: null}": "no kind",
		"metadata: null":                 "a.yaml: after its patches",
		doubling.String():                "exceeding the limit",
	} {
		_, err := Render(t.Context(), patched(object("Pod", "a")+containers, patch), nil)
		wantError(t, err, want)
	}
	in := patched("", "a: b")
	delete(in.Files, "a.yaml")
	_, err := Render(t.Context(), in, nil)
	wantError(t, err, "there is no a.yaml to patch")
}

func TestAliasesAreLimitedAcrossFiles(t *testing.T) {
	in := Input{Dir: ".", Files: bundle.Files{}}
	for i := range 20 {
		in.Files[fmt.Sprint(i, ".yaml")] = []byte(object("Pod", "a") + "a: &a " + strings.Repeat("x", 30_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]")
	}
	_, err := Render(t.Context(), in, nil)
	wantError(t, err, "expands past the limit")
}

func FuzzAPatchNeverLosesAnObjectSilently(f *testing.F) {
	for _, seed := range []string{
		"spec: {containers: [{name: a, $patch: delete}]}", "$patch: delete", "{$retainKeys: [spec]}", "{kind: List, items: []}",
		`[{op: move, from: /spec, path: /a}, {op: replace, path: "", value: []}]`, "[{op: test, path: /kind}]",
	} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, patch string, builtIn bool) {
		kind := map[bool]string{true: "Pod", false: "Custom"}[builtIn]
		out, err := Render(t.Context(), patched(object(kind, "a")+containers, patch), nil)
		problem, located := errors.AsType[bundle.Problem](err)
		switch {
		case err != nil && (!located || !strings.HasSuffix(problem.File, ".yaml")):
			t.Errorf("got %#v", err)
		case err == nil && len(out.Objects) == 0 && !strings.Contains(patch, "List"):
			t.Errorf("the object is gone, with warnings %v", out.Warnings)
		}
	})
}
