package differential

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/pushboat/pushboat/internal/testenv"
)

var defineKinds sync.Once

// sharedCluster returns the package's API server, which serves the custom kinds, and a client that logs no warnings.
func sharedCluster(t *testing.T) (*testenv.KubeCluster, dynamic.Interface) {
	t.Helper()
	server := testenv.SharedCluster(t)
	config := rest.CopyConfig(server.Config)
	config.WarningHandler = rest.NoWarnings{}
	client := dynamic.NewForConfigOrDie(config)
	defineKinds.Do(func() {
		text, err := os.ReadFile("testdata/crds.yaml")
		must(t, err)
		crds := client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
		for document := range strings.SplitSeq(string(text), "---\n") {
			_, err := crds.Create(t.Context(), &unstructured.Unstructured{Object: asMap(parse(document))}, metav1.CreateOptions{})
			must(t, err)
		}
	})
	for _, k := range kinds {
		testenv.Eventually(t, patience, func() error {
			_, err := namespace{client, metav1.NamespaceDefault}.fresh(t.Context(), k.newObject())
			return err
		})
	}
	return server, client
}

// A namespace gives access to the content of a chart's objects there.
type namespace struct {
	client dynamic.Interface
	name   string
}

func (n namespace) objects(like object) dynamic.ResourceInterface {
	return n.client.Resource(resourceOf(like)).Namespace(n.name)
}

var dryRun = []string{metav1.DryRunAll}

// fresh returns what a first install would make of a manifest. It needs a namespace that lacks the object.
func (n namespace) fresh(ctx context.Context, manifest object) (object, error) {
	created, err := n.objects(manifest).Create(ctx, &unstructured.Unstructured{Object: manifest}, metav1.CreateOptions{DryRun: dryRun})
	if err != nil {
		return nil, err
	}
	return contentOf(created), nil
}

// accepts reports whether the server would create an object. If strict, that must have no unknown field.
func (n namespace) accepts(ctx context.Context, manifest object, strict bool) bool {
	options := metav1.CreateOptions{DryRun: dryRun}
	if strict {
		options.FieldValidation = metav1.FieldValidationStrict
	}
	_, err := n.objects(manifest).Create(ctx, &unstructured.Unstructured{Object: manifest}, options)
	return err == nil
}

// read returns the content and the UID of the live object, in the version of like. The content is nil if there is none.
func (n namespace) read(ctx context.Context, like object) (content object, uid string, err error) {
	live, err := n.objects(like).Get(ctx, "app", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, "", nil
	}
	if err != nil {
		return nil, "", err
	}
	return contentOf(live), string(live.GetUID()), nil
}

// edit replaces an object's content as `kubectl edit` does. The marks stay, and the server keeps what it allocated.
func (n namespace) edit(ctx context.Context, content object, dryRun []string) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := n.objects(content).Get(ctx, "app", metav1.GetOptions{})
		if err != nil {
			return err
		}
		edited := &unstructured.Unstructured{Object: clone(content)}
		edited.SetName(live.GetName())
		edited.SetResourceVersion(live.GetResourceVersion())
		for _, path := range []string{"metadata.labels", "metadata.annotations"} {
			all := object{}
			for key, value := range asMap(get(live.Object, path)) {
				if isMark(key) {
					all[key] = value
				}
			}
			maps.Copy(all, asMap(get(content, path)))
			set(edited.Object, path, all)
		}
		_, err = n.objects(content).Update(ctx, edited, metav1.UpdateOptions{FieldManager: "kubectl-edit", FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun})
		return err
	})
	if err != nil {
		return fmt.Errorf("edit the %s in %s: %w", content["kind"], n.name, err)
	}
	return nil
}

func (n namespace) remove(ctx context.Context, like object) error {
	if err := n.objects(like).Delete(ctx, "app", metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// freePorts deletes the Services, because a long run would use up the cluster's node ports.
func (n namespace) freePorts(ctx context.Context) error {
	return n.objects(kindNamed("Service").newObject()).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
}

// contentOf leaves out the server's bookkeeping, the addresses and ports that it allocates, and the tools' marks.
func contentOf(u *unstructured.Unstructured) object {
	o := u.Object
	for _, path := range []string{
		"status", "metadata.name", "metadata.namespace", "metadata.uid", "metadata.resourceVersion", "metadata.generation",
		"metadata.creationTimestamp", "metadata.managedFields", "spec.clusterIP", "spec.clusterIPs", "spec.healthCheckNodePort",
	} {
		unset(o, path)
	}
	for _, port := range asList(get(o, "spec.ports")) {
		delete(asMap(port), "nodePort")
	}
	for _, path := range []string{"metadata.labels", "metadata.annotations"} {
		all := asMap(get(o, path))
		maps.DeleteFunc(all, func(key string, _ any) bool { return isMark(key) })
		if len(all) == 0 {
			unset(o, path)
		}
	}
	return o
}

func isMark(key string) bool {
	return strings.HasPrefix(key, "pushboat.dev/") || strings.HasPrefix(key, "meta.helm.sh/") || key == "app.kubernetes.io/managed-by"
}
