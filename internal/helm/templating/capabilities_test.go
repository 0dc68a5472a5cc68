package templating

import (
	"strings"
	"testing"
)

func TestChartFailsOnlyIfItAsksForAKindOfAnUnknownGroup(t *testing.T) {
	for template, asks := range map[string]bool{
		`{{ .Capabilities.APIVersions.Has "m.example/v1/Gauge" }}`:                          true,
		`{{ $a := .Capabilities.APIVersions }}{{ $a.Has (print "m.example/v1" "/Gauge") }}`: true,
		`{{ has "m.example/v1/Gauge" .Capabilities.APIVersions }}`:                          true,
		`{{ tpl "{{ .Capabilities.APIVersions.Has \"m.example/v1/Gauge\" }}" . }}`:          true,
		`{{ .Capabilities.APIVersions.Has "m.example/v1" }}`:                                false,
		`{{ .Capabilities.APIVersions.Has "m.example/v2/Gauge" }} m.example/v1/Gauge`:       false,
		`{{ has "v1" .Capabilities.APIVersions }} {{ .Capabilities.KubeVersion.Minor }}`:    false,
	} {
		_, err := Template(Input{
			Files:        map[string][]byte{"Chart.yaml": []byte("apiVersion: v2\nname: a\nversion: 1.0.0\n"), "templates/a.yaml": []byte("# " + template)},
			Capabilities: Capabilities{APIVersions: []string{"v1", "m.example/v1"}, Unknown: []string{"m.example/v1"}},
		}, nil)
		if (err != nil) != asks || (asks && !strings.Contains(err.Error(), "discovery of m.example/v1")) {
			t.Errorf("%s: got %v", template, err)
		}
	}
}
