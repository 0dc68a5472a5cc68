package config

import (
	"slices"
	"strings"
	"testing"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(repo("c", "x"), ""), "\x00") + "\x00"
	s := read(t, map[string]string{
		"windows.YML":  "\uFEFF" + strings.ReplaceAll(repo("a", "x"), "\n", "\r\n"),
		"markers.yaml": "# note\n---\n---\n" + repo("b", "x") + "...\n---",
		"utf16.yaml":   utf16,
		"json.yaml":    `{"apiVersion":"pushboat.dev/v1alpha1","kind":"GitRepo","metadata":{"name":"d"},"spec":{"repo":"r","branch":"x"}}`,
		"empty.yaml":   "", "comment.yaml": "# later\n",
		".#a.yaml": "[", "a.yaml~": "[", "README.md": "[", "old.yaml/a.yaml": "[",
		"kubeconfig.yaml":    "apiVersion: v1\nkind: Config # mine\nclusters: []\n",
		"kubeconfig2.yaml":   `{"apiVersion": "v1", "kind": "Config"}`,
		"kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\npatches:\n- target:\n    kind: GitRepo\n",
	})
	if got := branches(s); got != "a@x b@x c@x d@x" || len(s.Warnings) > 0 {
		t.Errorf("got %q, with warnings %q", got, s.Warnings)
	}
}

func TestWhatIsIgnoredIsReported(t *testing.T) {
	s := read(t, map[string]string{
		"a.yaml": "apiVersion: fleet.cattle.io/v1alpha1\nkind: Bundle\nmetadata: {name: b}\n",
		"b.yaml": "ApiVersion: pushboat.dev/v1alpha1\nKind: GitRepo\n",
	})
	if len(s.Warnings) != 2 || !strings.Contains(s.Warnings[0], "a.yaml:1: Bundle") || !strings.Contains(s.Warnings[1], "b.yaml") {
		t.Errorf("got %q", s.Warnings)
	}
}

const exported = `apiVersion: v1
kind: List
metadata: {resourceVersion: ""}
items:
- apiVersion: fleet.cattle.io/v1alpha1
  kind: GitRepo
  metadata:
    name: shop
    creationTimestamp: "2024-05-01T10:00:00Z"
    finalizers: [fleet.cattle.io/gitrepo-finalizer]
    generation: 3
    resourceVersion: "81"
    managedFields:
    - {manager: rancher, operation: Update, fieldsType: FieldsV1, fieldsV1: {"f:spec": {".": {}}}}
  spec:
    repo: https://git.example/shop
    branch: main
    pollingInterval: 1m0s
    correctDrift: {}
    imageScanCommit: {authorEmail: "", authorName: ""}
    targets:
    - clusterSelector:
        matchExpressions: [{key: provider, operator: NotIn, values: [harvester]}]
  status: {commit: abc, display: {readyBundleDeployments: 1/1}}
- apiVersion: fleet.cattle.io/v1alpha1
  kind: Cluster
  metadata: {name: eu, creationTimestamp: null}
  spec: {clientID: abc, kubeConfigSecret: eu, agentEnvVars: [{name: A, value: b}], redeployAgentGeneration: -1}
  status: {agent: {lastSeen: null}}
`

func TestFleetExportsAreAccepted(t *testing.T) {
	s := read(t, map[string]string{"a.yaml": exported})
	if branches(s) != "shop@main" || s.Cluster(name("eu")) == nil || len(s.Warnings) > 0 {
		t.Errorf("got %q, %v and %q", branches(s), s.ClusterNames(), s.Warnings)
	}
}

func TestFaultsNameTheirPlaceAndNoSecret(t *testing.T) {
	spec := func(lines string) string { return object("GitRepo", "a", "spec:\n  repo: r\n  "+lines) }
	secret := func(lines string) string { return object("Secret", "s", lines) }
	for _, c := range []struct{ text, line, want string }{
		{spec("brnach: x"), "6", `GitRepo default/a: unknown field "spec.brnach"`},
		{spec("Branch: x"), "6", `"spec.Branch"`},
		{spec("targets:\n  - name: a\n  - clusterSelector:\n      matchLabel: {a: b}"), "9", `"spec.targets[1].clusterSelector.matchLabel"`},
		{strings.Replace(exported, "branch:", "brunch:", 1), "17", `"spec.brunch"`},
		{spec("branch: 1.10"), "6", "spec.branch must be text: put it in quotes"},
		{spec("paths: apps"), "6", "spec.paths must be a list"},
		{spec(`paused: "true"`), "6", "spec.paused must be true or false"},
		{spec("pollingInterval: 60"), "6", "spec.pollingInterval must be a duration"},
		{spec("caBundle: -----BEGIN"), "6", "spec.caBundle"},
		{spec("targets: [{clusterSelector: {matchExpressions: [{key: a, operator: Is}]}}]"), "1", "spec.targets[0].clusterSelector"},
		{object("GitRepo", "a", "spec: {}"), "1", "spec.repo is required"},
		{repo("Shop", "x"), "1", "metadata.name"},
		{repo("a", "x") + "---\n" + repo("a", "z"), "8", "already defined"},
		{strings.Replace(exported, "kind: GitRepo", "kind: Gitrepo", 1), "5", "unknown kind Gitrepo"},
		{"apiVersion: fleet.cattle.io/v1\nkind: Cluster\nmetadata: {name: a}", "1", "unknown kind Cluster"},
		{"apiVersion: fleet.cattle.io/v1\nkind: Policy\nmetadata: {name: a}", "1", "Policy or GitRepoRestriction of"},
		{"apiVersion: fleet.cattle.io/v1\nkind: GitRepoRestriction\nmetadata: {name: a}", "1", "unknown kind GitRepoRestriction"},
		{object("Cluster", "a", "spec: {kubeConfigFile: a, kubeConfigSecret: b}"), "1", "keep one"},
		{secret("data:\n  token: hunter-2"), "5", "data.token is not base64"},
		{secret("stringData:\n  token: [hunter2]"), "5", "stringData.token is not a string"},
		{secret("stringData: hunter2"), "4", "stringData must be a map"},
		{secret("stringData: {token:hunter2}"), "4", "space missing"},
		{secret("stringData:\n  token: !!int hunter2"), "5", "cannot decode"},
		{secret("stringdata:\n  token: hunter2"), "4", `"stringdata"`},
	} {
		_, err := OpenFolder(write(t, t.TempDir(), map[string]string{"a.yaml": c.text}))
		if err == nil || !strings.Contains(err.Error(), "a.yaml:"+c.line+":") || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("got %v, want line %s and %q, for\n%s", err, c.line, c.want, c.text)
		}
	}
}

func TestFileThatCannotBeReadIsAFaultWhateverItSeemsToHold(t *testing.T) {
	for text, want := range map[string]string{
		object("Secret", "s", "stringData:\n  token: *hunter2"):     "unknown anchor",
		strings.Join(strings.Split(repo("a", "x"), ""), "\x00"):     "NUL bytes",
		"kind: Config\n---\n{kind: GitRepo, metadata: {name: a}}\n": "has no apiVersion",
		"kind: Kustomization\nresources: [\n":                       "invalid YAML",
	} {
		_, err := OpenFolder(write(t, t.TempDir(), map[string]string{"a.yaml": text}))
		if err == nil || !strings.Contains(err.Error(), "a.yaml") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("got %v, want %q, for %q", err, want, text)
		}
	}
}

func TestSecretValuesAreListedAndNeverHashed(t *testing.T) {
	with := func(password string) *Snapshot {
		return read(t, map[string]string{
			"a.yaml": object("Secret", "s", "data: {plain: ZGVjb2RlZAo=}\nstringData: {username: someone, value: 'user: {token: "+password+"}'}"),
			"b.yaml": object("GitRepo", "b", "spec: {repo: 'https://me:"+password+"%21@git.example/b'}"),
			"d.yaml": object("Secret", "d", "stringData: {bearerToken: whole, secrets-path.yaml: 'apps: {bearerToken: nested}'}"),
			"c.yaml": object("GitRepo", "c", "spec: {repo: 'https://a-token-of-twenty-bytes@git.example/c'}"),
		})
	}
	s := with("hunter2")
	values := s.SecretValues()
	for _, want := range []string{"decoded", "whole", "nested", "hunter2", "hunter2!", "hunter2%21", "a-token-of-twenty-bytes"} {
		if !slices.Contains(values, want) {
			t.Errorf("%q is not among %q", want, values)
		}
	}
	if slices.Contains(values, "someone") || s.Hash != with("hunter3").Hash {
		t.Error("a user's name is hidden, or a password is hashed")
	}
}

func TestKubeconfigSecretStaysInItsNamespace(t *testing.T) {
	s := read(t, map[string]string{
		"a.yaml": object("Cluster", "eu", "spec: {kubeConfigSecret: k, kubeConfigSecretNamespace: other}"),
		"b.yaml": object("Secret", "k, namespace: other", "stringData: {value: text}"),
	})
	if _, err := s.Kubeconfig(s.Cluster(name("eu")), false); err == nil {
		t.Error("another namespace's Secret was used")
	}
	if k, err := s.Kubeconfig(s.Cluster(name("eu")), true); err != nil || string(k.Data) != "text" || k.Trusted {
		t.Errorf("got %+v, %v", k, err)
	}
}
