package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/kube"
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
	if object.GetGeneration() > 0 && object.GetKind() != "Secret" {
		version = model.Hash(object.GetGeneration(), object.GetLabels(), annotations, health.Stamp(object))
	}
	owners := []string{annotations[OwnerAnnotation]}
	if isNamespace(RefOf(object)) {
		owners = slices.Collect(maps.Values(annotations))
	}
	m[RefOf(object).ID()] = mark{
		owners: owners, stamp: string(object.GetUID()) + version,
		recordable: annotations[helmHookAnnotation] == "" && len(object.GetOwnerReferences()) == 0 &&
			object.GetDeletionTimestamp() == nil && !isNamespace(RefOf(object)),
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

// strays returns the objects that carry an owner's mark and are in no record.
func (m marks) strays(records []*Record) []model.Stray {
	listed := map[model.Ref]bool{}
	for _, r := range records {
		for _, e := range slices.Concat(r.Objects, r.Dropped) {
			listed[e.ID()] = true
		}
	}
	var strays []model.Stray
	for ref, found := range m {
		if !found.recordable || listed[ref] {
			continue
		}
		if owner, ok := model.ParseOwner(found.owners[0]); ok {
			strays = append(strays, model.Stray{Object: ref.String(), Repo: owner.Repo.String(), Bundle: owner.Bundle})
		}
	}
	slices.SortFunc(strays, func(a, b model.Stray) int { return strings.Compare(a.Object, b.Object) })
	return strays
}

// Survey returns the fingerprint of each record, by owner, and the objects of
// the same kinds that no record lists, from one list for each kind.
func Survey(ctx context.Context, client *kube.Client, installation string, cluster model.Name, records []*Record) (map[string]string, []model.Stray, error) {
	namespaces := map[model.Ref][]string{} // by kind
	for _, r := range records {
		for _, e := range r.Objects {
			kind := model.Ref{Group: e.Group, Version: e.Version, Kind: e.Kind}
			if !slices.Contains(namespaces[kind], e.Namespace) {
				namespaces[kind] = append(namespaces[kind], e.Namespace)
			}
		}
	}
	var mu sync.Mutex
	found := marks{}
	selector := clusterLabel(installation, cluster)
	err := each(slices.Collect(maps.Keys(namespaces)), func(kind model.Ref) error {
		err := listIn(ctx, client, kind, namespaces[kind], selector, func(object *unstructured.Unstructured) {
			mu.Lock()
			defer mu.Unlock()
			found.add(object)
		})
		// A kind that cannot be listed changes the fingerprints that hold it, so
		// its own deployments look closer and report why.
		if kube.Unreachable(err) != nil || ctx.Err() != nil {
			return err
		}
		return nil
	})
	fingerprints := map[string]string{}
	for _, r := range records {
		fingerprints[r.Owner] = found.fingerprint(r)
	}
	return fingerprints, found.strays(records), err
}

// listIn lists a kind across the cluster, or namespace by namespace where that is forbidden.
func listIn(ctx context.Context, client *kube.Client, ref model.Ref, namespaces []string, selector string, visit func(*unstructured.Unstructured)) error {
	kind, err := client.AnyKind(ctx, ref)
	if err != nil {
		return err
	}
	list := func(namespace string) error {
		options := metav1.ListOptions{LabelSelector: selector, Limit: pageSize}
		for {
			page, err := client.Objects(kind, namespace).List(ctx, options)
			if err != nil {
				return fmt.Errorf("list %s: %w", kind.Resource.Resource, err)
			}
			for i := range page.Items {
				visit(&page.Items[i])
			}
			if options.Continue = page.GetContinue(); options.Continue == "" {
				return nil
			}
		}
	}
	if len(namespaces) > 1 {
		if err := list(""); !apierrors.IsForbidden(err) {
			return err
		}
	}
	var errs []error
	for _, namespace := range namespaces {
		errs = append(errs, list(namespace))
	}
	return errors.Join(errs...)
}

// Assess returns the worst health among the record's objects, and the object
// that has it. Conditions that match one of ignore are disregarded.
func (r *Record) Assess(live Live, ignore []map[string]string) (model.Condition, *model.Ref) {
	worst, others := model.Condition{State: model.Ready}, -1
	var culprit *model.Ref
	for _, e := range r.Objects {
		object := live[e.ID()]
		if object == nil {
			continue // that is drift
		}
		c := health.Of(object, ignore)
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
