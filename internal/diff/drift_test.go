package diff

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/redact"
)

func TestDriftShowsNoValueThatHasNotDrifted(t *testing.T) {
	for name, c := range map[string]struct{ live, repaired, want string }{
		"another manager's key":  {`{data: {a: theirs, b: edited}}`, `{data: {a: theirs, b: git}}`, " data:\n-  b: edited\n+  b: git\n"},
		"a variable":             {`{env: [{name: A, value: theirs}, {name: B, value: x}]}`, `{env: [{name: A, value: theirs}, {name: B, value: z}]}`, " env:\n - name: B\n-  value: x\n+  value: z\n"},
		"a variable that's gone": {`{env: [{name: A, value: theirs}]}`, `{env: [{name: B, value: z}, {name: A, value: theirs}]}`, " env:\n+- name: B\n+  value: z\n - name: A\n"},
		"the last one is gone":   {`{env: [{name: A, value: theirs}]}`, `{env: [{name: A, value: theirs}, {name: B}]}`, "-env: []\n+env:\n+- name: B\n"},
		"arguments":              {`{args: [a, b]}`, `{args: [a, c]}`, " args:\n - a\n-- b\n+- c\n"},
		"one name twice": {
			`{mounts: [{name: A, path: one}, {name: A, path: edited}]}`, `{mounts: [{name: A, path: one}, {name: A, path: git}]}`,
			" mounts:\n - name: A\n-  path: edited\n+  path: git\n",
		},
	} {
		var live, repaired unstructured.Unstructured
		if yaml.Unmarshal([]byte(c.live), &live.Object) != nil || yaml.Unmarshal([]byte(c.repaired), &repaired.Object) != nil {
			t.Fatalf("%s does not parse", name)
		}
		if got := NewMasker(&redact.Redactor{}, nil, nil).Drift(&live, &repaired); got != c.want {
			t.Errorf("%s: got\n%swant\n%s", name, got, c.want)
		}
	}
}
