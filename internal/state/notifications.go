package state

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// notifiedKind is a hash for each GitRepo that has notifications. Only its notify job writes it.
const (
	notifiedKind     = "notified"
	ledgerField      = "ledger"
	undeliveredField = "undelivered"
	// notifiedTTL clears up after a GitRepo that vanished while its job had no due time.
	notifiedTTL = 30 * 24 * time.Hour
)

// readUndelivered queues the read of a GitRepo's warnings about notifications,
// and returns what decodes the reply.
func readUndelivered(ctx context.Context, p redis.Pipeliner, repo model.Name) func() []string {
	text := p.HGet(ctx, key(notifiedKind, repo), undeliveredField)
	return func() []string {
		warnings, _ := decode[[]string](text.Val())
		return warnings
	}
}

// Ledgers reads what has been sent, and is still owed, for those of the GitRepos that have a ledger.
func Ledgers[T any](ctx context.Context, s *Store, repos ...model.Name) (map[model.Name]T, error) {
	ledgers := map[model.Name]T{}
	for batch := range slices.Chunk(repos, 200) {
		var replies []*redis.StringCmd
		err := s.together(ctx, func(p redis.Pipeliner) {
			for _, repo := range batch {
				replies = append(replies, p.HGet(ctx, key(notifiedKind, repo), ledgerField))
			}
		})
		if err != nil {
			return nil, err
		}
		for i, reply := range replies {
			if ledger, ok := decode[T](reply.Val()); ok {
				ledgers[batch[i]] = ledger
			}
		}
	}
	return ledgers, nil
}

// PutUndelivered stores, beside its ledger, the warnings that a GitRepo's status is to show.
func PutUndelivered(tx *queue.Tx, repo model.Name, warnings []string) {
	tx.Do("HSET", key(notifiedKind, repo), undeliveredField, encode(warnings))
}

// PutLedger stores a GitRepo's ledger.
func PutLedger[T any](tx *queue.Tx, repo model.Name, ledger T) {
	tx.Do("HSET", key(notifiedKind, repo), ledgerField, encode(ledger))
	tx.Do("PEXPIRE", key(notifiedKind, repo), strconv.FormatInt(notifiedTTL.Milliseconds(), 10))
}

// DeleteLedger forgets a GitRepo that has no notifications any more.
func DeleteLedger(tx *queue.Tx, repo model.Name) { tx.Do("DEL", key(notifiedKind, repo)) }
