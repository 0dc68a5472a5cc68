package apply

import (
	"context"
	"fmt"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// maxKept bounds Record.Kept, and so the reads that keep it up to date.
const maxKept = 100

// Keep reports an object that is left in place, and lists it in Record.Kept,
// so that its Namespace and CRD are not pruned.
func (s *Session) Keep(ref model.Ref, reason string) {
	s.Record.keep(ref)
	s.reportKept(ref, reason)
}

func (s *Session) reportKept(ref model.Ref, reason string) {
	if note := fmt.Sprintf("%s was kept: %s", ref, reason); !slices.Contains(s.Kept, note) {
		s.Kept = append(s.Kept, note)
	}
}

// keep adds to Kept. Past the bound, it takes one off the list.
func (r *Record) keep(refs ...model.Ref) {
	for _, ref := range refs {
		if isNamespace(ref) || isCRD(ref) || slices.Contains(r.Kept, ref) {
			continue
		}
		r.Kept = append(r.Kept, ref)
		if len(r.Kept) > maxKept {
			i := r.firstCovered()
			r.Kept = slices.Delete(r.Kept, i, i+1)
		}
	}
}

// firstCovered finds the oldest kept object whose namespace and kind a newer one protects too, or else the oldest.
func (r *Record) firstCovered() int {
	for i, old := range r.Kept {
		if slices.ContainsFunc(r.Kept[i+1:], func(ref model.Ref) bool { return ref.Is(old.Group, old.Kind) && ref.Namespace == old.Namespace }) {
			return i
		}
	}
	return 0
}

// stillKept reads an object for isStillKept. One that cannot be read counts as kept.
func (s *Session) stillKept(ctx context.Context, ref model.Ref) bool {
	live, err := Get(ctx, s.Client, ref)
	return err != nil || isStillKept(s.Owner, live)
}

// forgetGone takes off Record.Kept what is no longer kept.
func (s *Session) forgetGone(ctx context.Context) {
	gone, _ := collect(s.Record.Kept, func(ref model.Ref) (bool, error) { return !s.stillKept(ctx, ref), nil })
	for i := range slices.Backward(gone) {
		if gone[i] {
			s.Record.Kept = slices.Delete(s.Record.Kept, i, i+1)
		}
	}
}
