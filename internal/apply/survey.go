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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// strays returns the objects that carry an owner's mark and are in no record.
func (s summaries) strays(records []*Record) []model.Stray {
	listed := map[model.Ref]bool{}
	for _, r := range records {
		for _, e := range slices.Concat(r.Objects, r.Dropped) {
			listed[e.ID()] = true
		}
	}
	var strays []model.Stray
	for ref, found := range s {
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
			kind := kindOf(e.Ref)
			if !slices.Contains(namespaces[kind], e.Namespace) {
				namespaces[kind] = append(namespaces[kind], e.Namespace)
			}
		}
	}
	var mu sync.Mutex
	found := summaries{}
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
		if _, err := objectsIn(client, kind, ref, namespace, selector).List(ctx, visit); err != nil {
			return fmt.Errorf("list %s: %w", kind.Resource.Resource, err)
		}
		return nil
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

// objectsIn asks only for the metadata of ConfigMaps and Secrets, which have no status and may be large.
func objectsIn(client *kube.Client, kind kube.Kind, ref model.Ref, namespace, selector string) kube.Collection[*unstructured.Unstructured] {
	if isSecretOrConfigMap(ref) {
		return client.SelectMetadata(kind, ref.Kind, namespace, selector)
	}
	return client.Select(kind, namespace, selector)
}

// LabelledObjects selects what an installation has deployed to a Cluster in a place: a kind, with a namespace or none.
func LabelledObjects(client *kube.Client, installation string, cluster model.Name, kind kube.Kind, place model.Ref) kube.Collection[*unstructured.Unstructured] {
	return objectsIn(client, kind, place, place.Namespace, clusterLabel(installation, cluster))
}
