package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"

	"github.com/pushboat/pushboat/internal/testenv"
)

// helmCommand is the real helm program, in the cluster's namespace.
func (c *cluster) helmCommand(args ...string) *exec.Cmd {
	t := c.e.t
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "helm"),
		append(args, "--namespace", c.Namespace, "--kubeconfig", c.Server.KubeconfigFile(c.Namespace))...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return cmd
}

// helmCLI runs a helmCommand, and returns its output.
func (c *cluster) helmCLI(args ...string) string {
	t := c.e.t
	t.Helper()
	cmd := c.helmCommand(args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("helm %v: %v: %s", args, err, &stderr)
	}
	return string(out)
}

type helmRelease struct{ Name, Revision, Status, Chart string }

// HelmReleases asks the real helm program.
func (c *cluster) HelmReleases() []helmRelease {
	c.e.t.Helper()
	var releases []helmRelease
	must(c.e.t, json.Unmarshal([]byte(c.helmCLI("list", "--all", "--output", "json")), &releases))
	return releases
}

// wantReleases takes "NAME REVISION STATUS" for each release.
func (c *cluster) wantReleases(want ...string) {
	c.e.t.Helper()
	var got []string
	for _, r := range c.HelmReleases() {
		got = append(got, r.Name+" "+r.Revision+" "+r.Status)
	}
	wantSame(c.e.t, "releases", strings.Join(got, ", "), strings.Join(want, ", "))
}

func (c *cluster) wantHistory(release, want string) {
	c.e.t.Helper()
	var revisions []struct {
		Revision int
		Status   string
	}
	must(c.e.t, json.Unmarshal([]byte(c.helmCLI("history", release, "--output", "json")), &revisions))
	wantSame(c.e.t, "history", fmt.Sprint(revisions), want)
}
