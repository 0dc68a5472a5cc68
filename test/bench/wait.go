package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

// await calls check until it returns nil. The pause is a two-hundredth of the
// time so far, which bounds both the error of a figure and the cost of looking.
func (in *installation) await(check func() error) {
	start := time.Now()
	for {
		err := check()
		if err == nil {
			return
		}
		for _, m := range in.members() {
			if m.Exited() {
				in.t.Fatalf("the %s has ended:\n%s", m.name, m.Tail(20))
			}
		}
		if time.Since(start) > in.patience {
			in.t.Fatalf("after %s: %v", in.patience, err)
		}
		in.sleep(max(5*time.Millisecond, time.Since(start)/200))
	}
}

func (g *gitRepo) key() model.Name { return model.Name{Namespace: "default", Name: g.name} }

func (g *gitRepo) plan() model.Plan {
	heads, err := state.New(g.keys).Heads(g.ctx, []model.Name{g.key()})
	g.must(err)
	return heads[0].Plan
}

func (g *gitRepo) status() (s status.Repo, err error) {
	data, err := g.get("http://" + g.receiver.api + "/api/v1/repos/" + g.key().String())
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	return s, err
}

// rolling reports whether the lane of rollouts has jobs.
func (in *installation) rolling() bool {
	groups, _ := in.keys.XInfoGroups(in.ctx, queue.Bulk.Stream()).Result() // the stream may not exist yet
	return len(groups) > 0 && (groups[0].Pending > 0 || groups[0].Lag > 0)
}

func (g *gitRepo) awaitReady(commit string, deployments int) (asked time.Time) {
	return g.awaitStates(commit, states{model.Ready: deployments})
}

// states counts deployments.
type states map[model.State]int

// shownBy reports whether a GitRepo has these deployments, and is itself in one of their states.
func (want states) shownBy(s status.Repo) bool {
	for state, n := range want {
		if s.Deployments.States[state] != n {
			return false
		}
	}
	return want[s.State] > 0
}

// awaitStates returns the time of the request to which the status API first showed
// the states. That request may cost as much as many deployments, so it is made only
// when small reads of Redis show that the commit is planned and its jobs are done.
func (g *gitRepo) awaitStates(commit string, want states) (asked time.Time) {
	var notBefore time.Time
	waiting := fmt.Errorf("commit %s is not planned, or its jobs are not done", commit)
	g.await(func() error {
		if time.Now().Before(notBefore) || g.rolling() || g.plan().Commit != commit {
			return waiting
		}
		asked = time.Now()
		s, err := g.status()
		notBefore = time.Now().Add(2 * time.Since(asked))
		switch {
		case err != nil:
			waiting = err
		case s.State == model.Failed && want[model.Failed] == 0:
			g.t.Fatalf("GitRepo %s has failed: %s", g.name, s.Message)
		case s.Commit == commit && want.shownBy(s):
			return nil
		default:
			waiting = fmt.Errorf("GitRepo %s is %s with %v, want %v: %s", g.name, s.State, s.Deployments.States, want, s.Message)
		}
		return waiting
	})
	return asked
}

const jobsKey = queue.Prefix + "queue:jobs"

// jobs counts the jobs that wait or run.
func (in *installation) jobs() int {
	n, err := in.keys.HLen(in.ctx, jobsKey).Result()
	in.must(err)
	return int(n)
}

func (in *installation) awaitNoJobs() {
	in.await(func() error {
		if n := in.jobs(); n > 0 {
			return fmt.Errorf("%d jobs are left", n)
		}
		return nil
	})
}

// awaitConcluded waits until the plan has taken in the last result of a commit.
func (g *gitRepo) awaitConcluded(commit string) {
	g.await(func() error {
		if g.plan().ReadyCommit != commit {
			return errors.New("the plan does not show the commit as ready")
		}
		return nil
	})
}

// settle waits out the work that follows Ready, so that it falls into no other figure.
func (g *gitRepo) settle() {
	g.awaitConcluded(g.repo.Head())
	g.awaitNoJobs()
}

// planDelayLimit is more than a worker puts off the plan that follows a rollout's last deploy, in all but a huge fleet.
const planDelayLimit = 16 * time.Second

// awaitQuiet waits until no job waits or runs, and none that follows from a change is soon due.
func (in *installation) awaitQuiet() {
	in.await(func() error {
		var jobs *redis.IntCmd
		var due *redis.StringSliceCmd
		_, err := in.keys.TxPipelined(in.ctx, func(tx redis.Pipeliner) error {
			jobs = tx.HLen(in.ctx, jobsKey)
			due = tx.ZRangeByScore(in.ctx, queue.Prefix+"queue:due", &redis.ZRangeBy{Min: "0", Max: fmt.Sprint(time.Now().Add(planDelayLimit).UnixMilli())})
			return nil
		})
		in.must(err)
		soon := slices.DeleteFunc(due.Val(), func(entry string) bool { return !strings.HasPrefix(entry, string(queue.Changes)+" ") })
		if jobs.Val() > 0 || len(soon) > 0 {
			return fmt.Errorf("%d jobs are left, and %d soon due", jobs.Val(), len(soon))
		}
		return nil
	})
}

// heldBy counts the jobs of a rollout that a worker has claimed and not finished.
func (in *installation) heldBy(worker *member) (held int64) {
	consumers, err := in.keys.XInfoConsumers(in.ctx, queue.Bulk.Stream(), queue.Group).Result()
	in.must(err)
	for _, c := range consumers {
		if strings.HasSuffix(c.Name, fmt.Sprint("-", worker.PID())) {
			held += c.Pending
		}
	}
	return held
}

// awaitWatches waits until the workers watch some Clusters. others is the number of watches that are not their own.
func (in *installation) awaitWatches(others, clusters int) {
	const perCluster = 2 // the records, and the bundles' one kind
	in.await(func() error {
		in.sleep(200 * time.Millisecond)
		if n := in.openWatches() - others; n < perCluster*clusters {
			return fmt.Errorf("%d watches are open", n)
		}
		return nil
	})
}
