package apply

import (
	"context"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// An adopter is a bundle that wants something which this one has let go of. It may be of any
// GitRepo that deploys to the same Cluster. An orphan is no adopter: it will never come for it.

func wanting(refs ...model.Ref) func(*Record) bool {
	return func(r *Record) bool { return slices.ContainsFunc(refs, r.Wants) }
}

// possibleAdopters leaves out the session's own record, and those of orphans.
func (s *Session) possibleAdopters(records []*Record) []*Record {
	return slices.DeleteFunc(slices.Clone(records), func(r *Record) bool {
		owner, _ := model.ParseOwner(r.Owner)
		return owner == s.Owner || s.orphaned(owner)
	})
}

func adopterAmong(possibleAdopters []*Record, wants func(*Record) bool) (adopter model.Owner, found bool) {
	if i := slices.IndexFunc(possibleAdopters, wants); i >= 0 {
		return model.ParseOwner(possibleAdopters[i].Owner)
	}
	return model.Owner{}, false
}

// ReleaseHasAdopter reports whether another bundle of the cluster wants a Helm release.
func (s *Session) ReleaseHasAdopter(ctx context.Context, name Release) (bool, error) {
	all, err := s.allRecords(ctx)
	_, found := adopterAmong(s.possibleAdopters(all.records), func(r *Record) bool { return r.HasRelease(name) })
	return found, err
}

// Adopter names another bundle of the cluster that wants one of the objects, or returns "".
func (s *Session) Adopter(ctx context.Context, refs []model.Ref) (string, error) {
	all, err := s.allRecords(ctx)
	refs = slices.DeleteFunc(slices.Clone(refs), isNamespace)
	if adopter, found := adopterAmong(s.possibleAdopters(all.records), wanting(refs...)); found {
		return adopter.DescribeTo(s.Owner), nil
	}
	if len(all.unreadable) == 0 {
		return "", err
	}
	// Of a bundle whose record cannot be read, only its marks tell.
	for _, ref := range refs {
		live, err := Get(ctx, s.Client, ref)
		if err != nil {
			return "", err
		}
		if live == nil {
			continue
		}
		if owner, ok := model.ParseOwner(ownerMark(live)); ok && owner != s.Owner {
			return owner.DescribeTo(s.Owner), nil
		}
	}
	return "", nil
}
