package chartrepo

import (
	"errors"
	"fmt"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/memory"
)

// Limits on what a server may send. The last four cover a chart with all its
// dependencies.
const (
	MaxIndexSize    = 128 << 20
	MaxArchiveSize  = 32 << 20
	MaxExpandedSize = 100 << 20
	MaxFiles        = bundle.MaxFiles
	MaxDependencies = 500
	MaxDepth        = 10
)

// UnavailableError reports a server that cannot be reached, times out, or
// answers 429 or 5xx: a failure that needs time rather than a person.
type UnavailableError struct {
	Host string
	// RetryAt is when the server wants the next request, at most an hour away; zero if it has not said.
	RetryAt time.Time
	Err     error
}

func (e *UnavailableError) Error() string {
	return fmt.Sprintf("chart server %s is unavailable: %v", e.Host, e.Err)
}

func (e *UnavailableError) Unwrap() error { return e.Err }

func unavailable(err error) bool { return errors.As(err, new(*UnavailableError)) }

var (
	errTimeout  = errors.New("timed out")
	errNotFound = errors.New("was not found")
)

func tooLarge(what string, limit int64) error {
	return fmt.Errorf("%s is over the limit of %d MiB", what, limit>>20)
}

func newBudget(meter *memory.Meter) *bundle.Budget {
	return &bundle.Budget{MaxSize: MaxExpandedSize, MaxFileSize: MaxExpandedSize, Meter: meter}
}
