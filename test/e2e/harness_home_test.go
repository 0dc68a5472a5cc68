package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

// home is an installation that keeps its configuration in an API server of its
// own, which is also the Cluster "local".
type home struct {
	*env
	server     *testenv.KubeCluster
	kubeconfig string
	local      *cluster
}

func newHome(t *testing.T) *home {
	e := newEnv(t)
	h := &home{env: e, server: testenv.Cluster(t)}
	h.kubeconfig, h.local = h.server.KubeconfigFile("default"), &cluster{e: e, Name: "local", Namespace: "default", Server: h.server}
	flags := []string{"--config", "", "--kubeconfig", h.kubeconfig}
	e.StartReceiver(flags...)
	e.StartWorker(flags...)
	e.Eventually(func() error {
		if status, body, _ := get(e.Worker.URL + "/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(body, "CRDs") {
			return fmt.Errorf("without CRDs, /readyz is %d %s", status, body)
		}
		return nil
	})
	h.kubectl("", "apply", "--server-side", "-f", testenv.Input(t, "charts/pushboat/templates/crds"))
	h.kubectl("", "wait", "--for=condition=Established", "--timeout="+patience.String(), "crd", "--all")
	h.kubectl("", "create", "secret", "generic", hookSecretName, "--from-literal=token="+hookSecret)
	h.apply(e.Object("Cluster", "local", nil, map[string]any{}))
	// Each program finds the CRDs in its own time, and until then the receiver refuses webhooks.
	for _, url := range []string{e.Receiver.APIURL, e.Worker.URL} {
		e.Eventually(func() error { return testenv.GetOK(url + "/readyz") })
	}
	return h
}

func (h *home) try(stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(h.t.Context(), testenv.Program(h.t, "kubectl"), append([]string{"--kubeconfig", h.kubeconfig}, args...)...)
	cmd.Env, cmd.Stdin = []string{"HOME=" + h.ConfigDir}, strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}

func (h *home) kubectl(stdin string, args ...string) string {
	h.t.Helper()
	out, err := h.try(stdin, args...)
	must(h.t, err)
	return out
}

func (h *home) apply(manifests string) { h.t.Helper(); h.kubectl(manifests, "apply", "-f", "-") }

// awaitOutput waits until `kubectl get` prints every part.
func (h *home) awaitOutput(args string, parts ...string) {
	h.t.Helper()
	h.Eventually(func() error {
		out, err := h.try("", append([]string{"get"}, strings.Fields(args)...)...)
		for _, part := range parts {
			if !strings.Contains(out, part) {
				return fmt.Errorf("%q is missing from: %s", part, out)
			}
		}
		return err
	})
}

// accountToken returns the token of a new service account in "default", which
// has these verbs on these resources there. Both are separated by commas.
func (h *home) accountToken(name, verbs, resources string) string {
	h.t.Helper()
	h.kubectl("", "create", "role", name, "--verb="+verbs, "--resource="+resources)
	h.kubectl("", "create", "rolebinding", name, "--role="+name, "--serviceaccount=default:"+name)
	return h.server.ServiceAccount(h.t, "default", name).Config.BearerToken
}
