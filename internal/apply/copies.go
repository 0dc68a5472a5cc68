package apply

import (
	"context"
	"slices"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// ApplyCopies applies a set's Copies ahead of the rest, since values may be read
// from them. It widens the record, and drops nothing from it.
func (s *Session) ApplyCopies(ctx context.Context, set Set, mode Mode) error {
	c := s.emptyChange(set)
	for _, source := range set.Copies {
		o, err := prepare(source, s.Owner, nil)
		if err != nil {
			return err
		}
		c.objects = append(c.objects, o)
		s.MarkDropped([]model.Ref{o.ref}) // Stage moves it to the objects that are wanted
	}
	if err := s.Save(ctx); err != nil {
		return err
	}
	if err := each(c.objects, func(o *object) error { return c.read(ctx, o) }); err != nil {
		return err
	}
	return c.Apply(ctx, mode)
}

// LetGo records that the bundle will want only the given objects of those it
// has, so that siblings may adopt the others. It applies and deletes nothing.
func (s *Session) LetGo(ctx context.Context, keep []manifest.Object) error {
	kept := map[model.Ref]bool{}
	for _, o := range keep {
		kept[manifest.RefOf(o.Unstructured).ID()] = true
	}
	s.Record.want(slices.DeleteFunc(slices.Clone(s.Record.Objects), func(e Entry) bool { return !kept[e.ID()] }), s.Record.Release)
	return s.Save(ctx)
}
