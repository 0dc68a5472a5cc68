package webhook

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"
)

// MaxBody is the size of the largest body accepted, in bytes.
const MaxBody = 25 << 20

const (
	// freeBody is read without a reservation, since the connection itself costs as
	// much. A sender that sends next to nothing thus takes no one's room.
	freeBody = 16 << 10
	// Bodies up to smallBody have a budget that larger ones cannot touch.
	smallBody = 1 << 20
)

var (
	errTooLarge = errors.New("the body is larger than 25 MB")
	errTooSlow  = errors.New("it arrived too slowly")
	errBusy     = errors.New("too many large bodies are arriving at once; send it again")
)

// bodyReader reads request bodies in bounded time and bounded total memory.
type bodyReader struct {
	small, large *budget
	// idle is the longest silence, total the longest time for a whole body, and
	// queue the longest wait for memory.
	idle, total, queue time.Duration
}

func newBodyReader() *bodyReader {
	return &bodyReader{
		small: newBudget(32<<20, 500*time.Millisecond),
		large: newBudget(64<<20, 3*time.Second),
		idle:  5 * time.Second,
		total: 30 * time.Second,
		queue: 8 * time.Second,
	}
}

// read returns the whole body. Its memory counts against a budget until release
// is called.
func (b *bodyReader) read(w http.ResponseWriter, r *http.Request) (body []byte, release func(), err error) {
	if r.ContentLength > MaxBody {
		return nil, nil, errTooLarge
	}
	conn := http.NewResponseController(w)
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	evict := func() {
		cancel()
		_ = conn.SetReadDeadline(time.Now())
	}

	var held *reservation
	defer func() {
		if err != nil {
			held.release()
		}
	}()
	end := time.Now().Add(b.total)
	for {
		if len(body) == cap(body) {
			size := nextSize(len(body), r.ContentLength)
			if size > freeBody {
				next, err := b.reserve(ctx, size, evict)
				if err != nil {
					return nil, nil, errBusy
				}
				held.release()
				held = next
			}
			body = append(make([]byte, 0, size), body...)
		}

		// Writers without deadlines, such as test recorders, cannot be slow.
		_ = conn.SetReadDeadline(time.Now().Add(min(b.idle, time.Until(end))))
		if ctx.Err() != nil { // checked last, because the line above undoes an eviction's deadline
			return nil, nil, errBusy
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case len(body) > MaxBody:
			return nil, nil, errTooLarge
		case errors.Is(err, io.EOF):
			held.protect()
			_ = conn.SetReadDeadline(time.Time{})
			return body, held.release, nil
		case ctx.Err() != nil:
			return nil, nil, errBusy
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, nil, errTooSlow
		case err != nil:
			return nil, nil, err
		}
	}
}

func (b *bodyReader) reserve(ctx context.Context, size int, evict func()) (*reservation, error) {
	ctx, cancel := context.WithTimeout(ctx, b.queue)
	defer cancel()
	if size <= smallBody+1 {
		return b.small.reserve(ctx, size, evict)
	}
	return b.large.reserve(ctx, size, evict)
}

// nextSize is the buffer to use once have bytes fill the present one. A spare
// byte lets the read that finds the end, or the excess, go without growing.
func nextSize(have int, declared int64) int {
	switch {
	case have == 0 && declared >= 0:
		return min(int(declared)+1, freeBody)
	case int64(have) <= declared:
		return int(declared) + 1
	case have < freeBody:
		return freeBody
	case have < smallBody/8:
		return smallBody / 8
	case have <= smallBody:
		return smallBody + 1
	default:
		return MaxBody + 1
	}
}

// discard briefly reads on after an early reply. Many clients look for a reply
// only once they have sent everything, and would see just a broken connection.
func discard(conn *http.ResponseController, body io.Reader) {
	_ = conn.SetReadDeadline(time.Now().Add(2 * time.Second))
	_, _ = io.CopyN(io.Discard, body, 2*MaxBody)
}
