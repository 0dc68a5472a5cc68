package prepare

import (
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/render"
)

func TestChartIsSparedTheAPIsOnlyIfItCannotComeToThem(t *testing.T) {
	const asks = `{{ .Capabilities.APIVersions.Has "v1" }}`
	chart := func(template string) render.Input {
		return render.Input{Chart: bundle.Files{bundle.ChartFile: []byte("name: web"), "templates/all.yaml": []byte(template)}}
	}
	inValues, inValuesFrom := chart("{{ tpl .Values.extra . }}"), chart("{{ tpl .Values.extra . }}")
	inValues.Options.Helm.Values = map[string]any{"extra": asks}
	inValuesFrom.ValuesFrom = []render.ValuesSource{{Data: []byte("extra: '" + asks + "'")}}
	for name, c := range map[string]struct {
		in   render.Input
		want apiUse
	}{
		"nowhere":       {chart("{{ tpl .Values.extra . }}"), needsVersion},
		"in a template": {chart(asks), readsAPIs},
		"by index":      {chart(`{{ index . "Capabilities" }}`), mayReachAPIs},
		"by a lookup":   {chart(`{{ tpl (lookup "v1" "ConfigMap" "a" "b").data.text . }}`), mayReachAPIs},
		"in the values": {inValues, mayReachAPIs},
		"in valuesFrom": {inValuesFrom, mayReachAPIs},
	} {
		if got := apiUseOf(c.in); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
