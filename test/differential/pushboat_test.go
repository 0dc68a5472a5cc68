package differential

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

const hookSecret = "differential-hook-s3cret"

// installation is a receiver and a worker, with their Redis and one git repository.
type installation struct {
	repo               *testenv.Repo
	webhookURL, apiURL string
}

// startPushboat deploys each of the folders by a GitRepo of the same name. In one GitRepo, a
// bundle that is refused would hold up the pruning of the others.
func startPushboat(t *testing.T, server *testenv.KubeCluster, folders []string) *installation {
	t.Helper()
	p := &installation{repo: testenv.GitServer(t).Repo(t, "team/charts")}
	p.repo.Commit(nil)
	documents := []string{
		document("v1", "Secret", "kubeconfig", "stringData", object{"value": string(server.Kubeconfig(""))}),
		document("pushboat.dev/v1alpha1", "Cluster", "test", "spec", object{"kubeConfigSecret": "kubeconfig"}),
	}
	for _, folder := range folders {
		documents = append(documents, document("pushboat.dev/v1alpha1", "GitRepo", folder, "spec", object{
			"repo": p.repo.URL, "branch": "main", "paths": []string{folder}, "pollingInterval": "1h", "targets": []object{{"clusterName": "test"}},
		}))
	}
	config, home := t.TempDir(), t.TempDir()
	must(t, os.WriteFile(filepath.Join(config, "all.yaml"), []byte(strings.Join(documents, "\n---\n")), 0o600))

	programs, redis := testenv.Binaries(t), testenv.Redis(t)
	command := func(program string, flags ...string) testenv.Command {
		return testenv.Command{Path: program, Args: append(flags, "--config", config, "--redis-url", redis.URL), Dir: home, Env: []string{"HOME=" + home}}
	}
	testenv.Serve(t, func() testenv.Command {
		hooks, api := testenv.FreeAddr(t), testenv.FreeAddr(t)
		p.webhookURL, p.apiURL = "http://"+hooks+"/webhook", "http://"+api
		return command(programs.Receiver, "--listen", hooks, "--api-listen", api, "--webhook-secret", hookSecret)
	}, func() error { return testenv.GetOK(p.apiURL + "/readyz") })
	var worker string
	testenv.Serve(t, func() testenv.Command {
		worker = testenv.FreeAddr(t)
		return command(programs.Worker, "--listen", worker, "--cache-dir", t.TempDir(),
			"--retry-max", "2s", "--removal-delay", "1ms", "--drift-interval", "1h", "--cluster-timeout", patience.String())
	}, func() error { return testenv.GetOK("http://" + worker + "/readyz") })
	return p
}

func document(apiVersion, kind, name, field string, value object) string {
	return show(object{"apiVersion": apiVersion, "kind": kind, "metadata": object{"name": name, "namespace": "default"}, field: value})
}

// write puts a chart in the working copy, as a bundle for the namespace.
func (p *installation) write(folder string, n namespace, c chart, version int) error {
	dir := filepath.Join(p.repo.Dir, folder)
	if err := writeChart(filepath.Join(dir, "chart"), c, version); err != nil {
		return err
	}
	options := object{"defaultNamespace": n.name, "helm": object{"chart": "chart", "releaseName": "app"}}
	return os.WriteFile(filepath.Join(dir, "fleet.yaml"), []byte(show(options)), 0o600)
}

// push commits the working copy, sends the webhook that GitHub would send, and returns the commit.
func (p *installation) push(t *testing.T) string {
	t.Helper()
	commit := p.repo.Commit(nil)
	body := show(object{"ref": "refs/heads/main", "after": commit, "repository": object{"clone_url": p.repo.URL}})
	mac := hmac.New(sha256.New, []byte(hookSecret))
	mac.Write([]byte(body))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, p.webhookURL, strings.NewReader(body))
	must(t, err)
	request.Header = http.Header{"X-Github-Event": {"push"}, "X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}}
	must(t, call(request, new(any)))
	return commit
}

// deployment repeats some of the API's documented fields.
type deployment struct {
	State, Commit, Message string
	Failures               int
}

// await returns the folder's deployment once the commit is applied, or has failed some times. No controller runs,
// so a workload stays Progressing. An earlier commit's failure shows until a success replaces it, and is not counted.
func (p *installation) await(ctx context.Context, folder, commit string, failures int) (deployment, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.apiURL+"/api/v1/repos/default/"+folder+"/deployments", nil)
	if err != nil {
		return deployment{}, err
	}
	var d deployment
	for earlier := -1; ; time.Sleep(50 * time.Millisecond) {
		var page struct{ Items []deployment }
		if err := call(request, &page); err != nil {
			return d, fmt.Errorf("wait for commit %s, having seen %+v: %w", commit, d, err)
		}
		if len(page.Items) == 0 {
			continue
		}
		switch d = page.Items[0]; d.State {
		case "Ready", "Progressing", "Drifted":
			if d.Commit == commit {
				return d, nil
			}
		case "Failed":
			if !strings.Contains(d.Message, commit[:7]) {
				continue
			}
			if earlier < 0 {
				earlier = d.Failures - 1
			}
			if d.Failures-earlier >= failures {
				return d, nil
			}
		}
	}
}

func call(request *http.Request, reply any) error {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", request.Method, request.URL, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(reply)
}
