package apply

import (
	"context"
	"fmt"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// maxKept bounds Record.Kept, and so the reads that keep it up to date.
const maxKept = 100

// Keep reports an object that is left in place, and has it hold its Namespace
// and CRD once the record is saved.
func (s *Session) Keep(ref model.Ref, reason string) {
	s.Record.keep(ref)
	s.reportKept(ref, reason)
}

func (s *Session) reportKept(ref model.Ref, reason string) {
	if note := fmt.Sprintf("%s was kept: %s", ref, reason); !slices.Contains(s.Kept, note) {
		s.Kept = append(s.Kept, note)
	}
}

// keep adds to Kept. Past the bound, those go first whose Namespace and CRD a newer one holds too.
func (r *Record) keep(refs ...model.Ref) {
	for _, ref := range refs {
		if isNamespace(ref) || isCRD(ref) || slices.Contains(r.Kept, ref) {
			continue
		}
		if r.Kept = append(r.Kept, ref); len(r.Kept) > maxKept {
			i := r.firstCovered()
			r.Kept = slices.Delete(r.Kept, i, i+1)
		}
	}
}

func (r *Record) firstCovered() int {
	for i, old := range r.Kept {
		if slices.ContainsFunc(r.Kept[i+1:], func(ref model.Ref) bool { return ref.Is(old.Group, old.Kind) && ref.Namespace == old.Namespace }) {
			return i
		}
	}
	return 0
}

// stillKept is false once an object is known to be gone, or to be a bundle's again.
func (s *Session) stillKept(ctx context.Context, ref model.Ref) bool {
	live, err := Get(ctx, s.Client, ref)
	if live == nil {
		return err != nil
	}
	owner, owned := model.ParseOwner(live.GetAnnotations()[OwnerAnnotation])
	// The records of other Clusters are not read, so they cannot hold anything.
	adopted := owned && owner.Installation == s.Owner.Installation && owner.ClusterName() == s.Owner.ClusterName()
	return !adopted && live.GetDeletionTimestamp() == nil
}

// forgetGone takes off Record.Kept what is no longer kept.
func (s *Session) forgetGone(ctx context.Context) {
	gone := map[model.Ref]bool{}
	_ = each(s.Record.Kept, func(ref model.Ref) error { // one that cannot be read stays
		still := s.stillKept(ctx, ref)
		s.mu.Lock()
		defer s.mu.Unlock()
		gone[ref] = !still
		return nil
	})
	s.Record.Kept = slices.DeleteFunc(s.Record.Kept, func(ref model.Ref) bool { return gone[ref] })
}
