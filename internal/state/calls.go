package state

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// A Call is a request that a receiver passes to a worker, and whose answer it waits for:
// a receiver reaches neither git nor a cluster, and writes no configuration. The request
// and its answer expire; if Redis loses them, the person asks again.
type Call struct {
	Kind JobKind
	// Subject is the GitRepo or Cluster that it is about.
	Subject model.Name
	ID      string
}

// NewCall returns a call with a random ID.
func NewCall(kind JobKind, subject model.Name) Call {
	return Call{Kind: kind, Subject: subject, ID: rand.Text()}
}

// ParseCall reads the key of a call's job.
func ParseCall(key string) (Call, bool) {
	kind, subject := SplitKey(key)
	subject, id, _ := strings.Cut(subject, "#")
	name, ok := model.ParseName(subject)
	return Call{Kind: kind, Subject: name, ID: id}, ok && id != ""
}

// Key is the job that runs the call.
func (c Call) Key() string { return string(c.Kind) + ":" + c.Subject.String() + "#" + c.ID }

func (c Call) requestKey() string { return queue.Prefix + "request:" + c.Key() }
func (c Call) answerKey() string  { return queue.Prefix + "answer:" + c.Key() }

func putExpiring(tx *queue.Tx, key, value string, ttl time.Duration) {
	tx.Do("SET", key, value, "PX", strconv.FormatInt(ttl.Milliseconds(), 10))
}

func get[T any](ctx context.Context, s *Store, key string) (value T, ok bool, err error) {
	text, err := s.rdb.Get(ctx, key).Result()
	value, ok = decode[T](text)
	return value, ok, failure(err)
}

// PutRequest stores what a call asks for, and queues it.
func PutRequest[T any](tx *queue.Tx, lane queue.Lane, c Call, request T, ttl time.Duration) {
	putExpiring(tx, c.requestKey(), encode(request), ttl)
	tx.Add(lane, c.Key())
}

// Request reads what a call asks for, and reports whether it is still there.
func Request[T any](ctx context.Context, s *Store, c Call) (T, bool, error) {
	return get[T](ctx, s, c.requestKey())
}

// PutAnswer stores a call's outcome in place of its request.
func PutAnswer[T any](tx *queue.Tx, c Call, answer T, ttl time.Duration) {
	putExpiring(tx, c.answerKey(), encode(answer), ttl)
	tx.Do("DEL", c.requestKey())
}

// Answer reads a call's outcome, and reports whether there is one.
func Answer[T any](ctx context.Context, s *Store, c Call) (T, bool, error) {
	return get[T](ctx, s, c.answerKey())
}

// Claim takes a call's request away, and reports whether it was there. A
// worker claims it before it changes anything, and a receiver when it gives
// up, so that only one of the two happens.
func (s *Store) Claim(ctx context.Context, c Call) (bool, error) {
	n, err := s.rdb.Del(ctx, c.requestKey()).Result()
	return n == 1, failure(err)
}
