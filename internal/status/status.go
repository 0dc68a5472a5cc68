// Package status turns stored state into what the API, the pages and the CLI show.
//
// View.Readiness decides whether a commit is ready. View.Repo and View.Verdict add
// only what comes before a plan: a push that has yet to be read, or a fetch that fails.
package status

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// Page is one page of a list. Next is empty at the end, and otherwise the value
// of the query parameter "next" for the following page.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next"`
	// Warnings are faults in the configuration.
	Warnings []string `json:"warnings,omitempty"`
}

// View is everything that one GitRepo's status is made from.
type View struct {
	Name   model.Name
	State  state.Repo
	Checks map[model.Name]model.Check
	Now    time.Time
	// NoWorker means that no worker has been heard from lately.
	NoWorker bool
}

// Read reads the View of one GitRepo.
func Read(ctx context.Context, store *state.Store, name model.Name) (v View, err error) {
	err = Each(ctx, store, []model.Name{name}, func(found View) { v = found })
	return v, err
}

// Each reads the View of each GitRepo in turn.
func Each(ctx context.Context, store *state.Store, names []model.Name, visit func(View)) error {
	checks, err := store.Checks(ctx)
	if err != nil {
		return err
	}
	workerRuns, err := store.WorkerRuns(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		repo, err := store.Repo(ctx, name)
		if err != nil {
			return err
		}
		visit(View{Name: name, State: repo, Checks: checks, Now: time.Now(), NoWorker: !workerRuns})
	}
	return nil
}
