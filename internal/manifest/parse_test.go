package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kyaml "sigs.k8s.io/yaml"
)

const (
	first  = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  text: |\n    é\n    ---\n"
	second = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n"
	clean  = first + "---\n" + second
)

func mustParse(t *testing.T, text string) []Object {
	t.Helper()
	objects, warnings, err := Parse("f.yaml", []byte(text))
	if err != nil || len(warnings) > 0 {
		t.Fatalf("Parse: %v, warnings %v", err, warnings)
	}
	return objects
}

// utf16 encodes the clean file.
func utf16(t *testing.T, order unicode.Endianness, bom unicode.BOMPolicy) string {
	t.Helper()
	text, err := unicode.UTF16(order, bom).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestFileThatIsNotTextIsAnErrorThatNamesTheCause(t *testing.T) {
	marked := utf16(t, unicode.LittleEndian, unicode.UseBOM)
	for name, c := range map[string]struct{ text, want string }{
		"UTF-16LE, no mark":      {utf16(t, unicode.LittleEndian, unicode.IgnoreBOM), "f.json: the file has NUL bytes"},
		"UTF-16BE, no mark":      {utf16(t, unicode.BigEndian, unicode.IgnoreBOM), "f.json: the file has NUL bytes"},
		"UTF-32":                 {"\xff\xfe\x00\x00a\x00\x00\x00", "f.json: the file has NUL bytes"},
		"zeroed by a crash":      {"\x00\x00\x00\x00", "f.json: the file has NUL bytes"},
		"UTF-16, cut short":      {marked[:len(marked)-1], "f.json: the file is not valid UTF-16"},
		"UTF-16, half of a pair": {marked + "#\x00\x00\xd8\n\x00", "f.json: the file is not valid UTF-16"},
		"Latin-1":                {strings.Replace(clean, "é", "\xe9", 1), "f.json:6: the file is not valid UTF-8"},
		"Latin-1 after a mark":   {"\uFEFF# caf\xe9\n", "f.json:1: the file is not valid UTF-8"},
		"Latin-1 in JSON":        {`{"apiVersion":"v1","kind":"A","metadata":{"name":"a"},"text":"caf` + "\xe9\"}", "f.json:1: the file is not valid UTF-8"},
		"git-crypt":              {"\x00GITCRYPT\x00\x9c", "f.json: the file is encrypted"},
	} {
		if _, _, err := Parse("f.json", []byte(c.text)); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
	if got := mustParse(t, second+"text: \uFFFD\n")[0].Object["text"]; got != "\uFFFD" {
		t.Errorf("a replacement character that the file really holds became %q", got)
	}
}

func TestFilesAsPeopleSaveThemReadLikeTheCleanFile(t *testing.T) {
	const jsonA = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"text":"\u00e9\n---\n"}}`
	const jsonB = "{\n\t\"apiVersion\":\"v1\",\"kind\":\"ConfigMap\",\"metadata\":{\"name\":\"b\"}}"
	want := mustParse(t, clean)
	for name, c := range map[string]struct {
		text  string
		lines [2]int
	}{
		"BOM":         {"\uFEFF" + clean, [2]int{1, 9}},
		"joined BOMs": {"\uFEFF" + first + "---\n\uFEFF" + second, [2]int{1, 9}},
		"UTF-16LE":    {utf16(t, unicode.LittleEndian, unicode.UseBOM), [2]int{1, 9}},
		"UTF-16BE":    {utf16(t, unicode.BigEndian, unicode.UseBOM), [2]int{1, 9}},
		"CRLF":        {strings.ReplaceAll(clean, "\n", "\r\n"), [2]int{1, 9}},
		"empty docs":  {"---\n# note\n---\n" + clean + "--- # end\n\n---", [2]int{4, 12}},
		"end markers": {"%YAML 1.2\n---\n" + first + "...\n" + second + "...\n", [2]int{3, 11}},
		"JSON stream": {jsonA + "\n\n" + jsonB, [2]int{1, 3}},
		"List":        {"apiVersion: v1\nkind: List\nitems:\n- " + jsonA + "\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}", [2]int{4, 5}},
		"typed List":  {"apiVersion: v1\nkind: ConfigMapList\nitems:\n- " + jsonA + "\n- metadata: {name: b}", [2]int{4, 5}},
		"merge": {"kind: List\nx: &x {apiVersion: v1, kind: ConfigMap, metadata: {name: c}}\nitems:\n- " + jsonA +
			"\n- <<: *x\n  metadata: {name: b}", [2]int{4, 5}},
	} {
		t.Run(name, func(t *testing.T) {
			got := mustParse(t, c.text)
			if len(got) != 2 {
				t.Fatalf("got %d objects", len(got))
			}
			for i := range got {
				if !reflect.DeepEqual(got[i].Object, want[i].Object) || got[i].Line != c.lines[i] {
					t.Errorf("got %v at line %d, want %v at line %d", got[i].Object, got[i].Line, want[i].Object, c.lines[i])
				}
			}
		})
	}
}

func TestValuesAreTypedAsKubernetesTypesThem(t *testing.T) {
	for _, value := range []string{
		"yes", "No", "on", "y", "'yes'", "!!str on", "!!bool yes", "true", "tRue", "~", "null", "", "0644", "0o17", "089", "0x1F", "0b11",
		"1_000", "+1", "-0", "1.0", "1.10", "1e6", "1e30", ".5", "9007199254740993", "18446744073709551615", "12:30", "2024-01-02",
		"2024-01-02T03:04:05Z", "!!binary aGk=", "!!float 1", "!custom x", "=", "<<", "|-\n  no", "{on: 1, 80: x, 1.5: z}", "{a: 1, a: 2}",
		"[&a {x: 1, z: 1}, &b {x: 2, w: 2}, {<<: [*a, *b], z: 3}, {x: 5, <<: *a}]",
	} {
		text := second + "value: " + value + "\n"
		converted, err := kyaml.YAMLToJSON([]byte(text))
		var want map[string]any
		if err := errors.Join(err, kjson.Unmarshal(converted, &want)); err != nil {
			t.Fatal(err)
		}
		if got := mustParse(t, text)[0].Object; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, want %#v", value, got["value"], want["value"])
		}
	}
}

func TestSyntaxErrorIsTheParsersOwnWithoutValues(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb: c: d\nz: 1\n":          "f.yaml:2: invalid YAML: mapping values",
		"a: 1\nb\nc: 1\nd: 1\n":          "f.yaml:2: invalid YAML: could not find expected ':'",
		"a: 1\nb: \"open\nc: 1\nd: 1\n":  "f.yaml:2: invalid YAML: found unexpected end of stream",
		"a:\n  b: 1\n  c: 2\n d: 3\n":    "invalid YAML: did not find expected key",
		"a:\n  - b\n  - c\n  d: 3\n":     "invalid YAML: did not find expected '-'",
		"a:\n  b: 1\n\tc: 2\n":           "indent with spaces",
		"a: 1\nb: [1, 2\nc: 1\nd: 1\n":   "invalid YAML: did not find expected ','",
		"  a: 1\nb: 2\nc: 3\n":           "invalid YAML: did not find expected <document start>",
		"a: 1\nb: \x01\nc: 1\n":          "f.yaml: invalid YAML: control characters",
		"a: 1\nb: *hunter2\nc: 1\n":      "f.yaml: invalid YAML: unknown anchor referenced",
		"a: 1\nb: !!int hunter2\nc: 1\n": "f.yaml:2: cannot decode !!str as a !!int",
	} {
		if _, _, err := Parse("f.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestErrorsGiveTheTrueLine(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for _, c := range []struct {
		text    string
		line    int // within text
		message string
	}{
		{"a: 1\nb: {{ .x }}\n", 2, "template"},
		{"a: 1\nb: .inf\n", 2, "quote it"},
		{"a: &a [*a]\n", 1, "limit"},
		{bomb, 1, "aliases expand past the limit"},
		{"# note\ndata: {}\n", 2, "no kind"},
		{"- 1\n", 1, "no kind"},
		{"kind: Pod\nmetadata: {name: a}\n", 1, "no apiVersion"},
		{"apiVersion: v1\nkind: Pod\n", 1, "no metadata.name"},
		{"apiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}\n", 1, "generateName is not supported"},
		{"apiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: 12}\n", 1, "namespace must be text"},
		{"apiVersion: v1\nkind: Pod\nmetadata: {name: a, labels: {v: 1}}\n", 1, `"v" in metadata.labels`},
		{"kind: List\nitem: []\n", 1, "items"},
		{"kind: List\nitems:\n- metadata: {name: a}\n", 3, "no kind"},
		{second + second, 5, `"---" missing`},
	} {
		objects, _, err := Parse("f.yaml", []byte(second+"---\n"+c.text))
		if p, _ := errors.AsType[Problem](err); objects != nil || p.File != "f.yaml" || p.Line != c.line+4 || !strings.Contains(p.Message, c.message) {
			t.Errorf("%.40q: got %v, want line %d and %q", c.text, err, c.line+4, c.message)
		}
	}
}

func TestPastedTextIsNamedAsTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n\tb: 1": "not tabs", "```yaml\na: 1\n```": "Markdown fence", "a:\u00A01\nb: 2": "line 1 has a no-break space",
	} {
		if _, _, err := Parse("a.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestOnlyAFileWithoutObjectsIsSkipped(t *testing.T) {
	for _, text := range []string{"", "# note\n", "replicas: 2\n", `[{"op": "add"}]`, "apiVersion: v2\nname: chart\n"} {
		if objects, warnings, err := Parse("f.yaml", []byte(text)); len(objects) > 0 || len(warnings) != 1 || err != nil {
			t.Errorf("%q: got %v, %v, %v", text, objects, warnings, err)
		}
	}
	if _, _, err := Parse("f.yaml", []byte("apiVersion: v1\nknid: Pod\nmetadata: {name: a}\n")); err == nil {
		t.Error("an object that lost its kind was skipped")
	}
}

func TestANamedKindEndingInListIsAnObject(t *testing.T) {
	if got := mustParse(t, "apiVersion: example.com/v1\nkind: AllowList\nmetadata: {name: a}\nitems: []\n"); len(got) != 1 {
		t.Errorf("got %d objects", len(got))
	}
}

func TestObjectsSurviveJSON(t *testing.T) {
	want := mustParse(t, clean+"spec: {big: 9007199254740993, half: 0.5, none: null, list: []}\n")
	data, err := json.Marshal(want)
	var got []Object
	if err := errors.Join(err, json.Unmarshal(data, &got)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}

func FuzzParseGivesWholeObjectsOrALocatedError(f *testing.F) {
	f.Add(clean)
	f.Add("kind: List\nitems: [&a {kind: A, apiVersion: v1, metadata: {name: a}}, {<<: *a}]")
	f.Fuzz(func(t *testing.T, text string) {
		objects, _, err := Parse("f.yaml", []byte(text))
		if p, _ := errors.AsType[Problem](err); err != nil && p.File != "f.yaml" {
			t.Errorf("no file in %v", err)
		}
		for _, o := range objects {
			if o.DeepCopy().GetName() == "" {
				t.Errorf("no name in %v", o.Object)
			}
		}
	})
}
