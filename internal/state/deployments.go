package state

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

func bySlot[T any](fields map[string]string) map[model.Slot]T {
	values := make(map[model.Slot]T, len(fields))
	for field, text := range fields {
		slot, named := model.ParseSlot(field)
		if value, ok := decode[T](text); ok && named {
			values[slot] = value
		}
	}
	return values
}

// Repo is all that the status of a GitRepo is made from, at one moment.
type Repo struct {
	Head
	Deployments
	// Kept says what pruning has lately left in place.
	Kept []string
	// Undelivered says why notifications are not getting through.
	Undelivered []string
	// Announced is the commit of the last webhook that no fetch has dealt with, and Fetching means that one waits or runs.
	Announced string
	Fetching  bool
}

// Pushed describes a push that is stored and has yet to be read, or returns "".
func (r Repo) Pushed() string {
	dealtWith := []string{r.Source.Commit, r.Held, r.Source.Awaited}
	switch {
	case r.Announced == "" && r.Fetching && r.HookAt.After(r.Source.CheckedAt):
		return "a push" // its webhook named no commit
	case r.Announced == "" || slices.Contains(dealtWith, r.Announced):
		return ""
	}
	return "commit " + model.Short(r.Announced)
}

// WorkerRuns reports whether any worker has been heard from lately.
func (s *Store) WorkerRuns(ctx context.Context) (bool, error) {
	workers, err := queue.New(s.rdb).Workers(ctx)
	return slices.ContainsFunc(workers, func(w queue.Worker) bool { return !w.Silent(time.Now()) }), failure(err)
}

// Repo reads the state of one GitRepo.
func (s *Store) Repo(ctx context.Context, repo model.Name) (Repo, error) {
	var head func() Head
	var kept *redis.StringSliceCmd
	var undelivered func() []string
	var announced *redis.StringCmd
	var fetching *redis.BoolCmd
	deployments, err := s.deployments(ctx, repo, forShowing, func(p redis.Pipeliner) {
		head = readHead(ctx, p, repo)
		kept = p.LRange(ctx, key(keptKind, repo), 0, -1)
		undelivered = readUndelivered(ctx, p, repo)
		announced = p.HGet(ctx, queue.HintsKey, FetchKey(repo))
		fetching = p.HExists(ctx, queue.JobsKey, FetchKey(repo))
	})
	if err != nil {
		return Repo{}, err
	}
	return Repo{
		Head: head(), Deployments: deployments, Kept: kept.Val(), Undelivered: undelivered(), Announced: announced.Val(), Fetching: fetching.Val(),
	}, nil
}

// AllDeployments reads a GitRepo's plans and observations, and nothing else.
func (s *Store) AllDeployments(ctx context.Context, repo model.Name) (Deployments, error) {
	return s.deployments(ctx, repo, Prompt, func(redis.Pipeliner) {})
}

// Planning is all that the plan job reads, at one moment.
type Planning struct {
	Fetched
	Deployments
	// Parts are the hashes of the stored parts of digests.
	Parts sets.Set[string]
	// Approved holds the generation of each removal, or change in a stage, that a person has approved.
	Approved map[model.Slot]int64
	// RewoundAt is as in Deployment.
	RewoundAt time.Time
}

// Planning reads the input of a GitRepo's plan job.
func (s *Store) Planning(ctx context.Context, repo model.Name, f Freshness) (Planning, error) {
	var deployments Deployments
	var parts *redis.StringSliceCmd
	var approved *redis.MapStringStringCmd
	var rewoundAt func() time.Time
	fetched, err := s.fetched(ctx, repo, false, func(reads func(redis.Pipeliner)) (err error) {
		deployments, err = s.deployments(ctx, repo, f, func(p redis.Pipeliner) {
			reads(p)
			parts = p.HKeys(ctx, key(partsKind, repo))
			approved = p.HGetAll(ctx, key(approvedKind, repo))
			rewoundAt = s.readRewound(ctx, p)
		})
		return err
	})
	if err != nil {
		return Planning{}, err
	}
	return Planning{Fetched: fetched, Deployments: deployments, Parts: sets.New(parts.Val()...), Approved: bySlot[int64](approved.Val()), RewoundAt: rewoundAt()}, nil
}

// PutPlan stores the summary of a planning.
func PutPlan(tx *queue.Tx, repo model.Name, plan model.Plan) {
	tx.Do("HSET", key(repoKind, repo), planField, encode(plan))
	tx.Do("SADD", reposKey, repo.String())
}

// DeletePlan forgets a GitRepo that has vanished and left nothing behind.
func DeletePlan(tx *queue.Tx, repo model.Name) {
	tx.Do("HDEL", key(repoKind, repo), planField)
	tx.Do("DEL", key(desiredKind, repo), key(partsKind, repo), key(approvedKind, repo), key(keptKind, repo), key(historyKind, repo))
	tx.Do("SREM", reposKey, repo.String())
	deleteLog(tx, key(desiredKind, repo))
	deleteLog(tx, key(observedKind, repo))
}

// DeleteUnreadable drops those of a GitRepo's plans that were found to be damaged.
func DeleteUnreadable(tx *queue.Tx, repo model.Name, stored Deployments) {
	for field := range stored.unreadable {
		deleteLogged(tx, key(desiredKind, repo), field)
	}
}

// RereadDesired has every process read a deployment's plan again, as damage may have left their copies behind.
func RereadDesired(tx *queue.Tx, d model.Deployment) {
	noteChange(tx, key(desiredKind, d.Repo), d.Slot.String())
}

// PutDesired stores the plan for one deployment.
func PutDesired(tx *queue.Tx, d model.Deployment, desired model.Desired) {
	putLogged(tx, key(desiredKind, d.Repo), d.Slot.String(), encode(desired))
}

// DeleteDeployment forgets a deployment of which its cluster has no trace.
func DeleteDeployment(tx *queue.Tx, d model.Deployment) {
	deleteLogged(tx, key(desiredKind, d.Repo), d.Slot.String())
	deleteLogged(tx, key(observedKind, d.Repo), d.Slot.String())
	tx.Do("DEL", redoKey(d))
	noteFailing(tx, d, false)
	tx.Do("SREM", key(hostedKind, d.ClusterName()), d.String())
}

// PutObserved stores what a deploy job saw.
func PutObserved(tx *queue.Tx, d model.Deployment, observed model.Observed) {
	putLogged(tx, key(observedKind, d.Repo), d.Slot.String(), encode(observed))
	tx.Do("SADD", key(hostedKind, d.ClusterName()), d.String())
	noteFailing(tx, d, observed.Failure != nil)
}

// PutFound stores what a record says, unless the deployment has been observed.
func PutFound(tx *queue.Tx, d model.Deployment, observed model.Observed) {
	tx.Do("HSETNX", key(observedKind, d.Repo), d.Slot.String(), encode(observed))
	noteChange(tx, key(observedKind, d.Repo), d.Slot.String())
	tx.Do("SADD", key(hostedKind, d.ClusterName()), d.String())
	tx.Do("SADD", reposKey, d.Repo.String())
}

// Approve lets one generation of a deployment be removed, or enter its stage.
func Approve(tx *queue.Tx, d model.Deployment, generation int64) {
	tx.Do("HSET", key(approvedKind, d.Repo), d.Slot.String(), strconv.FormatInt(generation, 10))
}

// DeleteApproval forgets an approval that has been used, or outdated.
func DeleteApproval(tx *queue.Tx, d model.Deployment) {
	tx.Do("HDEL", key(approvedKind, d.Repo), d.Slot.String())
}

const maxKept = 50

// NoteKept reports an object that pruning left in place.
func NoteKept(tx *queue.Tx, repo model.Name, note string) {
	tx.Do("LREM", key(keptKind, repo), "0", note) // a pruning may take many runs
	pushBounded(tx, key(keptKind, repo), note, maxKept)
}

// Deployment is the state of one deployment.
type Deployment struct {
	Desired  model.Desired
	Observed model.Observed
	// Planned and Seen say whether Desired and Observed are stored.
	Planned, Seen bool
	Redos         []Redo
	// Running means that a worker holds its job. Only Store.Observations sets it.
	Running bool
	// Entries counts its GitRepo's deployments, and Backlog all jobs. Only Store.Deployment sets them, and RewoundAt.
	Entries, Backlog int
	// RewoundAt is when Redis was last found to have gone back to an earlier state, if it has lately.
	RewoundAt time.Time
}

// Redo asks for a full re-apply, after a worker lost its lease while writing.
type Redo struct {
	// ID makes each request distinct.
	ID string `json:"id"`
	// Objects are those that the worker may have written.
	Objects []model.Ref `json:"objects,omitempty"`
}

func redoKey(d model.Deployment) string { return queue.Prefix + "redo:" + d.String() }

// PutRedo stores a request for a full re-apply.
func PutRedo(tx *queue.Tx, d model.Deployment, redo Redo) { tx.Do("SADD", redoKey(d), encode(redo)) }

// DeleteRedo forgets a request that has been served.
func DeleteRedo(tx *queue.Tx, d model.Deployment, redo Redo) { tx.Do("SREM", redoKey(d), encode(redo)) }

// Deployments reads the state of each deployment.
func (s *Store) Deployments(ctx context.Context, ids ...model.Deployment) ([]Deployment, error) {
	return s.each(ctx, ids, func(redis.Pipeliner) {})
}

// Deployment reads the state of one.
func (s *Store) Deployment(ctx context.Context, id model.Deployment) (Deployment, error) {
	var entries, backlog *redis.IntCmd
	var rewoundAt func() time.Time
	all, err := s.each(ctx, []model.Deployment{id}, func(p redis.Pipeliner) {
		entries = p.HLen(ctx, key(desiredKind, id.Repo))
		backlog = p.HLen(ctx, queue.JobsKey)
		rewoundAt = s.readRewound(ctx, p)
	})
	if err != nil {
		return Deployment{}, err
	}
	d := all[0]
	d.Entries, d.Backlog = int(entries.Val()), int(backlog.Val())
	d.RewoundAt = rewoundAt()
	return d, nil
}

func (s *Store) each(ctx context.Context, ids []model.Deployment, rest func(redis.Pipeliner)) ([]Deployment, error) {
	type reply struct {
		desired, observed *redis.StringCmd
		redos             *redis.StringSliceCmd
	}
	replies := make([]reply, len(ids))
	err := s.together(ctx, func(p redis.Pipeliner) {
		rest(p)
		for i, d := range ids {
			replies[i] = reply{
				desired:  p.HGet(ctx, key(desiredKind, d.Repo), d.Slot.String()),
				observed: p.HGet(ctx, key(observedKind, d.Repo), d.Slot.String()),
				redos:    p.SMembers(ctx, redoKey(d)),
			}
		}
	})
	if err != nil {
		return nil, err
	}
	all := make([]Deployment, len(ids))
	for i, r := range replies {
		all[i].Desired, all[i].Planned = decode[model.Desired](r.desired.Val())
		all[i].Observed, all[i].Seen = decode[model.Observed](r.observed.Val())
		for _, text := range r.redos.Val() {
			if redo, ok := decode[Redo](text); ok {
				all[i].Redos = append(all[i].Redos, redo)
			}
		}
	}
	return all, nil
}
