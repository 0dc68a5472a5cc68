package bundle

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// repo builds a tree from names and contents. "-> target" makes a link.
func repo(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for pair := range slices.Chunk(pairs, 2) {
		fsys[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
		if target, ok := strings.CutPrefix(pair[1], "-> "); ok {
			fsys[pair[0]] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
	}
	return fsys
}

func discover(fsys fs.FS, paths ...string) Scan {
	return Discover(fsys, Scope{RepoName: "shop", Paths: paths})
}

func names(s Scan) string {
	var all []string
	for _, b := range s.Bundles {
		all = append(all, b.Name)
	}
	return strings.Join(all, " ")
}

func only(t *testing.T, s Scan) Bundle {
	t.Helper()
	if len(s.Bundles) != 1 {
		t.Fatalf("got bundles %q and errors %v, want one bundle", names(s), s.Errors)
	}
	return s.Bundles[0]
}

func wantFiles(t *testing.T, b Bundle, want string) {
	t.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(b.Files)), " "); got != want || len(b.Errors) > 0 {
		t.Errorf("got files %s and errors %v\nwant files %s", got, b.Errors, want)
	}
}

func wantProblem(t *testing.T, problems []Problem, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(problems), want) {
		t.Errorf("got %v, want %q", problems, want)
	}
}

func TestNamesAreFleets(t *testing.T) {
	for _, c := range [][3]string{
		{"shop", ".", "shop"},
		{"shop", "/apps/web/", "shop-apps-web"},
		{"shop", "apps/My_App", "shop-apps-my-app-eb192234"},
		{"opni-fleet-examples", "fleets/opni-ui-plugin-operator-crd", "opni-fleet-examples-fleets-opni-ui-plugin-opera-021f7"},
		{"platform", "clusters/production/monitoring/metrics/exporters/node", "platform-clusters-production-monitoring-metrics-4ca47"},
		{"platform", "clusters/production/eu_west/observability/prometheus", "platform-clusters-production-eu-west-observabil-fb481"}, //nolint:misspell // The name is cut short.
	} {
		file, _ := Join(strings.TrimLeft(c[1], "/"), "a.yaml")
		b := only(t, Discover(repo(file, ""), Scope{RepoName: c[0], Paths: []string{c[1]}}))
		if b.Name != c[2] || ReleaseName(b.Name, Options{}) != c[2] {
			t.Errorf("%s: got bundle %s and release %s, want %s", c[1], b.Name, ReleaseName(b.Name, Options{}), c[2])
		}
	}
}

func TestPathsFindBundles(t *testing.T) {
	fsys := repo(
		"apps/web/a.yaml", "", "apps/web/db/fleet.yml", "name: db", "apps/web/db/a.yaml", "",
		"apps/group/one/fleet.yaml", "", "apps/group/one/a.yaml", "", "apps/group/README.md", "",
		"apps/lone/fleet.yaml", "", "apps/docs/README.md", "", "apps/file.txt", "", ".git/fleet.yaml", "", ".git/a.yaml", "",
		"current", "-> apps/group/one")
	for _, c := range []struct{ paths, want, problem string }{
		{"apps/*", "db shop-apps-group-one shop-apps-web", ""},
		{"apps/web apps/w* apps/web/db", "db shop-apps-web", ""},
		{"a*/group", "shop-apps-group-one", ""},
		{"current", "shop-current", ""},
		{"/", "db shop shop-apps-group-one", ""},
		{"", "db shop shop-apps-group-one", ""},
		{"apps/group apps/wbe", "shop-apps-group-one", `"apps/wbe" matches no folder`},
		{"apps/docs", "", "holds no bundle"},
		{"apps/lone", "", "holds no bundle"},
		{"apps/file.txt", "", "matches no folder"},
		{".git", "", "matches no folder"},
		{"apps/[", "", "syntax error"},
		{"../x", "", "leaves the repository"},
	} {
		s := discover(fsys, strings.Split(c.paths, " ")...)
		if names(s) != c.want || (c.problem == "") != (len(s.Errors) == 0) {
			t.Errorf("%s: got %q and errors %v, want %q", c.paths, names(s), s.Errors, c.want)
		}
		wantProblem(t, s.Errors, c.problem)
	}
}

func TestBundlesListReplacesPaths(t *testing.T) {
	s := Discover(repo("kustomize/a.yaml", "", "kustomize/envs/dev.yaml", "namespace: dev", "kustomize/n/fleet.yaml", "", "kustomize/n/a.yaml", ""),
		Scope{RepoName: "shop", Paths: []string{"gone"}, Bundles: []Entry{{Base: "/kustomize", Options: "envs/dev.yaml"}, {Base: "typo"}}})
	b := only(t, s)
	if b.Name != "shop-kustomize-envs-dev" || b.Config.Namespace != "dev" || len(s.Errors) != 1 {
		t.Errorf("got %+v and errors %v", b, s.Errors)
	}
	wantFiles(t, b, "kustomize/a.yaml")
	wantProblem(t, s.Errors, `"typo"`)
}

// failing is a stand-in for a damaged repository, where one path cannot be read.
type failing struct {
	fs.ReadLinkFS
	name string
}

func (f failing) Open(name string) (fs.File, error) {
	if name == f.name {
		return nil, fs.ErrPermission
	}
	return f.ReadLinkFS.Open(name)
}

func TestAReadErrorNeverLooksLikeAbsence(t *testing.T) {
	fsys := repo("apps/a/fleet.yaml", "name: custom", "apps/a/x/a.yaml", "", "apps/b/b.yaml", "", "apps/b/.fleetignore", "")
	for _, name := range append(slices.Collect(maps.Keys(fsys)), ".", "apps", "apps/a", "apps/a/x", "apps/b") {
		s := discover(failing{fsys, name}, "apps/*")
		broken := slices.ContainsFunc(s.Bundles, func(b Bundle) bool { return len(b.Errors) > 0 })
		if len(s.Errors) == 0 && (names(s) != "custom shop-apps-b" || !broken) {
			t.Errorf("with %s unreadable: got %+v", name, s)
		}
	}
}

func TestABrokenFleetYAMLCannotRenameItsBundleUnnoticed(t *testing.T) {
	contents := map[string]bool{}
	for text, name := range map[string]string{"name: custom\nhelm: [": "custom", "name: Not Valid": "shop", "name: [a]": "shop", "- a": "shop"} {
		s := discover(repo("fleet.yaml", text, "a.yaml", ""))
		if b := only(t, s); b.Name != name || len(b.Errors) == 0 || len(s.Errors) == 0 || contents[b.Content] {
			t.Errorf("%q: got %+v", text, s)
		}
		contents[s.Bundles[0].Content] = true
	}
	if s := discover(repo("fleet.yaml", "namespace: [a]", "a.yaml", "")); len(s.Errors) > 0 || len(only(t, s).Errors) != 1 {
		t.Errorf("a fault that leaves the name alone: got %+v", s)
	}
}

func TestBundlesWithOneNameAreBothBroken(t *testing.T) {
	s := discover(repo("a/b/x.yaml", "", "a-b/x.yaml", ""), "a/b", "a-b")
	wantProblem(t, s.Bundles[0].Errors, "in a/b is also named")
	wantProblem(t, s.Bundles[1].Errors, "in a-b is also named")
}

func TestHiddenIgnoredAndNestedFilesAreLeftOut(t *testing.T) {
	b := only(t, discover(repo(
		".fleetignore", "a.yaml", "app/fleet.yaml", "", "app/a.yaml", "", "app/.env", "", "app/.hidden/a.yaml", "",
		"app/.fleetignore", "\uFEFF# note\r\n*.md  \r\ntmp/*\r\nsub/b.yaml\r\nend\\ \r\n", "app/sub/x.md", "", "app/sub/tmp/a.yaml", "", "app/tmp", "",
		"app/end ", "", "app/sub/.fleetignore", "c.yaml", "app/sub/b.yaml", "", "app/sub/c.yaml", "", "app/z/c.yaml", "", "app/nested/fleet.yaml", ""), "app"))
	wantFiles(t, b, "app/a.yaml app/sub/b.yaml app/tmp app/z/c.yaml")
	wantProblem(t, b.Warnings, `app/.fleetignore:4: "sub/b.yaml"`)
}

func TestContentFollowsOnlyTheFilesInUse(t *testing.T) {
	for kustomization, wantChange := range map[string]bool{"resources: [a.yaml]": false, "resources: [nested/b.yaml]": true} {
		content := func(nested string) string {
			return discover(repo("kustomization.yaml", kustomization, "a.yaml", "", "nested/fleet.yaml", "", "nested/b.yaml", nested)).Bundles[0].Content
		}
		if changed := content("a: 1") != content("a: 2"); changed != wantChange {
			t.Errorf("%s: content changed: %v", kustomization, changed)
		}
	}
}

func TestLinksMustStayInTheRepository(t *testing.T) {
	wantFiles(t, only(t, discover(repo("app/x/a.yaml", "", "app/link", "-> x", "app/b.txt", "-> link/a.yaml"), "app")), "app/b.txt app/link/a.yaml app/x/a.yaml")
	for target, want := range map[string]string{
		"..": "loop", "../../x": "leaves the repository", "/x": "leaves the repository", "../.git/config": "leaves the repository",
		"link": "loop", ".": "loop", "gone": "does not exist",
	} {
		wantProblem(t, only(t, discover(repo("app/a.yaml", "", "other.yaml", "", ".git/config", "", "app/link", "-> "+target), "app")).Errors, want)
	}
}

func TestLinksWithinTheRepositoryAreFollowed(t *testing.T) {
	shared := repo("lib/crds/c.yaml", "", "lib/t.yaml", "", "lib/db/Chart.yaml", chartYAML("db", ""), "lib/db/templates", "-> ../crds",
		"base/fleet.yaml", "", "base/b.yaml", "", "base/nested/fleet.yaml", "", "base/nested/n.yaml", "")
	for want, files := range map[string]fstest.MapFS{
		"app/Chart.yaml app/charts/db/Chart.yaml app/charts/db/templates/c.yaml app/crds/c.yaml app/templates/t.yaml": repo(
			"app/Chart.yaml", chartYAML("web", "{name: db, repository: 'https://example.com'}"),
			"app/crds", "-> ../lib/crds", "app/templates/t.yaml", "-> ../../lib/t.yaml", "app/charts/db", "-> ../../lib/db"),
		"app/chart/Chart.yaml app/chart/templates/c.yaml": repo("app/fleet.yaml", "helm: {chart: chart}", "app/chart", "-> ../lib/db"),
		"app/base/b.yaml app/t.yaml":                      repo("app/t.yaml", "-> ../lib/t.yaml", "app/base", "-> ../base"),
	} {
		maps.Copy(files, shared)
		b := only(t, discover(files, "app"))
		if wantFiles(t, b, want); len(b.Unvendored) > 0 {
			t.Errorf("%v would be downloaded", b.Unvendored)
		}
	}
}

func TestLinksCannotMultiplyABundlePastItsLimit(t *testing.T) {
	files := repo("app/fleet.yaml", "", "app/start", "-> ../0", "30/a.yaml", "")
	for i := range 30 {
		next := fmt.Sprintf("-> ../%d", i+1)
		maps.Copy(files, repo(fmt.Sprintf("%d/a", i), next, fmt.Sprintf("%d/b", i), next))
	}
	wantProblem(t, only(t, discover(files, "app")).Errors, "limit of 20000 files")
}

func TestALocalChartMayLieElsewhereInTheRepository(t *testing.T) {
	with := func(chart string) Bundle {
		return only(t, discover(repo("app/fleet.yaml", "helm:\n  chart: "+chart, "web/Chart.yaml", "", "web/fleet.yaml", "",
			"web/templates/fleet.yaml", "", "web/charts/db/fleet.yaml", "", "web/charts/db/Chart.yaml", "", "web/demo/fleet.yaml", "", "web/demo/a.yaml", ""), "app"))
	}
	wantFiles(t, with("../web"), "web/Chart.yaml web/charts/db/Chart.yaml web/templates/fleet.yaml")
	wantProblem(t, with("../wbe").Errors, `app/fleet.yaml:2: helm.chart: "../wbe" is not a folder with a Chart.yaml`)
	wantProblem(t, with("../../web").Errors, "leaves the repository")
	wantFiles(t, with("oci://charts.invalid/web"), "")
}

func TestAnOversizedFileIsRefused(t *testing.T) {
	fsys := fstest.MapFS{"a.yaml": {Data: make([]byte, MaxFileSize+1)}}
	wantProblem(t, only(t, discover(fsys)).Errors, "a.yaml: the file is larger than the limit of 32 MiB")
}

func FuzzFleetignoreNeverLosesTheBundleSilently(f *testing.F) {
	f.Add("*.md\ndir/*\n[a\\ ")
	f.Fuzz(func(t *testing.T, text string) {
		if s := discover(repo(".fleetignore", text, "dir/a.yaml", "")); len(s.Bundles)+len(s.Errors) == 0 {
			t.Error("neither a bundle nor an error")
		}
	})
}

func TestAMistypedChartIsAFaultAndNoRemoval(t *testing.T) {
	for _, options := range []string{"hlem: {chart: oci://charts.example.com/web}", "helm:\nrepo: https://charts.example.com\nchart: web", "helm: {chrat: oci://charts.example.com/web}"} {
		b := only(t, discover(repo("web/fleet.yaml", options), "*"))
		wantProblem(t, b.Errors, "unknown key")
		wantProblem(t, b.Errors, "nothing to deploy")
	}
	wantProblem(t, only(t, discover(repo("web/fleet.yaml", "targets: [{clusterName: a, kustomize: {dir: ../typo}}]"), "*")).Errors, "nothing to deploy")
	for _, options := range []string{"imageScans: [{image: web}]", "owner: {team: shop}"} {
		if s := discover(repo("fleet.yaml", options, "web/fleet.yaml", "", "web/a.yaml", "")); names(s) != "shop-web" {
			t.Errorf("%s: got the bundles %s", options, names(s))
		}
	}
}
