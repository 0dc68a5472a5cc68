package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/pushboat/pushboat/internal/memory"
)

// UnavailableError reports a server that cannot be reached, times out, or
// answers 429 or 5xx: a failure that needs time rather than a person.
type UnavailableError struct {
	Host       string        // as Host returns it
	RetryAfter time.Duration // what the server asked for, at most an hour; else zero
	Err        error
	// OfCharts means that the server is that of a HelmOp's chart, and no git server.
	OfCharts bool
}

// Server reads "git server example.com".
func (e *UnavailableError) Server() string {
	if e.OfCharts {
		return "chart server " + e.Host
	}
	return "git server " + e.Host
}

func (e *UnavailableError) Error() string {
	return fmt.Sprintf("%s is unavailable: %v", e.Server(), e.Err)
}

func (e *UnavailableError) Unwrap() error { return e.Err }

func unavailable(err error) bool { return errors.As(err, new(*UnavailableError)) }

// asksForPause reports whether the server wants fewer requests, so that none should follow at once.
func asksForPause(err error) bool {
	down, ok := errors.AsType[*UnavailableError](err)
	return ok && down.RetryAfter > 0 || hasStatus(err, http.StatusTooManyRequests)
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && status.code == code
}

var (
	errTimeout    = errors.New("timed out")
	errDamaged    = errors.New("the git cache is damaged")
	errIncomplete = errors.New("the server left out an object")
)

// damaged keeps only the cause's text, so that a missing cache file can never
// pass for a file that is missing from the commit.
func damaged(cause error) error {
	return fmt.Errorf("%w: %s", errDamaged, cause.Error())
}

// statusError is an HTTP answer other than 200.
type statusError struct {
	code    int
	message string
}

func (e *statusError) Error() string { return e.message }

// limitError refuses input that will be just as large next time.
type limitError struct {
	what  string
	limit string
}

func (e *limitError) Error() string { return e.what + " is over the limit of " + e.limit }

func overLimit(err error) bool {
	return errors.As(err, new(*limitError)) || errors.As(err, new(*memory.LimitError))
}

// isOwnRefusal reports whether this process has broken off a download, so that it is no use to ask the server in another way.
func isOwnRefusal(err error) bool { return overLimit(err) || errors.Is(err, memory.ErrBusy) }

func tooLarge(what string, limit int64) error {
	if limit%(1<<20) == 0 {
		return &limitError{what, fmt.Sprintf("%d MiB", limit>>20)}
	}
	return &limitError{what, fmt.Sprintf("%d bytes", limit)}
}

// within runs work under a timeout, and reports its passing as an outage of the repository's server.
func within[T any](ctx context.Context, timeout time.Duration, repo *repository, work func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	value, err := work(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = &UnavailableError{Host: repo.host, Err: fmt.Errorf("%s %w after %s", repo, errTimeout, timeout)}
	}
	return value, err
}
