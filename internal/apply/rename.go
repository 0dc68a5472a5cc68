package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/retry"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// RenamedError means that the bundle was deployed here under another name of its Cluster. MigrateFrom mends that.
type RenamedError struct{ Former model.Owner }

func (e *RenamedError) Error() string {
	return "it is still recorded under the Cluster's former name, " + e.Former.Cluster
}

// IsOwner reports whether a mark names this deployment, now or before its Cluster was renamed.
func (s *Session) IsOwner(mark string) bool {
	return mark == s.Owner.String() || slices.Contains(s.Record.Formerly, mark)
}

// checkRenamed returns a RenamedError if other is this very bundle, on a Cluster
// that has vanished, and its record is where this Cluster keeps its own.
func (s *Session) checkRenamed(ctx context.Context, other model.Owner) error {
	sameBundle := other.Repo == s.Owner.Repo && other.Bundle == s.Owner.Bundle
	if !sameBundle || other == s.Owner || !s.orphaned(other) {
		return nil
	}
	record, err := s.recordOf(ctx, other, (*Record).Exists)
	if err != nil || !record.Exists() {
		return err
	}
	return &RenamedError{other}
}

// checkSharersRenamed is checkRenamed for each bundle that has a mark on a Namespace.
func (s *Session) checkSharersRenamed(ctx context.Context, annotations map[string]string) error {
	for key, mark := range annotations {
		if sharer, ok := model.ParseOwner(mark); ok && strings.HasPrefix(key, sharerPrefix) {
			if err := s.checkRenamed(ctx, sharer); err != nil {
				return err
			}
		}
	}
	return nil
}

// MigrateFrom takes over the record and the objects that the bundle has under its Cluster's
// former name. Only marks change. The old record goes last, so a crash leaves it to be done again.
func (s *Session) MigrateFrom(ctx context.Context, former model.Owner) error {
	old, err := Open(ctx, s.Client, former)
	if err != nil {
		return err
	}
	if !s.IsOwner(former.String()) {
		own, merged := *s.Record, *old.Record
		merged.Owner = own.Owner
		merged.resourceVersion, merged.uid = own.resourceVersion, own.uid
		merged.Formerly = append(slices.Concat(own.Formerly, merged.Formerly), former.String())
		*s.Record = merged
		for _, e := range slices.Concat(own.Objects, own.Dropped) {
			s.MarkDropped([]model.Ref{e.Ref})
		}
		if err := s.Save(ctx); err != nil {
			return err
		}
	}
	ctx = kube.As(ctx, old.Record.User)
	for _, entries := range [][]Entry{old.Record.Dropped, old.Record.Objects} {
		err := each(entries, func(e Entry) error {
			return retry.RetryOnConflict(retry.DefaultRetry, func() error { return s.replaceMarks(ctx, e.Ref, former) })
		})
		if err != nil {
			return err
		}
	}
	delete(s.others, former)
	return old.DeleteRecord(ctx)
}

func (s *Session) replaceMarks(ctx context.Context, ref model.Ref, former model.Owner) error {
	live, err := Get(ctx, s.Client, ref)
	if !marked(former, live) {
		return err
	}
	oldOwnerKey, oldHashKey := markKeys(former, ref)
	ownerKey, hashKey := markKeys(s.Owner, ref)
	annotations := map[string]any{oldOwnerKey: nil, oldHashKey: nil}
	annotations[ownerKey], annotations[hashKey] = s.Owner.String(), live.GetAnnotations()[oldHashKey]
	labels := map[string]any{
		clusterLabel(former.Installation, former.ClusterName()):   nil,
		clusterLabel(s.Owner.Installation, s.Owner.ClusterName()): "true",
	}
	if err := s.patchMarks(ctx, live, map[string]any{"annotations": annotations, "labels": labels}); err != nil {
		return fmt.Errorf("give %s the Cluster's new name: %w", ref, err)
	}
	return nil
}
