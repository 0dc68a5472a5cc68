package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
)

func chartYAML(name, dependencies string) string {
	return "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\ndependencies: [" + dependencies + "]"
}

// pack builds a chart archive as repo builds a tree.
func pack(t *testing.T, pairs ...string) string {
	t.Helper()
	var buf bytes.Buffer
	zw, _ := gzip.NewWriterLevel(&buf, gzip.BestSpeed)
	tw := tar.NewWriter(zw)
	for pair := range slices.Chunk(pairs, 2) {
		header, data := &tar.Header{Name: pair[0], Size: int64(len(pair[1]))}, []byte(pair[1])
		if target, ok := strings.CutPrefix(pair[1], "-> "); ok {
			header, data = &tar.Header{Name: pair[0], Typeflag: tar.TypeSymlink, Linkname: target}, nil
		}
		headerErr := tw.WriteHeader(header)
		if _, err := tw.Write(data); errors.Join(headerErr, err) != nil {
			t.Fatal(headerErr, err)
		}
	}
	if err := errors.Join(tw.Close(), zw.Close()); err != nil {
		t.Fatal(err)
	}
	return buf.String()
}

func TestDownloadsAreKnownWithoutTheFiles(t *testing.T) {
	needy := chartYAML("web", "{name: db, repository: 'https://example.com'}")
	files := repo("needy/Chart.yaml", needy, "needy.tgz", pack(t, "web/Chart.yaml", needy),
		"old/Chart.yaml", "name: old", "old/requirements.yaml", "dependencies: [{name: db, repository: 'https://example.com'}]",
		"packed/Chart.yaml", needy, "packed/charts/any.tgz", pack(t, "db/Chart.yaml", chartYAML("db", "")),
		"loose/Chart.yaml", needy, "loose/charts/any/Chart.yaml", chartYAML("db", ""))
	for helm, want := range map[string]ChartRef{
		"repo: 'https://example.com', chart: a, version: ^1": {Repo: "https://example.com", Chart: "a", Version: "^1"},
		"repo: 'oci://example.com/a'":                        {Repo: "oci://example.com/a"},
		"chart: 'git@example.com:a/b//c'":                    {Chart: "git@example.com:a/b//c"},
		"chart: ../needy":                                    {Chart: "needy", Local: true},
		"chart: ../needy.tgz":                                {Chart: "needy.tgz", Local: true},
		"chart: ../old":                                      {Chart: "old", Local: true},
		"chart: ../needy, disableDependencyUpdate: true":     {},
		"chart: ../packed":                                   {},
		"chart: ../loose":                                    {},
	} {
		maps.Copy(files, repo("app/fleet.yaml", "helm: {"+helm+"}"))
		var b Bundle
		text, err := json.Marshal(only(t, discover(files, "app")))
		if err := errors.Join(err, json.Unmarshal(text, &b)); err != nil || len(b.Errors) > 0 {
			t.Fatal(helm, err, b.Errors)
		}
		if got, ok := b.Download(b.Config.Options); got != want || ok != (want != ChartRef{}) {
			t.Errorf("%s: got %+v, %v", helm, got, ok)
		}
	}
}

func TestDependenciesInTheRepositoryAreVendored(t *testing.T) {
	b := only(t, discover(repo(
		"app/Chart.yaml", chartYAML("web", "{name: db, version: ^1, repository: 'file://../db'}, {name: db, alias: two, repository: 'file://../db/'}"),
		"db/Chart.yaml", chartYAML("db", "{name: lib, repository: 'file://../lib'}"), "db/templates/a.yaml", "",
		"lib/Chart.yaml", chartYAML("lib", "")), "app"))
	_, download := b.Download(b.Config.Options)
	var err error
	if b.Files, err = b.Files.Chart("app"); err != nil || download {
		t.Fatal(err, download)
	}
	wantFiles(t, b, "Chart.yaml charts/db/Chart.yaml charts/db/charts/lib/Chart.yaml charts/db/templates/a.yaml")

	for dependency, want := range map[string]string{
		"name: db, repository: 'file://../../db'":           "leaves the repository",
		"name: db, repository: 'file:///db'":                "leaves the repository",
		"name: db, repository: 'file://../absent'":          "app/Chart.yaml: dependency db: absent is not a folder",
		"name: web, repository: 'file://.'":                 "depends on itself",
		"name: other, repository: 'file://../db'":           `holds the chart "db"`,
		"name: db, version: ^2, repository: 'file://../db'": "has version 1.0.0, not ^2",
	} {
		b := only(t, discover(repo("app/Chart.yaml", chartYAML("web", "{"+dependency+"}"), "db/Chart.yaml", chartYAML("db", "")), "app"))
		wantProblem(t, b.Errors, want)
	}
}

func TestArchivesPastALimitOrOutOfBoundsAreRefused(t *testing.T) {
	large := pack(t, "a/Chart.yaml", "name: a", "a/large", strings.Repeat("0", MaxFileSize))
	deep := pack(t, "a/Chart.yaml", "name: a")
	whole := deep
	for range MaxChartDepth + 1 {
		deep = pack(t, "a/Chart.yaml", "name: a", "a/charts/a.tgz", deep)
	}
	for want, archive := range map[string]string{
		"larger than the limit of 32 MiB": pack(t, "a/large", strings.Repeat("0", MaxFileSize+1)),
		"past the limit of 128 MiB": pack(t, "a/Chart.yaml", "name: a",
			"a/charts/1.tgz", large, "a/charts/2.tgz", large, "a/charts/b/charts/3.tgz", large, "a/charts/4.tgz", large),
		"limit of 20000 files":         pack(t, slices.Repeat([]string{"a/b", ""}, MaxFiles+1)...),
		"limit of 16 levels":           deep,
		`"a/../../b" leaves the chart`: pack(t, "a/../../b", ""),
		`"a/link" is a link`:           pack(t, "a/link", "-> ../b"),
		"has no Chart.yaml":            pack(t, "a/b", ""),
		"damaged":                      whole[:len(whole)/2],
		"invalid checksum":             whole[:len(whole)-8] + "\x00\x00\x00\x00" + whole[len(whole)-4:],
		"not a tgz":                    "text",
	} {
		wantProblem(t, only(t, discover(repo("Chart.yaml", "name: web", "charts/a.tgz", archive))).Errors, want)
	}
}

func TestMacOSMetadataInAnArchiveIsNoTemplate(t *testing.T) {
	archive := pack(t, "._web", "\x00", "web/Chart.yaml", chartYAML("web", ""), "web/templates/._a.yaml", "\x00", "web/templates/a.yaml", "")
	chart, err := Files{"web.tgz": []byte(archive)}.Chart("web.tgz")
	if got := strings.Join(slices.Sorted(maps.Keys(chart)), " "); err != nil || got != "Chart.yaml templates/a.yaml" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBytesAfterAnArchiveAreIgnored(t *testing.T) {
	for _, tail := range []string{"\n", "\r\n", strings.Repeat("\x00", 512)} {
		archive := pack(t, "a/Chart.yaml", "name: a") + tail
		if b := only(t, discover(repo("Chart.yaml", "name: web", "charts/a.tgz", archive))); len(b.Errors) > 0 {
			t.Errorf("with %d more bytes: %v", len(tail), b.Errors)
		}
	}
}
