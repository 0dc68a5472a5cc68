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

// An Errand is something that a person asks of a worker, because a receiver
// reaches neither git nor a cluster, and writes no configuration. Its request
// and its answer expire; if Redis loses them, the person asks again.
type Errand struct {
	Kind JobKind
	// Subject is the GitRepo or Cluster that it is about.
	Subject model.Name
	ID      string
}

// NewErrand returns an errand with a random ID.
func NewErrand(kind JobKind, subject model.Name) Errand {
	return Errand{Kind: kind, Subject: subject, ID: rand.Text()}
}

// ParseErrand reads the key of an errand's job.
func ParseErrand(key string) (Errand, bool) {
	kind, subject := SplitKey(key)
	subject, id, _ := strings.Cut(subject, "#")
	name, ok := model.ParseName(subject)
	return Errand{Kind: kind, Subject: name, ID: id}, ok && id != ""
}

// Key is the job that runs the errand.
func (e Errand) Key() string { return string(e.Kind) + ":" + e.Subject.String() + "#" + e.ID }

func (e Errand) requestKey() string { return queue.Prefix + "request:" + e.Key() }
func (e Errand) answerKey() string  { return queue.Prefix + "answer:" + e.Key() }

func putExpiring(tx *queue.Tx, key, value string, ttl time.Duration) {
	tx.Do("SET", key, value, "PX", strconv.FormatInt(ttl.Milliseconds(), 10))
}

func get[T any](ctx context.Context, s *Store, key string) (value T, ok bool, err error) {
	text, err := s.rdb.Get(ctx, key).Result()
	value, ok = decode[T](text)
	return value, ok, failure(err)
}

// PutRequest stores what an errand asks for, and queues it.
func PutRequest[T any](tx *queue.Tx, lane queue.Lane, e Errand, request T, ttl time.Duration) {
	putExpiring(tx, e.requestKey(), encode(request), ttl)
	tx.Add(lane, e.Key())
}

// Request reads what an errand asks for, and reports whether it is still there.
func Request[T any](ctx context.Context, s *Store, e Errand) (T, bool, error) {
	return get[T](ctx, s, e.requestKey())
}

// PutAnswer stores an errand's outcome in place of its request.
func PutAnswer[T any](tx *queue.Tx, e Errand, answer T, ttl time.Duration) {
	putExpiring(tx, e.answerKey(), encode(answer), ttl)
	tx.Do("DEL", e.requestKey())
}

// Answer reads an errand's outcome, and reports whether there is one.
func Answer[T any](ctx context.Context, s *Store, e Errand) (T, bool, error) {
	return get[T](ctx, s, e.answerKey())
}

// Claim takes an errand's request away, and reports whether it was there. A
// worker claims it before it changes anything, and a receiver when it gives
// up, so that only one of the two happens.
func (s *Store) Claim(ctx context.Context, e Errand) (bool, error) {
	n, err := s.rdb.Del(ctx, e.requestKey()).Result()
	return n == 1, failure(err)
}
