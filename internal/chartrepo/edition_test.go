package chartrepo

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestEditionsBringBackTheSameChartWithoutACache(t *testing.T) {
	t.Parallel()
	server, repo := serve(t, web("1.0.0")), testenv.GitServer(t).Repo(t, "team/charts")
	repo.Commit(web("1.0.0").Files("web"))
	parent := bundle.Files{}
	for name, text := range (testenv.Chart{Name: "parent", Version: "0.1.0", Dependencies: fmt.Sprintf("[{name: web, version: ^1, repository: %q}]", server.URL)}).Files("app") {
		parent[name] = []byte(text)
	}
	requests := []Request{
		fromRepo(strings.Replace(server.URL, "://", "://reader:"+password+"@", 1), "^1", ""),
		fromAddress("git::" + repo.URL + "//web?ref=main"),
		{Ref: bundle.ChartRef{Chart: "app", Local: true}, Files: parent},
	}
	get := func(req Request) Chart {
		t.Helper()
		chart, err := downloader(t, Options{}).Get(t.Context(), req)
		must(t, err)
		return chart
	}
	var earlier []Chart
	for _, req := range requests {
		earlier = append(earlier, get(req))
	}
	server.Publish(web("1.1.0"))
	repo.Commit(web("1.1.0").Files("web"))
	for i, req := range requests {
		old := earlier[i]
		if get(req).Files.Hash() == old.Files.Hash() {
			t.Errorf("%+v does not float", req.Ref)
		}
		req.Editions = old.Editions
		if again := get(req); again.Files.Hash() != old.Files.Hash() || !slices.Equal(again.Editions, old.Editions) || strings.Contains(fmt.Sprint(old.Editions), password) {
			t.Errorf("%+v: %v gave %v", req.Ref, old.Editions, again.Editions)
		}
	}

	archive := fromAddress(server.URL + "/web-1.0.0.tgz")
	archive.Editions = get(archive).Editions
	wantVersion(t, downloader(t, Options{}), archive, "1.0.0")
	server.Put("/web-1.0.0.tgz", web("1.1.0").Archive(t))
	wantError(t, downloader(t, Options{}), archive, "has changed")
	archive.Editions[0].Version = "1.0.0"
	wantError(t, downloader(t, Options{}), archive, "cannot name a version")
}
