package standin_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/pushboat/pushboat/internal/testenv"
	"github.com/pushboat/pushboat/test/bench/standin"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func TestStandInAnswersAsAnAPIServerDoes(t *testing.T) {
	want := converse(t, testenv.SharedCluster(t).Config)
	server := httptest.NewServer(standin.New())
	defer server.Close()
	// The second has the names that the first has used, so it would notice shared objects.
	for _, name := range []string{"first", "second"} {
		if got := converse(t, &rest.Config{Host: server.URL + "/clusters/" + name, QPS: -1}); !slices.Equal(got, want) {
			t.Errorf("the %s cluster answered\n%q\nand kube-apiserver\n%q", name, got, want)
		}
	}
}

// converse makes the usual requests, and returns what came of each.
func converse(t *testing.T, config *rest.Config) (answers []string) {
	ctx, core := t.Context(), typedcore.NewForConfigOrDie(config)
	objects, selected := core.ConfigMaps("shop"), metav1.ListOptions{LabelSelector: "team=a"}
	note := func(object *corev1.ConfigMap, err error) *corev1.ConfigMap {
		answers = append(answers, fmt.Sprint(object.Name, object.Data, err != nil, apierrors.ReasonForError(err)))
		return object
	}
	apply := func(metadata, data string, dryRun ...string) *corev1.ConfigMap {
		body := fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"web",%s},"data":{%s}}`, metadata, data)
		return note(objects.Patch(ctx, "web", types.ApplyPatchType, []byte(body), metav1.PatchOptions{FieldManager: "test", Force: new(true), DryRun: dryRun}))
	}
	remove := func(conditions metav1.Preconditions) {
		note(&corev1.ConfigMap{}, objects.Delete(ctx, "web", metav1.DeleteOptions{Preconditions: &conditions}))
	}
	const inTeam = `"labels":{"team":"a"}`

	apply(inTeam, "")
	if _, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	other := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "other"}}
	note(objects.Update(ctx, other, metav1.UpdateOptions{}))
	note(objects.Create(ctx, other, metav1.CreateOptions{}))
	note(objects.Create(ctx, other, metav1.CreateOptions{}))
	apply(`"uid":"gone"`, "")
	first := apply(inTeam+`,"resourceVersion":"1"`, `"a":"1","b":"1"`)
	apply(inTeam+`,"resourceVersion":"1"`, `"a":"2"`)
	list, err := objects.List(ctx, selected)
	if err != nil || len(list.Items) != 1 {
		t.Fatalf("the list is %v: %v", list, err)
	}

	note(objects.Patch(ctx, "web", types.MergePatchType, []byte(`{"data":{"theirs":"1"}}`), metav1.PatchOptions{}))
	note(objects.Update(ctx, first, metav1.UpdateOptions{}))
	apply(inTeam, `"a":"dry"`, metav1.DryRunAll)
	apply(inTeam, `"a":"2"`)
	apply(inTeam, `"a":"2"`)
	note(objects.Patch(ctx, "other", types.JSONPatchType, []byte(`[{"op":"add","path":"/data","value":{"c":"1"}}]`), metav1.PatchOptions{}))
	remove(metav1.Preconditions{UID: new(types.UID("gone"))})
	remove(metav1.Preconditions{ResourceVersion: &first.ResourceVersion})
	remove(metav1.Preconditions{UID: &first.UID})
	note(objects.Get(ctx, "web", metav1.GetOptions{}))

	selected.ResourceVersion, selected.TimeoutSeconds = list.ResourceVersion, new(int64(30))
	events, err := objects.Watch(ctx, selected)
	if err != nil {
		t.Fatal(err)
	}
	defer events.Stop()
	for range 3 {
		event := <-events.ResultChan()
		object, ok := event.Object.(*corev1.ConfigMap)
		if !ok {
			t.Fatalf("the watch sent %v", event)
		}
		answers = append(answers, fmt.Sprint(event.Type, object.Name, object.Data))
	}
	return answers
}
