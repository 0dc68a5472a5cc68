package differential

import (
	"context"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/testenv"
)

// patience bounds every wait. It is long because it only matters when a test fails.
const patience = 3 * time.Minute

// rig is the two tools, on one API server.
type rig struct {
	server   *testenv.KubeCluster
	helm     helmCLI
	pushboat *installation
	// unused is a namespace that stays empty, for dry runs.
	unused namespace
}

func newRig(t *testing.T) *rig {
	t.Helper()
	server, client := sharedCluster(t)
	return &rig{
		server: server, unused: namespace{client, metav1.NamespaceDefault},
		helm: helmCLI{program: testenv.Program(t, "helm"), home: t.TempDir(), kubeconfig: server.KubeconfigFile("")},
	}
}

// run takes sequences through their steps side by side, with one commit for each step.
func (r *rig) run(t *testing.T, sequences []sequence) []*trial {
	t.Helper()
	var trials []*trial
	var folders []string
	steps := 0
	for _, s := range sequences {
		trials = append(trials, &trial{sequence: s, rig: r, helmTwin: r.namespace(t), pushboatTwin: r.namespace(t), chartDir: t.TempDir(), past: map[string][]views{}})
		folders, steps = append(folders, s.name), max(steps, len(s.steps))
	}
	r.pushboat = startPushboat(t, r.server, folders)
	for i := range steps {
		eachAt(trials, i, func(each *trial) error { return each.prepare(t.Context(), i) })
		commit := r.pushboat.push(t)
		eachAt(trials, i, func(each *trial) error { return each.finish(t.Context(), i, commit) })
	}
	return trials
}

func (r *rig) namespace(t *testing.T) namespace {
	n := namespace{r.unused.client, r.server.Namespace(t)}
	t.Cleanup(func() { must(t, n.freePorts(context.Background())) })
	return n
}

// eachAt acts on the trials that reach a step. An error ends its trial, with a fault.
func eachAt(trials []*trial, i int, act func(*trial) error) {
	var group errgroup.Group
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for _, t := range trials {
		if t.ended || i >= len(t.steps) {
			continue
		}
		group.Go(func() error {
			if err := act(t); err != nil {
				t.faultf(i, "%v", err)
				t.ended = true
			}
			return nil
		})
	}
	_ = group.Wait() // no function returns an error
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
