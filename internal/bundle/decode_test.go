package bundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
)

const everyKindOfKey = `NAME: web
defaultnamespace: shop
keepResources: yes
labels: {}
helm:
  version: 1.10
  values: {Big: 1000000, none: null, empty: {}, list: [], flag: on}
  valuesFrom: [{secretKeyRef: {name: a}}]
targetCustomizations:
- &all {name: all, clusterSelector: {}, helm: {values: {}}, namespaceLabels: {tier: 1}}
- {<<: *all, name: second, doNotDeploy: true}
rolloutStrategy: {maxUnavailable: 0, autoPartitionSize: 10%, partitions: [{clusterGroup: a, maxUnavailable: 1}]}
`

func TestKeysAreReadAsTheirAuthorMeantThem(t *testing.T) {
	o := parseOptions("fleet.yaml", []byte(everyKindOfKey))
	c := o.config
	values := map[string]any{"Big": 1e6, "none": nil, "empty": map[string]any{}, "list": []any{}, "flag": true}
	if c.Name != "web" || c.DefaultNamespace != "shop" || !c.KeepResources || c.Helm.Version != "1.10" || !reflect.DeepEqual(c.Helm.Values, values) {
		t.Errorf("got %+v", c)
	}
	if second := c.TargetCustomizations[1]; second.Name != "second" || second.ClusterSelector == nil || second.NamespaceLabels["tier"] != "1" {
		t.Errorf("got %+v", second)
	}
	if r := c.RolloutStrategy; r.MaxUnavailable.String() != "0" || r.AutoPartitionSize.String() != "10%" || r.Partitions[0].ClusterGroup != "a" {
		t.Errorf("got %+v", r)
	}
	if len(o.errors) != 0 || len(o.warnings) != 0 {
		t.Errorf("got errors %v and warnings %v", o.errors, o.warnings)
	}
}

func TestProblemsInFleetYAMLGiveTheirLine(t *testing.T) {
	for _, c := range []struct {
		text, want string
		fatal      bool
	}{
		{"helm:\n  vaules: {}", `:2: unknown key "helm.vaules" is ignored; the nearest known key is "helm.values"`, false},
		{"targetNamespace: a", `Namespace"`, false},
		{"releaseName: a", `"helm.releaseName"`, false},
		{strings.Repeat("odd: 1\n", 500), "only the first 100 problems", false},
		{"namespace: a\nNamespace: b", ":2: namespace replaces the same key on line 1", false},
		{"name: a\n---\nname: b", ":3: only the first", false},
		{"name: a\nimageScans: [{image: a}]", ":2: imageScans is not supported", false},
		{"rolloutStrategy:\n  maxUnavailable: -1", ":2: rolloutStrategy.maxUnavailable must not be negative", true},
		{"rolloutStrategy:\n  autoPartitionSize: half", `:2: rolloutStrategy.autoPartitionSize "half" must be a whole number`, true},
		{"rolloutStrategy:\n  maxUnavailablePartitions: 150%", ":2: rolloutStrategy.maxUnavailablePartitions", true},
		{"rolloutStrategy:\n  maxNew: 0", ":2: rolloutStrategy.maxNew must be at least 1", true},
		{"rolloutStrategy:\n  partitions:\n  - clusterName: a\n    soak: 10", `:4: rolloutStrategy.partitions[0].soak "10" must be a duration`, true},
		{"rolloutStrategy:\n  partitions:\n  - name: canary", ":3: rolloutStrategy.partitions[0] has no criteria", false},
		{"namespaceLabels:\n  pod-security.kubernetes.io/enforce: privileged", ":2: namespaceLabels.pod-security.kubernetes.io/enforce is ignored", false},
		{"targets:\n- clusterName: a\n  helm:\n    maxHistory: 3", ":4: targets[0].helm.maxHistory is ignored", false},
		{"targetCustomizations:\n- name: a", ":2: targetCustomizations[0] has no criteria", false},
		{"targetCustomizations:\n- clusterName: a\n  namespace: A", `:3: targetCustomizations[0].namespace "A" must be`, true},
		{"overrideTargets:\n- clusterSelector:\n    matchExpressions:\n    - {key: a, operator: Is}", `:4: overrideTargets[0].clusterSelector.matchExpressions[0] is invalid`, true},
		{"targets:\n- clusterGroupSelector:\n    matchLabels:\n      a%d: b", `:4: targets[0].clusterGroupSelector.matchLabels.a%d is invalid`, true},
		{"\ntargetCustomizationMode: all", `:2: targetCustomizationMode "all" must be`, true},
		{"dependsOn:\n- name: a\n- {}", ":3: dependsOn[1] is skipped: it has neither a name nor a selector", false},
		{"dependsOn:\n- name: a\n  acceptedStates:\n  - Modified\n  - Drifted\n  - Fine", `:6: dependsOn[0].acceptedStates[2] "Fine"`, true},
		{"helm:\n  valuesFrom:\n  - secretKeyRef: {key: a}", ":3: helm.valuesFrom[0] needs", true},
		{"downstreamResources:\n- {kind: Pod, name: a}", ":2: downstreamResources[0] needs", true},
		{"helm:\n  maxHistory: many", ":2: helm.maxHistory must be a whole number", true},
		{"helm:\n  values: [a]", ":2: helm.values must be a map", true},
		{"helm:\n  releaseName: " + strings.Repeat("a", 54), "at most 53", true},
		{"name: a\nnamespace: A_b", `:2: namespace "A_b" must be`, true},
	} {
		o := parseOptions("fleet.yaml", []byte(c.text))
		if fatal := len(o.errors) > 0; fatal != c.fatal {
			t.Errorf("%q: got errors %v", c.text, o.errors)
		}
		wantProblem(t, append(o.errors, o.warnings...), c.want)
	}
}

func TestAnUnknownKeyGetsOnlyAdviceThatFits(t *testing.T) {
	for text, want := range map[string]string{
		"clusterGroup: a": `; it belongs at "targetCustomizations[].clusterGroup"`,
		"values: {}":      `; it belongs at "helm.values"`,
		"targets: [{clusterName: a, overlays: a}]": `; it belongs at "targets[0].yaml.overlays"`,
		"dependsOn: [{name: a, matchLabels: {}}]":  `; it belongs at "dependsOn[0].selector.matchLabels"`,
		"maxUnavailable: 1":                        `; it belongs at "rolloutStrategy.maxUnavailable"`,
		"helm: {defaultNamespace: a}":              "; it belongs at the top of the file",
		"helm: {namespace: a}":                     "; it belongs at the top of the file",
		"branch: main":                             "; it belongs in the GitRepo",
		"hlem: {}":                                 `; the nearest known key is "helm"`,
		"helm: {timeout: 5}":                       `; the nearest known key is "helm.timeoutSeconds"`,
		"valueFiles: []":                           `; the nearest known key is "helm.valuesFiles"`,
		"owner: a":                                 "",
		"helm: {wait: true}":                       "",
	} {
		warnings := parseOptions("fleet.yaml", []byte(text)).warnings
		if len(warnings) != 1 || !strings.HasSuffix(warnings[0].Message, " is ignored"+want) {
			t.Errorf("%s: got %v, want %q", text, warnings, want)
		}
	}
}

func TestEmptyAndHonouredKeysAreNotReported(t *testing.T) {
	o := parseOptions("fleet.yaml", []byte("paused: false\ntargetCustomizations: []\ndiff: {comparePatches: []}\nyaml:\n"+
		"helm: {repo: '', timeoutSeconds: 0, disablePreProcess: true, values: {a: '${HOME}'}}"))
	if len(o.errors)+len(o.warnings) > 0 {
		t.Errorf("got %v and %v", o.errors, o.warnings)
	}
}

func FuzzScansSurviveJSON(f *testing.F) {
	f.Add(everyKindOfKey)
	f.Add("helm: {chart: ., valuesFiles: [a.yaml, fleet.yaml]}\ntargets: [{clusterName: a, correctDrift: {}, kustomize: {dir: b}}]")
	f.Add("helm: {values: {}}\ndependsOn: []")
	f.Fuzz(func(t *testing.T, text string) {
		want := discover(repo("fleet.yaml", text, "a.yaml", ""))
		for i := range want.Bundles {
			want.Bundles[i].Files = nil
		}
		data, err := json.Marshal(want)
		var got Scan
		if err := errors.Join(err, json.Unmarshal(data, &got)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v (%v)\nwant %+v", got, err, want)
		}
		if again, _ := json.Marshal(discover(repo("fleet.yaml", text, "a.yaml", ""))); !bytes.Equal(again, data) {
			t.Errorf("a second scan gave %s, the first %s", again, data)
		}
	})
}
