package bundle

import (
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"testing"
	"testing/fstest"
)

type contentID [20]byte

func (id contentID) ContentID() [20]byte { return id }

// committed gives each file and folder an id, as git does.
func committed(files fstest.MapFS) fstest.MapFS {
	out := fstest.MapFS{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		out[name] = &fstest.MapFile{Data: files[name].Data, Mode: files[name].Mode, Sys: contentID(sha1.Sum(files[name].Data))}
		for dir := name; dir != "."; {
			dir = path.Dir(dir)
			var sum any
			if out[dir] != nil {
				sum = out[dir].Sys
			}
			out[dir] = &fstest.MapFile{Mode: fs.ModeDir, Sys: contentID(sha1.Sum(fmt.Append(nil, sum, name, *out[name])))}
		}
	}
	return out
}

func TestRediscoverAgreesWithDiscoverAfterAnyEdit(t *testing.T) {
	const object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}"
	pool := repo(
		"apps/a/a.yaml", object, "apps/a/fleet.yaml", "name: same", "apps/a/nested/fleet.yaml", "name: nested", "apps/a/nested/n.yaml", object,
		"apps/b/b.yaml", object, "apps/b/fleet.yaml", "name: same", "apps/b/.fleetignore", "b.yaml\n", "apps/c/sub/c.yaml", "c: 1",
		"apps/k/kustomization.yaml", "resources: [../../base]", "base/kustomization.yaml", "resources: [x.yaml]", "base/x.yaml", "x: 1",
		"apps/h/fleet.yaml", "helm: {chart: ../../charts/h, valuesFiles: [../../values.yaml]}", "values.yaml", "v: 1",
		"charts/h/Chart.yaml", "name: h", "charts/h/templates/t.yaml", "t: 1", "charts/h/templates/u.yaml", "u: 1", "other/o.yaml", "o: 1",
	)
	pool["apps/link"] = &fstest.MapFile{Data: []byte("../other"), Mode: fs.ModeSymlink}
	maps.Copy(pool, repo("apps/c/folder", "-> ../../other", "apps/c/file.yaml", "-> ../../hop", "hop", "-> base/x.yaml",
		"charts/h/.helmignore", "u.yaml"))
	names, reused := slices.Sorted(maps.Keys(pool)), 0
	for _, paths := range [][]string{{"apps/*"}, {"apps"}, {".", "apps/link"}} {
		random, scope := rand.New(rand.NewPCG(1, 2)), Scope{RepoName: "shop", Paths: paths}
		files := maps.Clone(pool)
		var memory Cache
		for step := range 300 {
			switch name := names[random.IntN(len(names))]; {
			case random.IntN(5) == 0:
				delete(files, name)
			case pool[name].Mode == 0:
				files[name] = &fstest.MapFile{Data: fmt.Appendf(slices.Clone(pool[name].Data), "\n# %d\nz%[1]d: 1\n", step)}
			default:
				files[name] = pool[name]
			}
			var scan Scan
			scan, memory = Reading{Stored: func(string) bool { return true }}.Rediscover(committed(files), scope, memory)
			got, _ := json.Marshal(scan)
			if want, _ := json.Marshal(Discover(files, scope)); string(got) != string(want) {
				t.Fatalf("paths %v, step %d:\n got %s\nwant %s", paths, step, got, want)
			}
			for _, b := range scan.Bundles {
				if text, _ := json.Marshal(b); b.Text != "" && b.Text != string(text) {
					t.Fatalf("the text of %s is %s", text, b.Text)
				}
				if b.Files == nil {
					reused++
				}
			}
		}
	}
	if reused < 800 {
		t.Errorf("only %d bundles were spared a reading", reused)
	}
}
