// Package state keeps desired and observed state, bundle contents and history in Redis.
//
// Reads go through Store. Writes that belong to a job are added to its
// queue.Tx, so that they land only while it holds its lease. A value that does
// not decode reads as missing, and missing means unknown: the jobs rebuild it.
package state

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/lru"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// The keys that are not per GitRepo.
const (
	reposKey  = queue.Prefix + "repos"  // set: every GitRepo that has state
	checksKey = queue.Prefix + "checks" // hash: Cluster -> model.Check
	configKey = queue.Prefix + "config" // hash: the newest configuration that a worker holds
)

// The kinds of key that each GitRepo has.
const (
	repoKind     = "repo"     // hash of the fields below
	desiredKind  = "desired"  // hash: slot -> model.Desired
	observedKind = "observed" // hash: slot -> model.Observed
	partsKind    = "specs"    // hash: hash -> a part of a digest
	contentsKind = "contents" // hash: hash -> encoded files
	approvedKind = "approved" // hash: slot -> the generation that a person approved
	historyKind  = "history"  // list: model.Event, newest first
	keptKind     = "kept"     // list: what pruning left in place, newest first
)

// hostedKind is a set for each Cluster: the deployments observed there.
const hostedKind = "hosted"

// The fields of a repoKind key.
const (
	sourceField = "source"
	scanField   = "scan"
	planField   = "plan"
	hookField   = "hookAt"
	syncField   = "syncAt"
	heldField   = "held"
)

func key(kind string, name model.Name) string { return queue.Prefix + kind + ":" + name.String() }

// Store reads the state.
type Store struct {
	rdb redis.UniversalClient

	// What was last read, to spare decoding it again. Each read checks it against Redis.
	mirrors *lru.Cache[model.Name, *mirrored]
	scans   *lru.Cache[model.Name, scanned]
	checks  atomic.Pointer[mirror[checkMap]]
	// creating guards the look-up that adds a GitRepo to mirrors.
	creating     sync.Mutex
	mirrorMemory int
	allowsLag    bool

	pulse pulse
}

// The limits, in bytes, of what a Store keeps. Each always keeps the last GitRepo.
const (
	defaultMirrorMemory = 96 << 20
	scanMemory          = 48 << 20
)

// New returns the Store kept in rdb.
func New(rdb redis.UniversalClient) *Store {
	s := &Store{
		rdb: rdb, scans: lru.New[model.Name, scanned](scanMemory),
		pulse: pulse{key: queue.Prefix + "pulse:" + rand.Text()},
	}
	s.KeepDeployments(defaultMirrorMemory)
	s.checks.Store(&mirror[checkMap]{})
	return s
}

// KeepDeployments sets how many bytes the copies of GitRepos' deployments may take. Call it before any read.
func (s *Store) KeepDeployments(bytes int64) {
	s.mirrorMemory = int(bytes)
	s.mirrors = lru.New[model.Name, *mirrored](s.mirrorMemory)
}

// AllowLag is for a process that is asked again and again, and stores no answer. While a large
// GitRepo's results pour in, the Store may then give those of some seconds ago. Call it before any read.
func (s *Store) AllowLag() { s.allowsLag = true }

// Ping checks that Redis answers.
func (s *Store) Ping(ctx context.Context) error { return failure(s.rdb.Ping(ctx).Err()) }

// Error is a failure of Redis, which says nothing about the job that met it.
type Error struct{ Err error }

func (e *Error) Error() string { return "redis: " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// failure wraps an error of Redis. A missing value is not an error.
func failure(err error) error {
	if err == nil || errors.Is(err, redis.Nil) {
		return nil
	}
	return &Error{err}
}

// together runs reads as one transaction, so that they see one moment.
func (s *Store) together(ctx context.Context, reads func(redis.Pipeliner)) error {
	commands, err := s.rdb.TxPipelined(ctx, func(p redis.Pipeliner) error { reads(p); return nil })
	for _, command := range commands {
		if err := failure(command.Err()); err != nil {
			return err
		}
	}
	return failure(err)
}

func encode[T any](value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("state is plain data: %v", err))
	}
	return string(data)
}

func decode[T any](text string) (value T, ok bool) {
	if json.Unmarshal([]byte(text), &value) != nil {
		var zero T
		return zero, false
	}
	return value, true
}
