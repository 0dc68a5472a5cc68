package state

import (
	"context"
	"maps"
	"time"

	"github.com/redis/go-redis/v9"
)

// collection is the decoded form of a hash. With returns the next one, and deletes the keys whose value is nil.
type collection[K comparable, V, C any] interface {
	With(changes map[K]*V) C
	Len() int
}

// A mirror is a Redis hash as it was at one moment, decoded. It never changes,
// so whoever gets its values must not change them either. The zero mirror has never been read.
type mirror[C any] struct {
	position
	values C
	// unreadable holds the fields whose name or value does not decode.
	unreadable map[string]bool
	// wholeAt is when the whole hash was last read.
	wholeAt time.Time
}

// A reader brings a mirror up to date, in rounds. See Store.read.
type reader interface {
	// ask queues one round's reads, and returns what takes in their replies and reports whether the mirror is then current.
	ask(ctx context.Context, p redis.Pipeliner) (current func() bool)
	// isClose reports whether the next round may well be the last.
	isClose() bool
}

// read runs rounds until every mirror is current at the same moment, at which it also makes the reads that rest queues.
// rest may be called several times.
func (s *Store) read(ctx context.Context, rest func(redis.Pipeliner), readers ...reader) error {
	for {
		mayEnd := true
		for _, r := range readers {
			mayEnd = mayEnd && r.isClose()
		}
		if !mayEnd {
			ctx = context.WithoutCancel(ctx) // or callers in a hurry would start a long read again and again, and never finish it
		}
		var answers []func() bool
		err := s.together(ctx, func(p redis.Pipeliner) {
			if mayEnd {
				rest(p)
			}
			for _, r := range readers {
				answers = append(answers, r.ask(ctx, p))
			}
		})
		if err != nil {
			return err
		}
		for _, current := range answers {
			if !current() {
				mayEnd = false
			}
		}
		if mayEnd {
			return nil
		}
	}
}

// method is how a follower makes its next round.
type method int

const (
	// byLog reads the changes that follow its position.
	byLog method = iota
	// byPages reads the next part of the whole hash. What changes meanwhile is then read byLog.
	byPages
	// atOnce reads the whole hash. That is for a small one, or for one whose log keeps proving incomplete.
	atOnce
)

// maxRestarts is how often a follower starts reading a large hash byPages.
const maxRestarts = 2

// A follower is the reader of one hash.
type follower[K comparable, V any, C collection[K, V, C]] struct {
	hash   string
	parse  func(field string) (K, bool)
	decode func(text string) (V, bool)
	mirror[C]
	// changed counts the fields that it has read.
	changed int

	method   method
	cursor   uint64
	restarts int
	behind   bool // the log had more changes than one page holds
	// pending are the values that have been read, and are not yet in the mirror.
	pending map[K]*V
	// awaited are the stamps under which values were read ahead of the position. If the log never comes to one, Redis has gone back.
	awaited map[string]bool
}

// follow returns a follower that starts from a mirror. Damage changes no stamp, so a mirror that is older than maxAge is read anew.
func follow[K comparable, V any, C collection[K, V, C]](
	hash string, parse func(string) (K, bool), decode func(string) (V, bool), m mirror[C], maxAge time.Duration,
) *follower[K, V, C] {
	unprovable := m.stamp == "" && m.values.Len()+len(m.unreadable) > 0
	if unprovable || time.Since(m.wholeAt) > maxAge {
		m = mirror[C]{}
	}
	m.unreadable = maps.Clone(m.unreadable)
	return &follower[K, V, C]{hash: hash, parse: parse, decode: decode, mirror: m, pending: map[K]*V{}, awaited: map[string]bool{}}
}

func (f *follower[K, V, C]) isClose() bool { return f.method != byPages && !f.behind }

func (f *follower[K, V, C]) ask(ctx context.Context, p redis.Pipeliner) func() bool {
	switch f.method {
	case atOnce:
		found, fields := readPage(ctx, p, f.hash, position{}), p.HGetAll(ctx, f.hash)
		return func() bool { return f.takeAll(found(), fields.Val()) }
	case byPages:
		found, part := readPage(ctx, p, f.hash, position{}), p.HScan(ctx, f.hash, f.cursor, "", pageSize)
		return func() bool { return f.takePart(found(), part) }
	default:
		found := readPage(ctx, p, f.hash, f.position)
		return func() bool { return f.takeChanges(found()) }
	}
}

func (f *follower[K, V, C]) takeAll(found page, fields map[string]string) bool {
	f.startAt(found.end)
	for field, text := range fields {
		f.take(field, text)
	}
	if f.restarts <= maxRestarts {
		f.method = byLog
	}
	f.apply()
	return true
}

func (f *follower[K, V, C]) takePart(found page, part *redis.ScanCmd) bool {
	var pairs []string
	pairs, f.cursor = part.Val()
	for ; len(pairs) > 0; pairs = pairs[2:] {
		f.take(pairs[0], pairs[1])
	}
	f.awaited[found.end.stamp] = true
	if f.cursor == 0 {
		f.method = byLog
	}
	return false
}

func (f *follower[K, V, C]) takeChanges(found page) bool {
	if f.position == (position{}) {
		return f.restart(found)
	}
	f.awaited[found.end.stamp] = true
	delete(f.awaited, f.stamp)
	for _, c := range found.changes {
		if c.from != f.stamp {
			return f.restart(found)
		}
		f.position = c.to
		delete(f.awaited, f.stamp)
		f.take(c.field, c.value)
	}
	f.behind = len(found.changes) == pageSize && f.position != found.end
	if f.behind {
		return false
	}
	f.apply()
	if len(f.awaited) > 0 || f.values.Len()+len(f.unreadable) != found.length {
		return f.restart(found)
	}
	return true
}

// restart drops all that has been read, and reports whether the mirror is current nevertheless.
func (f *follower[K, V, C]) restart(found page) bool {
	f.startAt(found.end)
	f.restarts++
	switch {
	case found.length == 0:
		return true
	case found.length <= pageSize || f.restarts > maxRestarts:
		f.method = atOnce
	default:
		f.method = byPages
	}
	return false
}

func (f *follower[K, V, C]) startAt(p position) {
	f.mirror = mirror[C]{position: p, wholeAt: time.Now()}
	f.cursor, f.behind = 0, false
	f.changed++
	clear(f.pending)
	clear(f.awaited)
}

// take decodes a field's value, which is empty if the field is gone.
func (f *follower[K, V, C]) take(field, text string) {
	f.changed++
	name, named := f.parse(field)
	value, decoded := f.decode(text)
	if named {
		f.pending[name] = nil
	}
	delete(f.unreadable, field)
	switch {
	case text == "":
	case named && decoded:
		f.pending[name] = &value
	case f.unreadable == nil:
		f.unreadable = map[string]bool{field: true}
	default:
		f.unreadable[field] = true
	}
}

func (f *follower[K, V, C]) apply() {
	f.values = f.values.With(f.pending)
	clear(f.pending)
}
