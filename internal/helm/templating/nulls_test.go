package templating

import (
	"encoding/json"
	"testing"
)

// Each expected text is what that version's `helm template` printed for this chart.
func TestNullRulesGiveTheValuesOfOtherHelmVersions(t *testing.T) {
	const subchartValues = "{top: null, erase: 1, m: {z: null, erase: 1}}"
	files := map[string][]byte{}
	for name, text := range map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: p, version: 1.0.0, dependencies: [{name: a, version: 1.0.0}, {name: b, version: 1.0.0}]}",
		"values.yaml": "{top: null, t2: null, m: {z: null, k: 1, deep: {z: null}}, l: [{z: null}, null], global: {z: null}," +
			" a: {erase: null, m: {erase: null}}, b: {erase: null, m: {erase: null}}}",
		"templates/x.yaml":              "{kind: X, apiVersion: v1, metadata: {name: x}, v: {{ toJson .Values }} }",
		"charts/a/Chart.yaml":           "{apiVersion: v2, name: a, version: 1.0.0, dependencies: [{name: g, version: 1.0.0}]}",
		"charts/a/values.yaml":          subchartValues,
		"charts/a/charts/g/Chart.yaml":  "{apiVersion: v2, name: g, version: 1.0.0}",
		"charts/a/charts/g/values.yaml": subchartValues,
		"charts/b/Chart.yaml":           "{apiVersion: v2, name: b, version: 1.0.0}",
		"charts/b/values.yaml":          subchartValues,
	} {
		files[name] = []byte(text)
	}
	given := map[string]any{"a": map[string]any{"u": 1}, "t2": nil, "m": map[string]any{"un": nil}}
	for rule, want := range map[NullRule]string{
		EarlyHelm3Nulls: `{"a":{"g":{"erase":1,"global":{"z":null},"m":{"erase":1}},"global":{"z":null},"m":{},"u":1},"b":{"global":{"z":null},"m":{}},` +
			`"global":{"z":null},"l":[{"z":null},null],"m":{"deep":{"z":null},"k":1,"un":null,"z":null},"top":null}`,
		Helm4Nulls: `{"a":{"g":{"erase":1,"global":{"z":null},"m":{"erase":1,"z":null}},"global":{"z":null},"m":{"z":null},"u":1},` +
			`"b":{"erase":1,"global":{},"m":{"erase":1}},"global":{},"l":[{"z":null},null],"m":{"deep":{},"k":1,"un":null}}`,
	} {
		out, err := Template(Input{Files: files, ReleaseName: "x", Values: given, Nulls: rule}, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(out.Objects[0].Object["v"]); string(got) != want {
			t.Errorf("%s:\n got %s\nwant %s", rule, got, want)
		}
	}
}
