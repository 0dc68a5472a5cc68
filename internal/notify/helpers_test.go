package notify

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktest "k8s.io/utils/clock/testing"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/metrics"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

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

// newNotifier is one worker's.
func newNotifier(server *testenv.RedisServer) *Notifier {
	rdb := server.Client()
	return &Notifier{Installation: "pushboat", Services: job.Services{
		RetryMax: time.Minute, Queue: queue.New(rdb), Store: state.New(rdb),
		Secrets: &redact.Redactor{}, Metrics: metrics.New(), Log: slog.New(slog.DiscardHandler),
	}}
}

func meta(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func secret(name string, values fields) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: meta(name), Data: map[string][]byte{}}
	for key, value := range values {
		s.Data[key] = []byte(value)
	}
	return s
}

// shop is a GitRepo on three clusters, whose state and clock a test sets.
type shop struct {
	t *testing.T
	*Notifier
	objects  config.Objects
	name     model.Name
	now      time.Time
	ledger   ledger
	warnings string

	pushes int
	held   string
	source model.Source
	health [3]model.Condition
}

func newShop(t *testing.T, n *Notifier, name string, settings v1alpha1.Notifications, secrets ...*corev1.Secret) *shop {
	repo := &v1alpha1.GitRepo{ObjectMeta: meta(name), Spec: v1alpha1.GitRepoSpec{Repo: "ssh://git@127.0.0.1/team/shop.git", Notifications: &settings}}
	return &shop{
		t: t, Notifier: n, name: model.Name{Namespace: "default", Name: name}, now: time.Now(),
		objects: config.Objects{Repos: []*v1alpha1.GitRepo{repo}, Secrets: secrets},
	}
}

// shopOn posts its statuses to the stand-in.
func shopOn(t *testing.T, n *Notifier, name string, server *standIn) *shop {
	return newShop(t, n, name, v1alpha1.Notifications{
		CommitStatus: &v1alpha1.CommitStatus{SecretName: "status", Provider: server.kind, APIURL: server.URL + server.root},
	}, secret("status", fields{"token": token + "\n"}))
}

func (s *shop) note(step model.Step) {
	var tx queue.Tx
	state.PutEvent(&tx, s.name, model.Event{Time: s.now, Commit: s.source.Commit, Step: step})
	must(s.t, s.Queue.Commit(s.t.Context(), &tx))
}

// push makes a new commit the tip, which no cluster is ready on.
func (s *shop) push() string {
	s.pushes++
	s.now = s.now.Add(time.Second)
	s.source = model.Source{Commit: fmt.Sprintf("%s%08d", model.Hash(s.name, s.pushes), 0), Ref: "refs/heads/main", SeenAt: s.now, CheckedAt: s.now}
	s.note(model.Announced)
	s.set(model.Progressing, "starting")
	return s.source.Commit
}

// set puts every cluster in one state.
func (s *shop) set(to model.State, message string) {
	for i := range s.health {
		s.health[i] = model.Condition{State: to, Message: message}
	}
	if step, ok := map[model.State]model.Step{model.Ready: model.BecameReady, model.Failed: model.HasFailed}[to]; ok {
		s.note(step)
	}
}

// look runs the job once, after the time has passed.
func (s *shop) look(after time.Duration) {
	s.t.Helper()
	s.now = s.now.Add(after)
	s.Clock = clocktest.NewFakePassiveClock(s.now)
	snapshot := config.NewSnapshot(s.objects, s.now, nil)
	s.Secrets.Set(snapshot.SecretValues())
	repo := snapshot.Repo(s.name)
	v := status.View{Name: s.name, Now: s.now}
	v.State.Source, v.State.Plan = s.source, model.Plan{Commit: s.source.Commit, Config: repo.PlanHash, Entries: len(s.health)}
	v.State.Source.SourceHash, v.State.Held = repo.SourceHash, s.held
	desired, observed := map[model.Slot]model.Desired{}, map[model.Slot]model.Observed{}
	for i, health := range s.health {
		slot := model.Slot{Cluster: fmt.Sprint("c", i), Bundle: "web"}
		desired[slot], observed[slot] = model.Desired{Action: model.Deploy, Digest: "d"}, model.Observed{Digest: "d", Health: health}
	}
	v.State.Desired, v.State.Observed = model.TableOf(desired), model.TableOf(observed)
	r := &run{Notifier: s.Notifier, config: snapshot, repo: repo, caBundle: repo.Spec.CABundle, view: v, ledger: s.ledger, now: s.now, again: whenIdle}
	must(s.t, r.look(s.t.Context(), func() error { return nil }))

	var tx queue.Tx
	state.PutLedger(&tx, s.name, r.ledger)
	must(s.t, s.Queue.Commit(s.t.Context(), &tx))
	stored, err := state.Ledgers[ledger](s.t.Context(), s.Store, s.name)
	must(s.t, err)
	s.ledger, s.warnings = stored[s.name], strings.Join(r.warnings, "\n")
}

func (s *shop) looks(n int, every time.Duration) {
	s.t.Helper()
	for range n {
		s.look(every)
	}
}

func (s *shop) wantNoWarnings() {
	s.t.Helper()
	if s.warnings != "" {
		s.t.Errorf("warnings: %s", s.warnings)
	}
}
