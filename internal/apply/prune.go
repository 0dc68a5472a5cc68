package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Withdraw records that the bundle wants nothing any more, which lets siblings
// adopt its objects. It deletes nothing.
func (s *Session) Withdraw(ctx context.Context, held bool) error {
	if !s.Record.Exists() {
		return nil
	}
	s.Record.want(nil, nil)
	s.Record.Applied = Applied{}
	s.Record.Removing, s.Record.Held = true, held
	return s.Save(ctx)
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

// MarkDropped adds objects that the record may not list, though they were written, to those to be pruned.
func (s *Session) MarkDropped(refs []model.Ref) {
	for _, ref := range refs {
		if !s.Record.Wants(ref) && !s.Record.dropped(ref) {
			s.Record.Dropped = append(s.Record.Dropped, Entry{Ref: ref})
		}
	}
}

// Pruning says what Prune may do.
type Pruning struct {
	// KeepAll lets go of the objects without deleting any.
	KeepAll bool
	// OnlyForget deletes nothing, and only forgets objects that are gone, or that a sibling has taken on.
	OnlyForget bool
}

// Obstacle is what keeps a pruning from ending. The zero value is none.
type Obstacle struct {
	Message string
	// Adopter is set if it is a bundle that has yet to adopt an object.
	Adopter model.Owner
}

// Prune deals with the dropped objects, in the reverse of the order in which they
// were applied, and takes them off the record. It never waits: an object that is
// still being deleted stays on the record with all later waves, for another run.
// So does one that another bundle is about to adopt, which holds up nothing else.
func (s *Session) Prune(ctx context.Context, options Pruning) (Obstacle, error) {
	if len(s.Record.Dropped) == 0 {
		slices.Sort(s.Kept)
		return Obstacle{}, s.Save(ctx)
	}
	// Even a sibling that has applied may want a dropped object: a late write can have taken it from that sibling since.
	all, err := s.allRecords(ctx)
	if err != nil {
		return Obstacle{}, err
	}
	s.forgetGone(ctx)
	p := s.newPruner(options, all.records, all.unreadable)
	var failure error
	for _, wave := range slices.Backward(inWaves(s.Record.Dropped)) {
		failure = each(wave, func(e Entry) error { return p.prune(ctx, e.Ref) })
		if failure != nil || len(p.terminating) > 0 {
			break
		}
	}
	s.Record.Dropped = slices.DeleteFunc(s.Record.Dropped, func(e Entry) bool { return p.done[e.Ref] })
	s.Record.keep(p.kept...)
	slices.Sort(s.Kept)
	return p.obstacle(), cmp.Or(failure, s.Save(ctx))
}

// pruner is one pass over a record's dropped objects.
type pruner struct {
	pruneFacts
	session *Session

	mu     sync.Mutex
	done   map[model.Ref]bool
	kept   []model.Ref
	spared []model.Ref // kept, or postponed
	// terminating says, of each object that was deleted and is still there, what it waits for.
	terminating []string
}

func (s *Session) newPruner(options Pruning, records []*Record, unreadable []string) *pruner {
	return &pruner{session: s, done: map[model.Ref]bool{}, pruneFacts: pruneFacts{
		Pruning: options, owner: s.Owner, record: s.Record, recordNamespace: s.Client.RecordNamespace(),
		records: records, possibleAdopters: s.possibleAdopters(records), unreadable: unreadable,
	}}
}

func (p *pruner) obstacle() Obstacle {
	if len(p.terminating) > 0 {
		slices.Sort(p.terminating)
		return Obstacle{Message: model.JoinFirst(p.terminating, 3, "; ")}
	}
	for _, e := range p.record.Dropped {
		if adopter, wanted := adopterAmong(p.possibleAdopters, wanting(e.Ref)); wanted {
			return Obstacle{Message: fmt.Sprintf("%s waits to be adopted by %s", e.Ref, adopter.DescribeTo(p.owner)), Adopter: adopter}
		}
	}
	return Obstacle{}
}

func (p *pruner) prune(ctx context.Context, ref model.Ref) error {
	for attempt := 1; ; attempt++ {
		done, err := p.pruneOnce(ctx, ref)
		if apierrors.IsConflict(err) && attempt < attempts {
			continue
		}
		p.mu.Lock()
		p.done[ref] = done && err == nil
		p.mu.Unlock()
		return err
	}
}

// pruneOnce reads an object, decides, and acts. It reports whether the object can leave the record.
func (p *pruner) pruneOnce(ctx context.Context, ref model.Ref) (done bool, err error) {
	live, err := Get(ctx, p.session.Client, ref)
	if err != nil || live == nil {
		return true, err
	}
	verdict, reason, err := p.decide(ctx, live)
	if err != nil {
		return false, err
	}
	switch verdict {
	case deleteNow:
		return p.deleteAndFollow(ctx, live)
	case keepAndDisown, leaveToSharer:
		if err := p.session.disown(ctx, live); err != nil {
			return false, err
		}
	}
	p.note(manifest.RefOf(live), verdict, reason)
	return verdict != postpone, nil
}

// decide is decidePrune, with deleteUnlessInUse resolved. It only reads, and serves a forecast as it does a deploy.
func (p *pruner) decide(ctx context.Context, live *unstructured.Unstructured) (pruneVerdict, string, error) {
	verdict, reason := decidePrune(p.pruneFacts, live)
	if verdict != deleteUnlessInUse {
		return verdict, reason, nil
	}
	if reason, err := p.inUse(ctx, live); reason != "" || err != nil {
		return keepAndDisown, reason, err
	}
	return deleteNow, "", nil
}

// deleteAndFollow deletes an object, unless that is under way, and reports whether it is gone.
func (p *pruner) deleteAndFollow(ctx context.Context, live *unstructured.Unstructured) (gone bool, err error) {
	if !terminating(live) {
		if err := p.session.delete(ctx, live); err != nil || !mayLinger(live) {
			return err == nil, err
		}
		uid := live.GetUID()
		live, err = Get(ctx, p.session.Client, manifest.RefOf(live))
		if live == nil || live.GetUID() != uid {
			return err == nil, err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.terminating = append(p.terminating, describeDeletion(live))
	return false, nil
}

// note lists an object that stays, so that its Namespace and CRD, which are pruned after it, stay too.
func (p *pruner) note(ref model.Ref, verdict pruneVerdict, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch verdict {
	case keepAndDisown, keepUnmarked:
		p.kept = append(p.kept, ref)
		p.spared = append(p.spared, ref)
	case postpone:
		p.spared = append(p.spared, ref)
	}
	if reason != "" {
		p.session.reportKept(ref, reason)
	}
}

func (p *pruner) sparedSoFar() []model.Ref {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.spared)
}

// disown takes the owner's mark off an object, so that any bundle may adopt it.
func (s *Session) disown(ctx context.Context, live *unstructured.Unstructured) error {
	ref := manifest.RefOf(live)
	ownerKey, hashKey := markKeys(s.Owner, ref)
	annotations := map[string]any{ownerKey: nil, hashKey: nil}
	if !isNamespace(ref) {
		annotations[ownerKey] = disowned
	}
	if err := s.patchMarks(ctx, live, map[string]any{"annotations": annotations}); err != nil {
		return fmt.Errorf("let go of %s: %w", ref, err)
	}
	return nil
}
