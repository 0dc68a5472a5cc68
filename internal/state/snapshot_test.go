package state

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/testenv"
)

// mirrorRig writes one GitRepo's deployments, and reads them with a Store that keeps copies.
type mirrorRig struct {
	t     *testing.T
	rdb   *redis.Client
	store *Store
	repo  model.Name
	// beforeRound runs before each of the Store's transactions, and replied counts the bytes of their replies.
	beforeRound func()
	replied     int
	writes      int64
}

func newMirrorRig(t *testing.T) *mirrorRig {
	server := testenv.Redis(t)
	r := &mirrorRig{t: t, rdb: server.Client(), repo: model.Name{Namespace: "ns", Name: "shop"}, beforeRound: func() {}}
	watched := redis.NewClient(r.rdb.Options())
	t.Cleanup(func() { _ = watched.Close() })
	watched.AddHook(r)
	r.store = New(watched)
	return r
}

func (r *mirrorRig) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (r *mirrorRig) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (r *mirrorRig) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		r.beforeRound()
		err := next(ctx, commands)
		for _, c := range commands {
			if c.Name() == "eval" {
				r.replied -= len(pageScript)
			}
			r.replied += len(c.String())
		}
		return err
	}
}

func (r *mirrorRig) on(cluster int) model.Deployment {
	return model.Deployment{Repo: r.repo, Slot: model.Slot{Cluster: fmt.Sprint("c", cluster), Bundle: "web"}}
}

func (r *mirrorRig) commit(write func(*queue.Tx)) {
	var tx queue.Tx
	write(&tx)
	if err := queue.New(r.rdb).Commit(r.t.Context(), &tx); err != nil {
		r.t.Fatal(err)
	}
}

// change gives the first n deployments a new plan and a new observation.
func (r *mirrorRig) change(n int) {
	r.writes++
	r.commit(func(tx *queue.Tx) {
		for i := range n {
			PutDesired(tx, r.on(i), model.Desired{Generation: r.writes})
			PutObserved(tx, r.on(i), model.Observed{Generation: r.writes})
		}
	})
}

// changeUnlogged writes as the first release does.
func (r *mirrorRig) changeUnlogged(cluster int) {
	r.writes++
	r.commit(func(tx *queue.Tx) {
		tx.Do("HSET", key(observedKind, r.repo), r.on(cluster).Slot.String(), encode(model.Observed{Generation: r.writes}))
		tx.Do("HSET", stampsKey, key(observedKind, r.repo), fmt.Sprint("unlogged", r.writes))
	})
}

func (r *mirrorRig) keys() []string {
	hashes := []string{key(desiredKind, r.repo), key(observedKind, r.repo), checksKey}
	return append(hashes, stampsKey, logKey(hashes[0]), logKey(hashes[1]), logKey(hashes[2]))
}

// backUp returns what takes Redis back to this moment.
func (r *mirrorRig) backUp() (restore func()) {
	name := fmt.Sprint("backup", rand.Int())
	copyAll := func(from, to string) {
		r.commit(func(tx *queue.Tx) {
			for _, k := range r.keys() {
				tx.Do("DEL", k+to)
				tx.Do("COPY", k+from, k+to)
			}
		})
	}
	copyAll("", name)
	return func() { copyAll(name, "") }
}

// wantWhatRedisHolds compares the Store's answer with a plain read.
func (r *mirrorRig) wantWhatRedisHolds(when string) {
	r.t.Helper()
	ctx := r.t.Context()
	checks, err := r.store.Checks(ctx)
	if err != nil {
		r.t.Fatal(err)
	}
	all, err := r.store.Repo(ctx, r.repo)
	if err != nil {
		r.t.Fatal(err)
	}
	generations := func(d Deployments) (sum int64) {
		for _, o := range d.Observed.All() {
			sum += o.Generation
		}
		return sum
	}
	derived := Derive(all.Deployments, "", func() int64 { return generations(all.Deployments) })
	got := []any{maps.Collect(all.Desired.All()), maps.Collect(all.Observed.All()), len(checks), derived}

	stored := func(hash string) map[string]string { return r.rdb.HGetAll(ctx, hash).Val() }
	observed := bySlot[model.Observed](stored(key(observedKind, r.repo)))
	want := []any{
		bySlot[model.Desired](stored(key(desiredKind, r.repo))), observed, len(stored(checksKey)), generations(Deployments{Observed: model.TableOf(observed)}),
	}
	if !reflect.DeepEqual(got, want) {
		r.t.Fatalf("%s: got %.500s, want %.500s", when, fmt.Sprint(got), fmt.Sprint(want))
	}
	for name, check := range checks {
		if text := stored(checksKey)[name.String()]; text != encode(check) {
			r.t.Fatalf("%s: got the check %+v, want %s", when, check, text)
		}
	}
}

func TestAStoreThatKeepsCopiesReadsWhatRedisHolds(t *testing.T) {
	t.Parallel()
	r, random := newMirrorRig(t), rand.New(rand.NewPCG(1, 1))
	restore := r.backUp()
	for step := range 800 {
		cluster := random.IntN(3)
		d := r.on(cluster)
		r.commit(func(tx *queue.Tx) {
			switch random.IntN(16) {
			case 0, 1, 2:
				PutDesired(tx, d, model.Desired{Generation: int64(step)})
			case 3, 4:
				PutObserved(tx, d, model.Observed{Generation: int64(step)})
			case 5:
				PutFound(tx, d, model.Observed{Generation: int64(step)})
			case 6:
				DeleteDeployment(tx, d)
			case 7:
				PutCheck(tx, d.ClusterName(), model.Check{Endpoint: fmt.Sprint(step)})
			case 8:
				DeleteCheck(tx, d.ClusterName())
			case 9:
				tx.Do("DEL", r.keys()[random.IntN(len(r.keys()))])
			case 10:
				r.changeUnlogged(cluster)
			case 11:
				restore = r.backUp()
			case 12:
				restore()
			case 13:
				tx.Do("HSET", key(desiredKind, r.repo), d.Slot.String(), "damaged")
				RereadDesired(tx, d)
			}
		})
		if random.IntN(2) == 0 {
			r.wantWhatRedisHolds(fmt.Sprint("step ", step))
		}
	}
}

func TestALargeGitRepoIsReadAtOneMomentWhateverHappensMeanwhile(t *testing.T) {
	t.Parallel()
	const size = 2*pageSize + 100
	r := newMirrorRig(t)
	r.change(size)
	for _, warm := range []bool{false, true} {
		for round := 1; round <= 5; round++ {
			for _, what := range []string{"a write", "an unlogged write", "a rewind"} {
				r.store = New(r.store.rdb)
				if warm {
					r.wantWhatRedisHolds("at first")
					r.change(size / 2)
				}
				restore := r.backUp()
				r.change(size / 4)
				rounds := -1 // the first reads the checks
				r.beforeRound = func() {
					if rounds++; rounds == round {
						map[string]func(){"a write": func() { r.change(9) }, "an unlogged write": func() { r.changeUnlogged(1) }, "a rewind": restore}[what]()
					}
				}
				r.wantWhatRedisHolds(fmt.Sprintf("with %s before round %d, warm %t", what, round, warm))
				r.beforeRound = func() {}
			}
		}
	}
}

func TestAReadEndsWhileAnEarlierReleaseKeepsWriting(t *testing.T) {
	t.Parallel()
	r := newMirrorRig(t)
	r.change(2 * pageSize)
	r.beforeRound = func() { r.changeUnlogged(1) }
	r.wantWhatRedisHolds("during an upgrade")
}

func TestAChangeOnOneClusterDoesNotReadTheOthers(t *testing.T) {
	t.Parallel()
	bytesToFollow := func(size int) int {
		r := newMirrorRig(t)
		r.change(size)
		r.wantWhatRedisHolds("at first")
		r.change(1)
		r.replied = 0
		r.wantWhatRedisHolds("after the change")
		return r.replied
	}
	if few, many := bytesToFollow(2), bytesToFollow(3*pageSize); many > few+100 {
		t.Errorf("one change takes %d bytes among many deployments, and %d among two", many, few)
	}
}

// observe gives the first n deployments a plan that they have applied.
func (r *mirrorRig) observe(n int, health model.State) {
	r.commit(func(tx *queue.Tx) {
		for i := range n {
			PutDesired(tx, r.on(i), model.Desired{Action: model.Deploy, Generation: 1, Digest: "a"})
			PutObserved(tx, r.on(i), model.Observed{Generation: 1, Digest: "a", Health: model.Condition{State: health}})
		}
	})
}

func (r *mirrorRig) shown(cluster int) model.State {
	all, err := r.store.AllDeployments(r.t.Context(), r.repo)
	if err != nil {
		r.t.Fatal(err)
	}
	return all.Observed.At(r.on(cluster).Slot).Health.State
}

func TestObservationsLagOnlyWhileTheGitRepoIsNotReady(t *testing.T) {
	r := newMirrorRig(t)
	r.store.AllowLag()
	lags := func() bool { return !r.store.mirrorOf(r.repo).lagsUntil.IsZero() }

	r.observe(manyDeployments, model.Ready)
	if shown := r.shown(0); shown != model.Ready || lags() {
		t.Errorf("with all ready: %s is shown, and lag is %t", shown, lags())
	}
	r.observe(1, model.Failed)
	if shown := r.shown(0); shown != model.Failed || !lags() {
		t.Errorf("after a failure: %s is shown, and lag is %t", shown, lags())
	}
}

func TestLagEndsWhenAPlanDropsTheLastDeploymentThatWasNotReady(t *testing.T) {
	r := newMirrorRig(t)
	r.store.AllowLag()
	r.observe(manyDeployments+1, model.Ready)
	r.observe(1, model.Failed)
	r.shown(0)
	r.store.mirrorOf(r.repo).lagsUntil = time.Now().Add(time.Hour)

	r.observe(2, model.Failed)
	if shown := r.shown(1); shown != model.Ready {
		t.Fatalf("%s is shown, so nothing lags", shown)
	}
	r.commit(func(tx *queue.Tx) { DeleteDeployment(tx, r.on(0)) })
	if shown := r.shown(1); shown != model.Failed {
		t.Errorf("the only deployment that has failed is shown as %s", shown)
	}
}
