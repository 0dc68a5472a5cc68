package chartrepo

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestAChartInGitObeysItsHelmignore(t *testing.T) {
	t.Parallel()
	repo := testenv.GitServer(t).Repo(t, "team/charts")
	repo.Write(web("1.0.0").Files("web"))
	repo.Commit(map[string]string{"web/.helmignore": "*.md", "web/templates/README.md": "a: b: c"})
	chart := wantVersion(t, downloader(t, Options{}), fromAddress("git::"+repo.URL+"//web"), "1.0.0")
	if got := strings.Join(slices.Sorted(maps.Keys(chart.Files.WithoutIgnored())), " "); got != "Chart.yaml templates/configmap.yaml" {
		t.Errorf("got %s", got)
	}
}
