package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// A full Redis refuses every write, so one GitRepo's files must never take the
// room that webhooks, results and other GitRepos need.

// uploadsKey is a hash: GitRepo -> "BYTES UNTIL", for the room that a fetch is about to take.
const uploadsKey = queue.Prefix + "uploads"

const (
	// An upload of up to smallUpload bytes goes with its job's result, and reserves nothing.
	smallUpload = 128 << 10
	// batchSize is about how much of a larger one is sent at a time.
	batchSize = 1 << 20
	// reservationTTL ends the reservation of a worker that died.
	reservationTTL = time.Minute
)

// Upload is what a fetch job is about to store.
type Upload struct {
	// Contents holds encoded files, by their hash.
	Contents map[string][]byte
	Scan     *Scan
}

// sizes returns the bytes of the files, and those that are needed beside them:
// the scan, the plan's copy of its options, and the largest content while Redis sends it to a worker.
func (u Upload) sizes() (files, beside int64) {
	for _, data := range u.Contents {
		files += int64(len(data))
		beside = max(beside, int64(len(data)))
	}
	return files, beside + 2*int64(len(encodeScan(u.Scan)))
}

// NoRoomError means that an upload does not fit, and that none of it is stored.
type NoRoomError struct {
	Files, Needed int64
	// Free is what the upload may take. It, Used and Limit are zero if Redis does not tell.
	Free, Used, Limit int64
}

func (e *NoRoomError) Error() string {
	text := fmt.Sprintf("its files do not fit in Redis: they take %s compressed and need %s in all", Size(e.Files), Size(e.Needed))
	if e.Limit == 0 {
		return text + ", and Redis refused them for want of memory"
	}
	return fmt.Sprintf("%s, and %s is free for them (%s of maxmemory %s is in use, and some is kept for webhooks and results)",
		text, Size(e.Free), Size(e.Used), Size(e.Limit))
}

// Size writes a number of bytes for people.
func Size(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%d KiB", (bytes+1023)>>10)
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

// redisMemory is what Redis says of its own.
type redisMemory struct {
	// known is false if it refuses INFO, or names no maxmemory there.
	known bool
	// limit is zero if there is none.
	used, limit int64
}

func (s *Store) memory(ctx context.Context) (redisMemory, error) {
	text, err := s.rdb.Info(ctx, "memory").Result()
	if errors.As(err, new(redis.Error)) {
		return redisMemory{}, nil
	}
	fields := map[string]int64{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name], _ = strconv.ParseInt(value, 10, 64)
	}
	limit, known := fields["maxmemory"]
	return redisMemory{known: known, used: fields["used_memory"] - fields["mem_not_counted_for_evict"], limit: limit}, failure(err)
}

// refusal returns nil if an upload fits beside what others have reserved. A large one must leave
// a quarter of Redis free, and a small one a tenth, so that small commits pass when large ones no longer do.
func (m redisMemory) refusal(files, needed, reserved int64) error {
	headroom := m.limit / 4
	if needed <= max(m.limit/100, smallUpload) {
		headroom = m.limit / 10
	}
	free := max(m.limit-headroom-m.used-reserved, 0)
	if m.limit == 0 || needed <= free {
		return nil
	}
	return &NoRoomError{Files: files, Needed: needed, Free: free, Used: m.used, Limit: m.limit}
}

// reserve returns the bytes that other GitRepos had reserved by then.
var reserve = redis.NewScript(luaNow + `
local others, all = 0, redis.call('HGETALL', KEYS[1])
for i = 1, #all, 2 do
  local bytes, ends = string.match(all[i + 1], '^(%d+) (%d+)$')
  if not bytes or tonumber(ends) < now then
    redis.call('HDEL', KEYS[1], all[i])
  elseif all[i] ~= ARGV[1] then
    others = others + tonumber(bytes)
  end
end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2] .. ' ' .. int(now + tonumber(ARGV[3])))
return others`)

// PutContents stores an upload's files, at once or with the job's result, and makes
// sure of room for its scan. It returns a NoRoomError if they do not fit.
func (s *Store) PutContents(ctx context.Context, job *queue.Job, result *queue.Tx, repo model.Name, u Upload) error {
	files, beside := u.sizes()
	needed := files + beside
	m, err := s.memory(ctx)
	if err != nil {
		return err
	}
	if err := m.refusal(files, needed, 0); err != nil {
		return err
	}
	if needed <= smallUpload {
		for hash, data := range u.Contents {
			putContent(result, repo, hash, data)
		}
		return nil
	}

	if m.limit > 0 {
		result.Do("HDEL", uploadsKey, repo.String())
		err = s.reserve(ctx, repo, files, needed)
	}
	if err == nil {
		err = writeContents(ctx, job, repo, u.Contents, m.spare(beside))
	}
	if !isOutOfMemory(err) {
		return err
	}
	if err := DeleteContents(ctx, job, repo, slices.Collect(maps.Keys(u.Contents))); err != nil {
		return err
	}
	return &NoRoomError{Files: files, Needed: needed}
}

// reserve keeps two fetches from counting on the same room.
func (s *Store) reserve(ctx context.Context, repo model.Name, files, needed int64) error {
	reserved, err := reserve.Run(ctx, s.rdb, []string{uploadsKey}, repo.String(), needed, reservationTTL.Milliseconds()).Int64()
	if err != nil {
		return failure(err)
	}
	// Read after the reservations: one that has ended since is in used_memory by now.
	m, err := s.memory(ctx)
	if err != nil {
		return err
	}
	return m.refusal(files, needed, reserved)
}

// spare is the margin that requireSpare must test for. It is zero if Redis tells its memory, as refusal has then done the sum.
func (m redisMemory) spare(beside int64) int64 {
	if m.known {
		return 0
	}
	return beside + batchSize
}

// writeContents sends contents in batches, as Redis holds a whole request in memory beside what it stores of it.
func writeContents(ctx context.Context, job *queue.Job, repo model.Name, contents map[string][]byte, spare int64) error {
	var batch queue.Tx
	size := 0
	for hash, data := range contents {
		putContent(&batch, repo, hash, data)
		size += len(data)
		if size < batchSize {
			continue
		}
		requireSpare(&batch, min(spare, batchSize))
		if err := job.Write(ctx, &batch); err != nil {
			return failure(err)
		}
		batch, size = queue.Tx{}, 0
	}
	requireSpare(&batch, spare)
	return failure(job.Write(ctx, &batch))
}

// requireSpare makes Redis refuse tx unless it has that many more bytes, by
// padding the request: Redis counts that against maxmemory before the first write.
func requireSpare(tx *queue.Tx, bytes int64) {
	if bytes > 0 {
		tx.Do("HSET", uploadsKey, "-", "")
		tx.Do("HDEL", uploadsKey, "-")
		tx.Do("HEXISTS", uploadsKey, strings.Repeat(" ", int(bytes)))
	}
}

func isOutOfMemory(err error) bool {
	return err != nil && strings.Contains(err.Error(), "OOM command not allowed")
}

func putContent(tx *queue.Tx, repo model.Name, hash string, encoded []byte) {
	tx.Do("HSET", key(contentsKind, repo), hash, string(encoded))
}

// DeleteContents forgets stored files at once, which even a full Redis allows.
func DeleteContents(ctx context.Context, job *queue.Job, repo model.Name, hashes []string) error {
	var tx queue.Tx
	for _, hash := range hashes {
		DeleteContent(&tx, repo, hash)
	}
	return failure(job.Write(ctx, &tx))
}
