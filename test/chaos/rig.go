package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/testenv"
)

const hookSecret = "chaos-hook-s3cret"

// rig is one installation of Pushboat, with the servers around it.
type rig struct {
	t         testenv.TB
	journal   *journal
	redis     *testenv.RedisServer
	keys      *redis.Client
	git       *testenv.GitHost
	repo      *testenv.Repo
	clusters  []*cluster
	receivers []*member
	workers   []*member

	// onReceiverStart, if set, is told of each new process of a receiver.
	onReceiverStart func(*member)

	written       map[string]string // the working copy's files
	configuration configuration
}

// layout says what a rig runs.
type layout struct {
	programs    string // a folder with receiver and worker; if empty, they are built
	servers     []*testenv.KubeCluster
	cast        cast
	polling     time.Duration
	workerFlags []string
	trace       io.Writer
}

// member is a place for a process, which outlives the process's deaths.
type member struct {
	name    string
	command testenv.Command
	process *testenv.Process
	// listen takes a receiver's webhooks, and monitor serves metrics and a receiver's API.
	listen, monitor string
	cacheDir        string
}

// newRig starts everything but Pushboat's own processes.
func newRig(t testenv.TB, l layout) *rig {
	if l.programs == "" {
		l.programs = testenv.Binaries(t).Dir
	}
	programs, err := filepath.Abs(l.programs)
	must(t, err)
	r := &rig{t: t, journal: &journal{trace: l.trace}, redis: testenv.Redis(t), git: testenv.GitServer(t)}
	r.keys, r.repo = r.redis.Client(), r.git.Repo(t, "team/"+repoName)
	r.configuration = configuration{dir: t.TempDir(), polling: l.polling, paused: map[string]bool{}}
	for i, server := range l.servers {
		r.clusters = append(r.clusters, newCluster(t, fmt.Sprint("cluster-", i+1), server, r.journal))
	}
	r.writeConfiguration()

	newMember := func(name, program string, flags ...string) *member {
		home := t.TempDir()
		return &member{name: name, command: testenv.Command{
			Path: filepath.Join(programs, program), Args: append([]string{"--config", r.configuration.dir, "--redis-url", r.redis.URL}, flags...),
			Dir: home, Env: []string{"HOME=" + home}, Output: r.journal.output(name),
		}}
	}
	for i := range l.cast.receivers {
		r.receivers = append(r.receivers, newMember(fmt.Sprint("receiver-", i+1), "receiver"))
	}
	for i := range l.cast.workers {
		cache := t.TempDir()
		w := newMember(fmt.Sprint("worker-", i+1), "worker", append([]string{"--cache-dir", cache}, l.workerFlags...)...)
		w.cacheDir = cache
		r.workers = append(r.workers, w)
	}
	return r
}

func (r *rig) members() []*member { return append(append([]*member{}, r.receivers...), r.workers...) }

// start does not wait for the process, so that a fault can meet it while it starts.
func (r *rig) start(m *member) {
	command := m.command
	m.listen = testenv.FreeAddr(r.t)
	m.monitor, command.Args = m.listen, append([]string{"--listen", m.listen}, command.Args...)
	if m.cacheDir == "" {
		m.monitor = testenv.FreeAddr(r.t)
		command.Args = append(command.Args, "--api-listen", m.monitor)
	}
	m.process = testenv.Start(r.t, command)
	if r.onReceiverStart != nil && slices.Contains(r.receivers, m) {
		r.onReceiverStart(m)
	}
}

// startAll returns once every process answers.
func (r *rig) startAll() {
	for _, m := range r.members() {
		r.start(m)
	}
	testenv.Eventually(r.t, 2*time.Minute, r.alive)
}

// alive returns nil if every process answers. One that has ended by itself fails the run.
func (r *rig) alive() error {
	for _, m := range r.members() {
		if m.process.Exited() {
			if !strings.Contains(m.process.Log(), "address already in use") {
				r.t.Fatalf("%s ended by itself:\n%s", m.name, m.process.Tail(60))
			}
			r.start(m)
		}
		if _, err := get(m, "/healthz"); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	return nil
}

// push commits a tree, and returns the commit.
func (r *rig) push(t tree) string {
	files, changed := t.files(), map[string]string{}
	for name := range r.written {
		if _, ok := files[name]; !ok {
			must(r.t, os.Remove(filepath.Join(r.repo.Dir, name)))
		}
	}
	for name, content := range files {
		if r.written[name] != content {
			changed[name] = content
		}
	}
	r.written = files
	return r.repo.Commit(changed)
}

// forcePush moves the branch to an earlier commit, which holds t.
func (r *rig) forcePush(commit string, t tree) {
	r.repo.ForcePush(commit)
	r.written = t.files()
}

// announce sends the webhook that GitHub would send.
func (r *rig) announce(address, commit string, timeout time.Duration) error {
	body := fmt.Sprintf(`{"ref":"refs/heads/main","after":%q,"repository":{"clone_url":%q,"default_branch":"main"}}`, commit, r.repo.URL)
	mac := hmac.New(sha256.New, []byte(hookSecret))
	mac.Write([]byte(body))
	header := http.Header{"X-Github-Event": {"push"}, "X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}}
	_, err := send(http.MethodPost, "http://"+address+"/webhook", header, body, timeout)
	return err
}

const statusPath = "/api/v1/repos/default/" + repoName

// saysReady returns nil if a receiver reports Ready at the commit, with so many deployments.
func saysReady(receiver *member, commit string, deployments int) error {
	body, err := get(receiver, statusPath)
	if err != nil {
		return err
	}
	var s struct {
		State, Message, Commit, ReadyCommit string
		Failures                            int
		Deployments                         struct{ Desired, Ready int }
	}
	if err := json.Unmarshal([]byte(body), &s); err != nil {
		return err
	}
	if s.State != "Ready" || s.Commit != commit || s.ReadyCommit != commit || s.Failures != 0 ||
		s.Deployments.Desired != deployments || s.Deployments.Ready != deployments {
		return fmt.Errorf("%s says %+v, want %d deployments Ready at %s", receiver.name, s, deployments, commit)
	}
	return nil
}

func get(m *member, path string) (string, error) { return getFrom(m.monitor + path) }

func getFrom(address string) (string, error) {
	return send(http.MethodGet, "http://"+address, http.Header{}, "", 30*time.Second)
}

func send(method, url string, header http.Header, body string, timeout time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s %s", method, url, response.Status, data)
	}
	return string(data), err
}
