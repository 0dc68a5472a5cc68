package bundle

import "testing"

func TestAFileThatHelmignoreExcludesNeedNotBeReadable(t *testing.T) {
	files := repo("app/Chart.yaml", chartYAML("web", ""), "app/.helmignore", "venv/\nci/", "app/venv/python", "-> /usr/bin/python",
		"app/fleet.yaml", "helm: {chart: ., valuesFiles: [ci/values.yaml]}", "app/ci/values.yaml", "a: 1")
	wantFiles(t, only(t, discover(files, "app")), "app/Chart.yaml")
	files["app/ci/values.yaml"].Data = []byte("a: [")
	wantProblem(t, only(t, discover(files, "app")).Errors, "app/ci/values.yaml:1: invalid YAML")
}

func TestAHelmignoreThatLeavesTheRepositoryIsOnlyAWarning(t *testing.T) {
	b := only(t, discover(repo("app/Chart.yaml", chartYAML("web", ""), "app/.helmignore", "-> ../../shared"), "app"))
	wantFiles(t, b, "app/Chart.yaml")
	wantProblem(t, b.Warnings, "app/.helmignore: the file has no effect, since it is a link that leaves the repository")
}
