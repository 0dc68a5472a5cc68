package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// bench is one run.
type bench struct {
	options
	ctx           context.Context // ends on a signal
	report        *report
	driftInterval time.Duration
	// onePush is the median of the case one-push, with which others are compared.
	onePush time.Duration
	values  int
}

// newValue returns a value that no object holds yet.
func (b *bench) newValue() string {
	b.values++
	return "v" + strconv.Itoa(b.values)
}

// stage is the servers that some cases share. No stage sees what another left.
type stage struct {
	*bench
	t    testenv.TB
	git  *testenv.GitHost
	apis []*apiServer
	made int // repositories and namespaces
}

// stage starts servers and plays the cases on them, if any of them is wanted.
func (b *bench) stage(servers int, play func(*stage), cases ...string) {
	if !b.wants(cases...) {
		return
	}
	err := testenv.Run(func(t testenv.TB) {
		must(t, context.Cause(b.ctx))
		s := &stage{bench: b, t: t, git: testenv.GitServer(t)}
		for range servers {
			s.apis = append(s.apis, newAPIServer(t))
		}
		play(s)
	})
	for _, name := range cases {
		if b.wants(name) && !slices.ContainsFunc(b.report.Results, func(r *result) bool { return r.Case == name }) {
			b.record(&result{Case: name, Title: "Not run", Errors: []string{fmt.Sprint(err)}})
		}
	}
}

// measure runs one case if it is wanted. Its failure does not stop the stage.
func (s *stage) measure(name, title string, play func(*result)) {
	if !s.wants(name) {
		return
	}
	r, start := &result{Case: name, Title: title}, time.Now()
	if err := testenv.Run(func(testenv.TB) { play(r) }); err != nil {
		r.Errors = append(r.Errors, err.Error())
	}
	r.Seconds = time.Since(start).Seconds()
	s.record(r)
}

func (b *bench) record(r *result) {
	b.report.Results = append(b.report.Results, r)
	r.print(os.Stdout, b.profile != "")
}

func (s *stage) must(err error) { must(s.t, err) }

// progress says what a long silence is for.
func (s *stage) progress(format string, args ...any) {
	s.t.Logf(time.Now().Format(time.TimeOnly)+" "+format, args...)
}

func (s *stage) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
		s.t.Fatalf("interrupted")
	}
}

// newName returns a name that the stage has not used.
func (s *stage) newName(prefix string) string {
	s.made++
	return prefix + "-" + strconv.Itoa(s.made)
}

// needOnePush returns the figure that one-change and busy-push are compared with.
func (s *stage) needOnePush() float64 {
	if s.onePush == 0 {
		s.t.Fatalf("one-push gave no figure to compare with")
	}
	return s.onePush.Seconds()
}

// samples are the times of a measurement's rounds.
type samples []time.Duration

func median[T time.Duration | float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(values)-1)/2] + sorted[len(values)/2]) / 2
}

func (s samples) seconds() float64 { return median(s).Seconds() }

func (s samples) String() string {
	return fmt.Sprintf("median of %d, from %s to %s", len(s), seconds.format(slices.Min(s).Seconds()), seconds.format(slices.Max(s).Seconds()))
}

// every calls step in the background, after each pause. stop waits for it, and may be called again.
func every(pause time.Duration, step func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-time.After(pause):
				step()
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// inTurn runs steps, starting with another in each round, so that none always
// has the warmer caches.
func inTurn(round int, steps ...func()) {
	for i := range steps {
		steps[(round+i)%len(steps)]()
	}
}
