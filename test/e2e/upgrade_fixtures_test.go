package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/testenv"
)

var captureWith = flag.String("capture-with", "", "write the upgrade test's fixtures anew, with the release's programs in this folder")

// capture has a release's programs deploy two commits, and writes down all that they have stored.
func (u *upgrade) capture(programs, dir string) {
	t := u.t
	u.Bin = &testenv.Installation{Receiver: filepath.Join(programs, "receiver"), Worker: filepath.Join(programs, "worker")}
	for _, c := range []*cluster{u.canary, u.prod} {
		u.apply(u.Object("Cluster", c.Name, labels{"stage": c.Name}, map[string]any{"kubeConfigSecret": "kubeconfig-" + c.Name}))
	}
	u.apply(u.GitRepo("shop", "paths: [apps/*]", "targets: [{clusterName: canary}]") + u.GitRepo("staged", "paths: [staged]", everyCluster))
	first := u.Repo.Commit(merged(app("db", "1"), app("web", "1"), app("old", "1"), chart("apps/hooked"), chart("apps/capable"), files{
		"apps/db/extra.yaml":               configMap("extra", "1"),
		"apps/web/fleet.yaml":              "dependsOn: [{name: shop-apps-db}]\n",
		"apps/hooked/fleet.yaml":           "helm: {releaseName: hooked}\n",
		"apps/hooked/templates/hook.yaml":  jobYAML("migrate", "job:1", spentHook("pre-install,pre-upgrade", 0)),
		"apps/capable/fleet.yaml":          "helm: {releaseName: capable}\n",
		"apps/capable/templates/apis.yaml": configMap("apis", "{{ .Capabilities.APIVersions.Has `apps/v1` }}"),
		"apps/tuned/fleet.yaml":            toleratingFleetYAML,
		"apps/tuned/all.yaml":              toleratedObjects("a", "seed", "one", "job:1"),
		"staged/staged.yaml":               configMap("staged", "1"),
	}))
	u.start()
	u.AwaitReady("shop", first)
	u.AwaitReady("staged", first)
	u.canary.actAsOperator()
	u.Push(merged(app("db", "2"), files{
		"apps/hooked/values.yaml": "value: two\n",
		"staged/staged.yaml":      configMap("staged", "2"),
		"staged/fleet.yaml": `rolloutStrategy:
  partitions:
  - {name: canary, clusterName: canary, maxUnavailable: 0}
  - {name: production, clusterName: prod, requireApproval: true}
`,
	}))
	u.awaitAsCaptured()
	u.awaitOutput("gitrepo shop", u.Repo.Head(), "Ready")
	u.canary.nextChecks(2)
	u.awaitNoJobs()
	u.Worker.Kill()

	for name, text := range (files{
		"history.txt":     strings.Join(u.historyEvents(), ""),
		"repository.txt":  u.Repo.Git("fast-export", "main") + "\n",
		"redis.yaml":      u.dumpRedis(),
		"resources.jsonl": u.dumpObjects("default", "clusters.pushboat.dev,gitrepos"),
		"canary.jsonl":    u.dumpObjects("canary", "configmaps,secrets,deployments,jobs"),
		"prod.jsonl":      u.dumpObjects("prod", "configmaps,secrets,deployments,jobs"),
	}) {
		for _, pair := range u.addresses() {
			text = strings.ReplaceAll(text, pair[1], pair[0])
		}
		writeFiles(t, dir, files{name: text})
	}
}

// restore puts the fixtures into git, the API server and Redis.
func (u *upgrade) restore(dir string) {
	t := u.t
	fixture := func(name string) string {
		text := readFile(t, filepath.Join(dir, name))
		for _, pair := range u.addresses() {
			text = strings.ReplaceAll(text, pair[0], pair[1])
		}
		return text
	}
	git := exec.CommandContext(t.Context(), testenv.Program(t, "git"), "fast-import", "--quiet")
	git.Dir, git.Env, git.Stdin = u.Repo.Dir, []string{"HOME=" + t.TempDir()}, strings.NewReader(fixture("repository.txt"))
	if output, err := git.CombinedOutput(); err != nil {
		t.Fatalf("git fast-import: %v: %s", err, output)
	}
	u.Repo.ForcePush("main")
	u.restoreObjects(fixture("resources.jsonl") + fixture("canary.jsonl") + fixture("prod.jsonl"))
	u.restoreRedis(fixture("redis.yaml"))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// unpackedRelease is the key under which a fixture holds a Helm release's JSON, in place of its Secret's data.
const unpackedRelease = "unpackedRelease"

// dumpObjects returns one object on each line.
func (u *upgrade) dumpObjects(namespace, kinds string) string {
	t := u.t
	var list unstructured.UnstructuredList
	must(t, list.UnmarshalJSON([]byte(u.kubectl("", "get", kinds, "--namespace", namespace, "--show-managed-fields", "--output", "json"))))
	var lines bytes.Buffer
	for _, o := range list.Items {
		if o.GetName() == "kube-root-ca.crt" { // every cluster makes its own
			continue
		}
		if stored, isRelease, _ := unstructured.NestedString(o.Object, "data", "release"); isRelease {
			unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, base64.NewDecoder(base64.StdEncoding, strings.NewReader(stored))))
			must(t, err)
			release, err := io.ReadAll(unzipped)
			must(t, err)
			o.Object[unpackedRelease] = json.RawMessage(release)
			delete(o.Object, "data")
		}
		for _, field := range []string{"uid", "resourceVersion", "creationTimestamp"} {
			unstructured.RemoveNestedField(o.Object, "metadata", field)
		}
		must(t, json.NewEncoder(&lines).Encode(o.Object))
	}
	return lines.String()
}

func (u *upgrade) restoreObjects(lines string) {
	t, ctx := u.t, u.t.Context()
	for line := range strings.Lines(lines) {
		o := &unstructured.Unstructured{}
		must(t, o.UnmarshalJSON([]byte(line)))
		if release, isRelease := o.Object[unpackedRelease]; isRelease {
			var packed bytes.Buffer
			zip := gzip.NewWriter(&packed)
			must(t, json.NewEncoder(zip).Encode(release))
			must(t, zip.Close())
			o.Object["stringData"] = map[string]any{"release": base64.StdEncoding.EncodeToString(packed.Bytes())}
			delete(o.Object, unpackedRelease)
		}
		resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
		objects := u.server.Dynamic.Resource(resource).Namespace(o.GetNamespace())
		created, err := objects.Create(ctx, o, metav1.CreateOptions{})
		must(t, err)
		if resource.Group == "pushboat.dev" {
			created.Object["status"] = o.Object["status"]
			_, err = objects.UpdateStatus(ctx, created, metav1.UpdateOptions{})
			must(t, err)
		}
		// Creating it has made this test the manager of every field.
		managers, err := json.Marshal(map[string]any{"metadata": map[string]any{"managedFields": o.GetManagedFields()}})
		must(t, err)
		_, err = objects.Patch(ctx, o.GetName(), "application/merge-patch+json", managers, metav1.PatchOptions{})
		must(t, err)
	}
}

// binaryPrefix starts a word of a Redis command that is not text.
const binaryPrefix = "base64:"

// dumpRedis returns the commands that would make the data again, less the workers' own reports.
func (u *upgrade) dumpRedis() string {
	t, ctx, rdb := u.t, u.t.Context(), u.Redis.Client()
	keys, err := rdb.Keys(ctx, "*").Result()
	must(t, err)
	var commands [][]string
	add := func(words ...string) {
		for i, word := range words {
			if !utf8.ValidString(word) || strings.Contains(word, "\x00") {
				words[i] = binaryPrefix + base64.StdEncoding.EncodeToString([]byte(word))
			}
		}
		commands = append(commands, words)
	}
	for _, key := range slices.Sorted(slices.Values(keys)) {
		switch kind := rdb.Type(ctx, key).Val(); {
		case key == storedPrefix+"queue:workers" || strings.HasPrefix(key, storedPrefix+"queue:done:"):
		case kind == "string":
			add("SET", key, rdb.Get(ctx, key).Val())
		case kind == "hash":
			for _, field := range slices.Sorted(slices.Values(rdb.HKeys(ctx, key).Val())) {
				add("HSET", key, field, rdb.HGet(ctx, key, field).Val())
			}
		case kind == "set":
			add(append([]string{"SADD", key}, rdb.SMembers(ctx, key).Val()...)...)
		case kind == "list":
			add(append([]string{"RPUSH", key}, rdb.LRange(ctx, key, 0, -1).Val()...)...)
		case kind == "zset":
			for _, z := range rdb.ZRangeWithScores(ctx, key, 0, -1).Val() {
				add("ZADD", key, fmt.Sprintf("%.0f", z.Score), fmt.Sprint(z.Member))
			}
		case kind == "stream":
			for _, entry := range rdb.XRange(ctx, key, "-", "+").Val() {
				words := []string{"XADD", key, entry.ID}
				for field, value := range entry.Values {
					words = append(words, field, fmt.Sprint(value))
				}
				add(words...)
			}
			for _, group := range rdb.XInfoGroups(ctx, key).Val() {
				add("XGROUP", "CREATE", key, group.Name, group.LastDeliveredID, "MKSTREAM")
			}
		default:
			t.Fatalf("%s is of type %q", key, kind)
		}
	}
	var text strings.Builder
	for _, words := range commands {
		for i, word := range words {
			words[i] = "'" + strings.ReplaceAll(word, "'", "''") + "'"
			if strings.Contains(word, "\n") {
				words[i] = fmt.Sprintf("%q", word)
			}
		}
		fmt.Fprintf(&text, "- [%s]\n", strings.Join(words, ", "))
	}
	return text.String()
}

func (u *upgrade) restoreRedis(text string) {
	t, ctx, rdb := u.t, u.t.Context(), u.Redis.Client()
	var commands [][]string
	must(t, yaml.Unmarshal([]byte(text), &commands))
	for _, words := range commands {
		var args []any
		for _, word := range words {
			if encoded, binary := strings.CutPrefix(word, binaryPrefix); binary {
				data, err := base64.StdEncoding.DecodeString(encoded)
				must(t, err)
				word = string(data)
			}
			args = append(args, word)
		}
		must(t, rdb.Do(ctx, args...).Err())
	}
	// Everything is due, whatever this machine's clock says.
	const due = storedPrefix + "queue:due"
	must(t, rdb.ZUnionStore(ctx, due, &redis.ZStore{Keys: []string{due}, Weights: []float64{0}}).Err())
}
