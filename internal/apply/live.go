package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Live holds objects as the cluster has them, by the ID of their Ref.
type Live map[model.Ref]*unstructured.Unstructured

// Read gets the objects that the record wants.
func (s *Session) Read(ctx context.Context) (Live, error) {
	live := Live{}
	err := each(s.Record.Objects, func(e Entry) error {
		object, err := Get(ctx, s.Client, e.Ref)
		if object != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			live[e.ID()] = object
		}
		return err
	})
	return live, err
}

// Fingerprint changes when the record does, or the content or health of one of
// its objects. It holds nothing from which a Secret could be guessed.
func (r *Record) Fingerprint(live Live) string {
	marks := marks{}
	for _, object := range live {
		marks.add(object)
	}
	return marks.fingerprint(r)
}

// marks holds a short stamp for each owner's view of each object.
type marks map[model.Ref]mark

type mark struct {
	owners []string
	stamp  string
	// recordable is false for what no record would list: hooks, controllers' objects, and what is on its way out.
	recordable bool
}

func (m marks) add(object *unstructured.Unstructured) {
	annotations := object.GetAnnotations()
	// Kinds with a generation change their resourceVersion with every status update.
	version := object.GetResourceVersion()
	if object.GetGeneration() > 0 && object.GetKind() != "Secret" && object.GetKind() != "ConfigMap" {
		version = model.Hash(object.GetGeneration(), object.GetLabels(), annotations, health.Stamp(object))
	}
	owners := []string{annotations[OwnerAnnotation]}
	if isNamespace(manifest.RefOf(object)) {
		owners = slices.Collect(maps.Values(annotations))
	}
	m[manifest.RefOf(object).ID()] = mark{
		owners: owners, stamp: string(object.GetUID()) + version,
		recordable: annotations[manifest.HookAnnotation] == "" && len(object.GetOwnerReferences()) == 0 &&
			object.GetDeletionTimestamp() == nil && !isNamespace(manifest.RefOf(object)),
	}
}

func (m marks) fingerprint(r *Record) string {
	stamps := []string{r.resourceVersion}
	for _, e := range r.Objects {
		if found := m[e.ID()]; slices.Contains(found.owners, r.Owner) {
			stamps = append(stamps, found.stamp)
		} else {
			stamps = append(stamps, "")
		}
	}
	return model.Hash(stamps)[:16]
}

// Assess returns the worst health among the record's objects, and the object
// that has it.
func (r *Record) Assess(live Live, rules health.Rules) (model.Condition, *model.Ref) {
	worst, others := model.Condition{State: model.Ready}, -1
	var culprit *model.Ref
	for _, e := range r.Objects {
		c := r.healthOf(e, live[e.ID()], rules)
		if c.State != model.Ready {
			others++
		}
		if c.State.Worse(worst.State) {
			worst, culprit = model.Condition{State: c.State, Message: e.String() + ": " + c.Message}, &e.Ref
		}
	}
	if others > 0 {
		worst.Message += fmt.Sprintf(" (and %d more not ready)", others)
	}
	return worst, culprit
}

// Unready names an object of the change that is not ready yet, and fails if one
// has failed. Jobs count only if jobs is set.
func (c *Change) Unready(ctx context.Context, jobs bool, rules health.Rules) (string, error) {
	for _, o := range c.objects {
		if o.live == nil || (!jobs && o.ref.Is("batch", "Job")) || rules.Of(o.live).State == model.Ready {
			continue
		}
		run := RunOf(o.live)
		err := c.read(ctx, o)
		h := c.session.Record.healthOf(o.entry(), o.live, rules)
		if err == nil && o.live == nil && o.ref.Is("batch", "Job") {
			h, err = c.session.OutcomeOfDeleted(ctx, run, rules)
		}
		if err != nil {
			return "", err
		}
		switch h.State {
		case model.Failed:
			return "", fmt.Errorf("%s: %s", o.ref, h.Message)
		case model.Progressing:
			return o.ref.String() + ": " + h.Message, nil
		}
	}
	return "", nil
}
