package fetch

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// FullCommit matches a commit's 40 digits.
var FullCommit = regexp.MustCompile(`^[0-9a-f]{40}$`)

// chroniclePin is chronicle for a pinned GitRepo, whose commit is not its ref's.
func (f *fetching) chroniclePin(announced bool) {
	old, name := f.stored.Source, f.repo.Key()
	note := func(at time.Time, commit string, step model.Step, message string) {
		state.PutEvent(&f.Tx, name, model.Event{Time: at, Commit: commit, Step: step, Message: message})
	}
	if f.next.Commit != old.Commit {
		f.next.SeenAt = f.Job.QueuedAt
		note(f.next.SeenAt, f.next.Commit, model.Restored, "")
	}
	if f.read != nil && (f.stored.Scan == nil || f.stored.Scan.Commit != f.next.Commit) {
		note(f.Clock.Now(), f.next.Commit, model.Fetched, f.subject())
	} else if f.next.Commit != old.Commit && f.next.Failure != nil {
		note(f.Clock.Now(), f.next.Commit, model.HasFailed, f.next.Failure.Message)
	}
	if held := f.held(); held != "" && held != f.stored.Held && held != old.Commit {
		note(f.Clock.Now(), held, model.WasHeld, "the GitRepo is pinned to commit "+model.Short(f.next.Commit))
		if !announced && old.Spec == f.repo.SourceHash {
			f.next.MissedAt = f.Job.QueuedAt
		}
	}
}

// maxSubject bounds the bytes of a commit's subject in the history.
const maxSubject = 200

// subject is that of the commit that was read. It is masked before it is cut, as half a secret would not be known.
func (f *fetching) subject() string {
	subject := f.Secrets.Text(f.read.Subject)
	return strings.ToValidUTF8(subject[:min(len(subject), maxSubject)], "")
}

// held returns the ref's tip if a pin keeps it from being deployed.
func (f *fetching) held() string {
	tip := cmp.Or(f.head.Commit, f.stored.Held)
	if pin := f.repo.Spec.Pin; pin == nil || pin.Commit == tip {
		return ""
	}
	return tip
}

// pinWarnings say what a pin holds back, and what it leaves floating.
func (f *fetching) pinWarnings(scan *state.Scan) (warnings []string) {
	pin := f.repo.Spec.Pin
	if pin == nil {
		return nil
	}
	if held := f.held(); held != "" {
		warnings = append(warnings, fmt.Sprintf("commit %s is held, as the GitRepo is pinned to commit %s: `pushboat resume` lets it go",
			model.Short(held), model.Short(pin.Commit)))
	}
	for _, used := range versionsOf(scan) {
		if !slices.Contains(pin.Charts, used) {
			warnings = append(warnings, fmt.Sprintf("bundle %s: the pin has no version for chart %s, which is now %s", used.Bundle, used.Chart, used.Version))
		}
	}
	return warnings
}

// pinnedEditions returns the versions that the GitRepo's pin gives to a bundle's charts.
func (f *fetching) pinnedEditions(bundle string) (editions []model.Edition) {
	if pin := f.repo.Spec.Pin; pin != nil {
		for _, c := range pin.Charts {
			if c.Bundle == bundle {
				editions = append(editions, model.Edition{Chart: c.Chart, Range: c.Range, Version: c.Version})
			}
		}
	}
	return editions
}

// versionsOf lists, in order, what a pin needs to get a scan's charts again.
func versionsOf(scan *state.Scan) []v1alpha1.PinnedChart {
	var all []v1alpha1.PinnedChart
	for key, editions := range scan.Editions {
		for _, e := range editions {
			all = append(all, v1alpha1.PinnedChart{Bundle: model.BundleOf(key), Chart: e.Chart, Range: e.Range, Version: e.Version})
		}
	}
	slices.SortFunc(all, func(a, b v1alpha1.PinnedChart) int {
		return slices.Compare([]string{a.Bundle, a.Chart, a.Range, a.Version}, []string{b.Bundle, b.Chart, b.Range, b.Version})
	})
	return slices.Compact(all)
}

// noteVersions keeps a scan's chart versions for a later rollback, if they are news.
func (f *fetching) noteVersions(scan *state.Scan) {
	charts, old := versionsOf(scan), f.stored.Scan
	if len(charts) > 0 && (old == nil || old.Commit != scan.Commit || !slices.Equal(charts, versionsOf(old))) {
		state.PutVersions(&f.Tx, f.repo.Key(), state.Versions{Time: f.Clock.Now(), Commit: scan.Commit, Charts: charts})
	}
}
