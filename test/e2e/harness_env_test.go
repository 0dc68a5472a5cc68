package e2e

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// patience bounds every wait. It is long because it only matters when a test fails.
const patience = 120 * time.Second

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than cores can run. -parallel overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(min(3*runtime.GOMAXPROCS(0), 12))); err != nil {
		panic(err)
	}
	os.Exit(testenv.Main(m))
}

// env is one installation of Pushboat, with the servers around it.
type env struct {
	t         *testing.T
	Bin       *testenv.Installation
	Redis     *testenv.RedisServer
	Git       *testenv.GitHost
	ConfigDir string

	// Repo is the repository that SetGitRepo, Push and Announce use.
	Repo *testenv.Repo
	// Receiver and Worker are the ones started last.
	Receiver *receiver
	Worker   *worker
}

// newEnv marks t as parallel, and starts everything but Pushboat itself.
func newEnv(t *testing.T) *env {
	t.Helper()
	t.Parallel()
	e := &env{t: t, Bin: testenv.Binaries(t), Redis: testenv.Redis(t), Git: testenv.GitServer(t), ConfigDir: t.TempDir()}
	e.Repo = e.Git.Repo(t, "team/shop")
	e.SetSecret(hookSecretName, map[string]string{"token": hookSecret})
	return e
}

type receiver struct {
	*testenv.Process
	WebhookURL, APIURL string
}

type worker struct {
	*testenv.Process
	URL, CacheDir string
}

// Start starts a receiver and a worker.
func (e *env) Start(workerFlags ...string) {
	e.t.Helper()
	e.StartReceiver()
	e.StartWorker(workerFlags...)
}

// StartReceiver returns once a new receiver is alive. Its flags override the harness's.
func (e *env) StartReceiver(flags ...string) *receiver {
	e.t.Helper()
	return e.startReceiving(func(listen ...string) testenv.Command {
		return e.Command(e.Bin.Receiver, append(append(e.commonFlags(), listen...), flags...)...)
	})
}

// startReceiving runs a program that takes a receiver's listening flags.
func (e *env) startReceiving(command func(listen ...string) testenv.Command) *receiver {
	e.t.Helper()
	r := &receiver{}
	r.Process = testenv.Serve(e.t, func() testenv.Command {
		hooks, api := testenv.FreeAddr(e.t), testenv.FreeAddr(e.t)
		r.WebhookURL, r.APIURL = "http://"+hooks, "http://"+api
		return command("--listen", hooks, "--api-listen", api)
	}, func() error { return testenv.GetOK(r.APIURL + "/healthz") })
	// Registered after the process's own cleanup, so that it runs while the API is up.
	e.t.Cleanup(func() {
		if e.t.Failed() && !r.Exited() {
			e.logStatus(r)
		}
	})
	e.Receiver = r
	return r
}

// StartWorker returns once a new worker, with an empty cache, is alive. It retries
// and removes sooner than by default. Its flags override the harness's.
func (e *env) StartWorker(flags ...string) *worker {
	e.t.Helper()
	w := &worker{CacheDir: e.t.TempDir()}
	w.Process = testenv.Serve(e.t, func() testenv.Command {
		addr := testenv.FreeAddr(e.t)
		w.URL = "http://" + addr
		args := append(e.commonFlags(), "--listen", addr, "--cache-dir", w.CacheDir, "--retry-max", "1s", "--removal-delay", "500ms")
		return e.Command(e.Bin.Worker, append(args, flags...)...)
	}, func() error { return testenv.GetOK(w.URL + "/healthz") })
	e.Worker = w
	return w
}

func (e *env) commonFlags() []string {
	return []string{"--config", e.ConfigDir, "--redis-url", e.Redis.URL}
}

// Command describes a run outside the checkout, with an empty home folder, so
// that the user's own kubeconfig is out of reach.
func (e *env) Command(program string, args ...string) testenv.Command {
	home := e.t.TempDir()
	return testenv.Command{Path: program, Args: args, Dir: home, Env: []string{
		"HOME=" + home, "XDG_CACHE_HOME=" + filepath.Join(home, ".cache"), "XDG_CONFIG_HOME=" + filepath.Join(home, ".config"),
	}}
}

// Run runs a program to its end, and returns its output and exit error.
func (e *env) Run(program string, args ...string) (string, error) {
	e.t.Helper()
	p := testenv.Start(e.t, e.Command(program, args...))
	err := p.Wait(patience)
	return p.Log(), err
}

// Eventually waits until check returns nil.
func (e *env) Eventually(check func() error) {
	e.t.Helper()
	testenv.Eventually(e.t, patience, check)
}

// Await waits until a channel is closed.
func (e *env) Await(done <-chan struct{}, what string) {
	e.t.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		e.t.Fatalf("still waiting for %s after %s", what, patience)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

func wantSame[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// answering runs the CLI against e.Receiver, with input as what the person types.
func (e *env) answering(input string, args ...string) (string, error) {
	cmd := exec.CommandContext(e.t.Context(), e.Bin.Pushboat, append(args, "--server", e.Receiver.APIURL)...)
	cmd.Env, cmd.Stdin = []string{"HOME=" + e.t.TempDir()}, strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	return string(output), err
}
