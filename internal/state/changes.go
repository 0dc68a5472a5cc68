package state

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/queue"
)

// The large hashes each have a stamp and a log of changes, so that a reader who has a copy asks only for
// what has changed since. Each change replaces the stamp, and the log has it with the stamps before and after.
//
// So the log proves itself. Unless its entries lead from the reader's stamp to the present one, something is
// missing: the log was trimmed, Redis went back in time, or a release that keeps no log has written.

// stampsKey is a hash: the key of a hash -> a random value that changes with it.
// Unlike a counter, it cannot come round again after a failover has lost some writes.
const stampsKey = queue.Prefix + "stamps"

const stampLength = 12

// logKey is a stream with the fields "from", "to" and "field". It is about as long as its hash.
func logKey(hash string) string {
	return queue.Prefix + "changes:" + strings.TrimPrefix(hash, queue.Prefix)
}

// noteChange must go with every write to a field of such a hash.
func noteChange(tx *queue.Tx, hash, field string) {
	tx.LogChange(queue.Change{Hash: hash, Field: field, Log: logKey(hash), Stamps: stampsKey, Stamp: rand.Text()[:stampLength]})
}

func putLogged(tx *queue.Tx, hash, field, value string) {
	tx.Do("HSET", hash, field, value)
	noteChange(tx, hash, field)
}

func deleteLogged(tx *queue.Tx, hash, field string) {
	tx.Do("HDEL", hash, field)
	noteChange(tx, hash, field)
}

// deleteLog forgets the stamp and the log of a hash that is empty.
func deleteLog(tx *queue.Tx, hash string) {
	tx.Do("HDEL", stampsKey, hash)
	tx.Do("DEL", logKey(hash))
}

// pageSize is how many fields are read at a time, which bounds how long one read holds up Redis.
const pageSize = 500

// A position is a state of a hash: its stamp, and the last entry of its log.
type position struct {
	stamp, entry string
}

// A change is an entry of a log, with the value that its field has now. That is empty if the field is gone.
type change struct {
	from         string
	to           position
	field, value string
}

// A page is what Redis says of a hash at one moment.
type page struct {
	end    position
	length int
	// changes are the first of those that follow the position that was asked about.
	changes []change
}

// pageScript takes a hash, its log and the stamps; and an entry, with the number of later ones to return.
const pageScript = `
local last = redis.call('XREVRANGE', KEYS[2], '+', '-', 'COUNT', 1)[1]
local reply = { redis.call('HGET', KEYS[3], KEYS[1]) or '', last and last[1] or '0-0', tostring(redis.call('HLEN', KEYS[1])) }
if ARGV[1] == '' then return reply end
for _, entry in ipairs(redis.call('XRANGE', KEYS[2], '(' .. ARGV[1], '+', 'COUNT', ARGV[2])) do
  local from, to, field = entry[2][2] or '', entry[2][4] or '', entry[2][6] or ''
  for _, word in ipairs({ from, to, entry[1], field, redis.call('HGET', KEYS[1], field) or '' }) do reply[#reply + 1] = word end
end
return reply`

// readPage queues the read of the changes that follow a position, or of none for the zero position.
// It returns what decodes the reply.
func readPage(ctx context.Context, p redis.Pipeliner, hash string, after position) func() page {
	// A transaction cannot fall back from a script's hash to its text.
	reply := p.Eval(ctx, pageScript, []string{hash, logKey(hash), stampsKey}, after.entry, pageSize)
	return func() page {
		words, _ := reply.StringSlice() // the transaction has reported any error
		found := page{end: position{stamp: words[0], entry: words[1]}}
		found.length, _ = decode[int](words[2])
		for w := words[3:]; len(w) > 0; w = w[5:] {
			found.changes = append(found.changes, change{from: w[0], to: position{stamp: w[1], entry: w[2]}, field: w[3], value: w[4]})
		}
		return found
	}
}
