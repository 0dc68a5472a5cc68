package fleetschema

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/bundle"
)

const (
	shipped = "../../docs/fleet.schema.json"
	manual  = "../../docs/fleet-yaml.md"
)

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func validate(t *testing.T, text string) error {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(shipped)
	if err != nil {
		t.Fatal(err)
	}
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return schema.Validate(value)
}

func TestShippedSchemaIsCurrent(t *testing.T) {
	want, err := Generate()
	if err != nil {
		t.Fatal(err)
	}
	if read(t, shipped) != string(want) {
		t.Error("it is stale; run: go run ./cmd/pushboat lint --print-schema > docs/fleet.schema.json")
	}
}

func TestSchemaAgreesWithTheReader(t *testing.T) {
	for text, sound := range map[string]bool{
		"":                            true,
		"helm:\nlabels: {tier: 1}":    true,
		"helm: {values: {a: [null]}}": true,
		"targetCustomizations: [{clusterSelector: {matchLabels: {a: b}}, doNotDeploy: true}]": true,

		"helm: {releaseNme: a}":                                  false,
		"targetNamespace: a":                                     false,
		"keepResources: maybe":                                   false,
		"helm: {timeoutSeconds: 5m}":                             false,
		"helm: {values: [a]}":                                    false,
		"dependsOn: [db]":                                        false,
		"targetCustomizationMode: Some":                          false,
		"targetCustomizations: [{clusterSelector: {env: prod}}]": false,
	} {
		b := bundle.Discover(fstest.MapFS{"fleet.yaml": {Data: []byte(text)}, "a.yaml": {}}, bundle.Scope{RepoName: "r"}).Bundles[0]
		if err := validate(t, text); (err == nil) != sound || (len(b.Errors)+len(b.Warnings) == 0) != sound {
			t.Errorf("%q: the schema says %v, and the reader %v %v", text, err, b.Errors, b.Warnings)
		}
	}
}

func TestExamplesAreValid(t *testing.T) {
	files, _ := filepath.Glob("../../examples/*/fleet.yaml")
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, manual), -1)
	if len(files) == 0 || len(blocks) == 0 {
		t.Fatalf("found %d files and %d blocks", len(files), len(blocks))
	}
	for _, file := range files {
		blocks = append(blocks, []string{file, read(t, file)})
	}
	for _, block := range blocks {
		if err := validate(t, block[1]); err != nil {
			t.Errorf("%s: %v", block[0], err)
		}
	}
}

func TestManualNamesEveryKey(t *testing.T) {
	code := strings.Join(regexp.MustCompile("`[^`\n]+`").FindAllString(read(t, manual), -1), " ")
	for key, description := range descriptions {
		owner, name, _ := strings.Cut(key, ".")
		if description != notSupported && !strings.HasPrefix(owner, "LabelSelector") && !regexp.MustCompile(`\b`+name+`\b`).MatchString(code) {
			t.Errorf("%s does not name %s", manual, key)
		}
	}
}
