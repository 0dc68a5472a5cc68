package state

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// A describe job is like a Call, but all who look at a deployment share one request and one answer.
// The age of either is told from its time to live, so that no two clocks are compared.
const (
	describeRequestTTL = 30 * time.Second
	descriptionTTL     = 20 * time.Second
)

func describeRequestKey(d model.Deployment) string { return queue.Prefix + "request:" + DescribeKey(d) }
func descriptionKey(d model.Deployment) string     { return queue.Prefix + "answer:" + DescribeKey(d) }

// Described is the answer of a describe job.
type Described struct {
	Description model.Description `json:"description"`
	// Basis is the Version of the deployment's state before the cluster was read.
	Basis string        `json:"basis"`
	Took  time.Duration `json:"took"`
}

// Version changes with the stored state, but not with a run that finds everything as it was.
func (d Deployment) Version() string {
	o := d.Observed
	o.At, o.ReadAt = time.Time{}, time.Time{}
	if o.Failure != nil {
		o.Failure = &model.Failure{Condition: o.Failure.Condition}
	}
	if o.Underway != nil {
		o.Underway = new(*o.Underway)
		o.Underway.Until = time.Time{}
	}
	return model.Hash(d.Desired, o)
}

// Describing is how the description of one deployment stands, at one moment.
type Describing struct {
	Deployment
	// Answer is the last one, or nil, and Age the time since it was stored.
	Answer *Described
	Age    time.Duration
	// Asked means that a request has been waiting for an answer, for the time in Waited.
	Asked  bool
	Waited time.Duration
}

// Describing reads a deployment's state together with its description.
func (s *Store) Describing(ctx context.Context, id model.Deployment) (Describing, error) {
	var answer *redis.StringCmd
	var answerLeft, requestLeft *redis.DurationCmd
	stored, err := s.each(ctx, []model.Deployment{id}, func(p redis.Pipeliner) {
		answer = p.Get(ctx, descriptionKey(id))
		answerLeft, requestLeft = p.PTTL(ctx, descriptionKey(id)), p.PTTL(ctx, describeRequestKey(id))
	})
	if err != nil {
		return Describing{}, err
	}
	d := Describing{Deployment: stored[0]}
	if described, ok := decode[Described](answer.Val()); ok {
		d.Answer, d.Age = &described, descriptionTTL-answerLeft.Val()
	}
	if left := requestLeft.Val(); left > 0 {
		d.Asked, d.Waited = true, describeRequestTTL-left
	}
	return d, nil
}

// AskToDescribe stores the request, and reports whether there was none. The caller then queues the job.
func (s *Store) AskToDescribe(ctx context.Context, id model.Deployment) (first bool, err error) {
	first, err = s.rdb.SetNX(ctx, describeRequestKey(id), "{}", describeRequestTTL).Result()
	return first, failure(err)
}

// PutDescribed stores an answer in place of its request.
func PutDescribed(tx *queue.Tx, id model.Deployment, answer Described) {
	putExpiring(tx, descriptionKey(id), encode(answer), descriptionTTL)
	tx.Do("DEL", describeRequestKey(id))
}
