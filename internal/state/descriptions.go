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

	storedAnswer string // as it is in Redis, or empty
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
	d := Describing{Deployment: stored[0], storedAnswer: answer.Val()}
	if described, ok := decode[Described](d.storedAnswer); ok {
		d.Answer, d.Age = &described, descriptionTTL-answerLeft.Val()
	}
	if left := requestLeft.Val(); left > 0 {
		d.Asked, d.Waited = true, describeRequestTTL-left
	}
	return d, nil
}

var askToDescribe = redis.NewScript(`
if (redis.call('GET', KEYS[2]) or '') ~= ARGV[1] then return 0 end
return redis.call('SET', KEYS[1], '{}', 'NX', 'PX', ARGV[2]) and 1 or 0`)

// AskToDescribe stores the request, unless another has been made, or answered, since the caller looked.
// It reports whether it did. The caller then queues the job.
func (s *Store) AskToDescribe(ctx context.Context, id model.Deployment, seen Describing) (first bool, err error) {
	keys := []string{describeRequestKey(id), descriptionKey(id)}
	first, err = askToDescribe.Run(ctx, s.rdb, keys, seen.storedAnswer, describeRequestTTL.Milliseconds()).Bool()
	return first, failure(err)
}

// PutDescribed stores an answer in place of its request.
func PutDescribed(tx *queue.Tx, id model.Deployment, answer Described) {
	putExpiring(tx, descriptionKey(id), encode(answer), descriptionTTL)
	tx.Do("DEL", describeRequestKey(id))
}
