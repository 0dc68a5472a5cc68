package apply

import (
	"context"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// An heir is a bundle that wants something which this one has let go of. It may be of any
// GitRepo that deploys to the same Cluster. An orphan is no heir: it will never come for it.

func wanting(refs ...model.Ref) func(*Record) bool {
	return func(r *Record) bool { return slices.ContainsFunc(refs, r.Wants) }
}

// possibleHeirs leaves out the session's own record, and those of orphans.
func (s *Session) possibleHeirs(records []*Record) []*Record {
	return slices.DeleteFunc(slices.Clone(records), func(r *Record) bool {
		owner, _ := model.ParseOwner(r.Owner)
		return owner == s.Owner || s.orphaned(owner)
	})
}

func heirAmong(possibleHeirs []*Record, wants func(*Record) bool) (heir model.Owner, found bool) {
	if i := slices.IndexFunc(possibleHeirs, wants); i >= 0 {
		return model.ParseOwner(possibleHeirs[i].Owner)
	}
	return model.Owner{}, false
}

// ReleaseHasHeir reports whether another bundle of the cluster wants a Helm release.
func (s *Session) ReleaseHasHeir(ctx context.Context, name Release) (bool, error) {
	records, err := Records(ctx, s.Client, s.Owner.Installation, s.Owner.ClusterName())
	_, found := heirAmong(s.possibleHeirs(records), func(r *Record) bool { return r.HasRelease(name) })
	return found, err
}

// Heir names another bundle of the cluster that wants one of the objects, or returns "".
func (s *Session) Heir(ctx context.Context, refs []model.Ref) (string, error) {
	records, unreadable, err := listRecords(ctx, s.Client, s.Owner.Installation, s.Owner.ClusterName())
	refs = slices.DeleteFunc(slices.Clone(refs), isNamespace)
	if heir, found := heirAmong(s.possibleHeirs(records), wanting(refs...)); found {
		return heir.DescribeTo(s.Owner), nil
	}
	if len(unreadable) == 0 {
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
