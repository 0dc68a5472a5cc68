package state

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// Head is the small part of a GitRepo's state. What is missing is zero.
type Head struct {
	Source model.Source
	Plan   model.Plan
	Trace  model.Trace
	// HookAt is when a verified webhook last announced its ref.
	HookAt time.Time
	// SyncAt is when a person last asked for everything to be tried again.
	SyncAt time.Time
	// Held is the ref's tip, while a pin keeps it from being deployed.
	Held string
	// HasScan says whether a scan is stored, and Entries and Observations count the
	// stored Desired and Observed values. They let a reader notice that Redis has lost some.
	HasScan               bool
	Entries, Observations int
}

// PlanIsBehind reports whether the plan was made for another scan, or for a configuration with another hash.
func (h Head) PlanIsBehind(configHash string) bool {
	return h.Plan.Scan != h.Source.Scan || h.Plan.Config != configHash
}

// readHead queues the reads of a Head, and returns what decodes their replies.
func readHead(ctx context.Context, p redis.Pipeliner, repo model.Name) func() Head {
	fields := p.HMGet(ctx, key(repoKind, repo), sourceField, planField, hookField, syncField, heldField, traceField)
	hasScan := p.HExists(ctx, key(repoKind, repo), scanField)
	entries, observations := p.HLen(ctx, key(desiredKind, repo)), p.HLen(ctx, key(observedKind, repo))
	return func() Head {
		text := func(i int) string { s, _ := fields.Val()[i].(string); return s }
		h := Head{HasScan: hasScan.Val(), Entries: int(entries.Val()), Observations: int(observations.Val())}
		h.Source, _ = decode[model.Source](text(0))
		h.Plan, _ = decode[model.Plan](text(1))
		h.HookAt, _ = decode[time.Time](text(2))
		h.SyncAt, _ = decode[time.Time](text(3))
		h.Held = text(4)
		h.Trace, _ = decode[model.Trace](text(5))
		return h
	}
}

// Heads reads the Head of each GitRepo.
func (s *Store) Heads(ctx context.Context, repos []model.Name) ([]Head, error) {
	heads := make([]Head, 0, len(repos))
	for batch := range slices.Chunk(repos, 200) {
		var replies []func() Head
		err := s.together(ctx, func(p redis.Pipeliner) {
			for _, repo := range batch {
				replies = append(replies, readHead(ctx, p, repo))
			}
		})
		if err != nil {
			return nil, err
		}
		for _, reply := range replies {
			heads = append(heads, reply())
		}
	}
	return heads, nil
}

// Known lists the GitRepos that have state, whether or not they are still configured.
func (s *Store) Known(ctx context.Context) ([]model.Name, error) {
	members, err := s.rdb.SMembers(ctx, reposKey).Result()
	var names []model.Name
	for _, member := range members {
		if name, ok := model.ParseName(member); ok {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, model.Name.Compare)
	return names, failure(err)
}

// Fetched is what a GitRepo's fetch job has stored.
type Fetched struct {
	Head
	// Scan is nil unless it is whole, and the one that Source names.
	Scan *Scan
}

// Fetched reads what a GitRepo's fetch job has stored.
func (s *Store) Fetched(ctx context.Context, repo model.Name) (Fetched, error) {
	return s.fetched(ctx, repo, false, func(reads func(redis.Pipeliner)) error { return s.together(ctx, reads) })
}

// Contents is Fetched, with the hashes of the stored contents. With verify it notices
// damage to the stored scan, for which this process's copy would otherwise stand in.
func (s *Store) Contents(ctx context.Context, repo model.Name, verify bool) (Fetched, []string, error) {
	var hashes *redis.StringSliceCmd
	f, err := s.fetched(ctx, repo, verify, func(reads func(redis.Pipeliner)) error {
		return s.together(ctx, func(p redis.Pipeliner) {
			reads(p)
			hashes = p.HKeys(ctx, key(contentsKind, repo))
		})
	})
	return f, hashes.Val(), err
}

// fetched reads a Head and its scan. run must make the reads that it is given in one transaction, and may add
// its own. It is called a second time if this process's copy of the scan turns out to be out of date.
func (s *Store) fetched(ctx context.Context, repo model.Name, verify bool, run func(reads func(redis.Pipeliner)) error) (Fetched, error) {
	var head func() Head
	if last, known := s.scans.Get(repo); known && !verify {
		var size *redis.IntCmd
		err := run(func(p redis.Pipeliner) {
			head = readHead(ctx, p, repo)
			size = p.HStrLen(ctx, key(repoKind, repo), scanField)
		})
		if err != nil {
			return Fetched{}, err
		}
		if h := head(); h.Source.Scan == last.hash && int(size.Val()) == last.size {
			return Fetched{h, last.scan}, nil
		}
	}
	var text *redis.StringCmd
	err := run(func(p redis.Pipeliner) {
		head = readHead(ctx, p, repo)
		text = p.HGet(ctx, key(repoKind, repo), scanField)
	})
	if err != nil {
		return Fetched{}, err
	}
	h := head()
	return Fetched{h, s.decodeScan(repo, text.Val(), h.Source.Scan)}, nil
}

// PutSource stores the result of a look at git.
func PutSource(tx *queue.Tx, repo model.Name, source model.Source) {
	tx.Do("HSET", key(repoKind, repo), sourceField, encode(source))
	tx.Do("SADD", reposKey, repo.String())
}

// DeleteContent forgets stored files.
func DeleteContent(tx *queue.Tx, repo model.Name, hash string) {
	tx.Do("HDEL", key(contentsKind, repo), hash)
}

// DeleteFetched forgets all that a GitRepo's fetch job has stored.
func DeleteFetched(tx *queue.Tx, repo model.Name) {
	tx.Do("HDEL", key(repoKind, repo), sourceField, scanField, hookField, syncField, heldField)
	tx.Do("DEL", key(contentsKind, repo), key(actionsKind, repo), key(versionsKind, repo))
}

// PutHeld stores Head.Held.
func PutHeld(tx *queue.Tx, repo model.Name, commit string) {
	tx.Do("HSET", key(repoKind, repo), heldField, commit)
}

// Content returns nil if the files are missing or damaged. It adds them to the job's claim on memory, under their hash.
func (s *Store) Content(ctx context.Context, repo model.Name, hash string) (bundle.Files, error) {
	data, err := s.rdb.HGet(ctx, key(contentsKind, repo), hash).Bytes()
	if err != nil {
		return nil, failure(err)
	}
	if err := memory.ClaimOf(ctx).Need(ctx, hash, bundle.DecodedSize(data)); err != nil {
		return nil, err
	}
	files, _ := bundle.DecodeContent(data, hash)
	return files, nil
}

// NoteHook records that a verified webhook has announced a GitRepo's ref.
func NoteHook(tx *queue.Tx, repo model.Name, at time.Time) {
	tx.Do("HSET", key(repoKind, repo), hookField, encode(at))
}

// NoteSync records that a person has asked for everything to be tried again.
func NoteSync(tx *queue.Tx, repo model.Name, at time.Time) {
	tx.Do("HSET", key(repoKind, repo), syncField, encode(at))
}
