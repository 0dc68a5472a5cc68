package fetch

import (
	"errors"
	"fmt"
	"time"

	"github.com/pushboat/pushboat/internal/lru"
	"github.com/pushboat/pushboat/internal/model"
)

const (
	// shortagePatience is how long a job may be put off for memory before its GitRepo says so.
	shortagePatience = time.Minute
	// maxShortages is for how many GitRepos a worker remembers a shortage.
	maxShortages = 4096
)

var errStaysShort = errors.New("other work keeps taking the memory that is needed to read the repository (--memory-limit)")

// shortage is a series of runs of one GitRepo's job, on this worker, that other work has left without memory.
type shortage struct{ first, last time.Time }

// shortages tells a passing shortage, which only puts the job off, from one that the GitRepo is to show.
type shortages struct {
	byRepo *lru.Cache[model.Name, shortage]
}

func newShortages() shortages { return shortages{lru.New[model.Name, shortage](maxShortages)} }

// note adds a run to a GitRepo's shortage, and reports whether that has outlasted shortagePatience.
// After a pause as long it starts anew, since another worker may have run the job meanwhile.
func (s shortages) note(repo model.Name, now time.Time) (lasts bool) {
	series, known := s.byRepo.Get(repo)
	if !known || now.Sub(series.last) > shortagePatience {
		series.first = now
	}
	series.last = now
	s.byRepo.Put(repo, series, 1)
	return now.Sub(series.first) > shortagePatience
}

func (s shortages) end(repo model.Name) { s.byRepo.Delete(repo) }

// shortageFault replaces whatever error a lack of memory has led to. commit is empty if the run has not got that far.
func shortageFault(commit string) error {
	if commit == "" {
		return errStaysShort
	}
	return fmt.Errorf("%s: %w", model.CommitTitle(commit), errStaysShort)
}
