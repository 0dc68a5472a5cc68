package differential

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

// writeChart replaces the chart in a folder. With a new version, a commit is an upgrade even if it changes no object.
func writeChart(dir string, c chart, version int) error {
	var manifests strings.Builder
	for _, name := range c.kinds() {
		text, err := yaml.Marshal(c[name])
		if err != nil {
			return err
		}
		fmt.Fprintf(&manifests, "---\n%s", text)
	}
	return errors.Join(
		os.MkdirAll(filepath.Join(dir, "templates"), 0o750),
		os.WriteFile(filepath.Join(dir, "Chart.yaml"), fmt.Appendf(nil, "apiVersion: v2\nname: app\nversion: 1.0.%d\n", version), 0o600),
		os.WriteFile(filepath.Join(dir, "templates", "objects.yaml"), []byte(manifests.String()), 0o600),
	)
}

// helmCLI is the real helm program. Every release is named "app".
type helmCLI struct{ program, home, kubeconfig string }

// upgrade skips a download that takes most of Helm's time. All that Helm learns from it is to leave validation to the server.
func (h helmCLI) upgrade(ctx context.Context, n namespace, chartDir string) error {
	return h.run(ctx, n, "upgrade", "--install", "app", chartDir, "--disable-openapi-validation")
}

func (h helmCLI) uninstall(ctx context.Context, n namespace) error {
	return h.run(ctx, n, "uninstall", "app")
}

func (h helmCLI) run(ctx context.Context, n namespace, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, h.program, append(args, "--namespace", n.name, "--kubeconfig", h.kubeconfig)...)
	cmd.Env = []string{"HOME=" + h.home, "GOGC=400"} // it is quicker with fewer collections
	if output, err := cmd.CombinedOutput(); err != nil {
		_, message, _ := strings.Cut(string(output), "Error: ")
		return fmt.Errorf("helm %s: %w: %s", args[0], err, strings.TrimSpace(message))
	}
	return nil
}
