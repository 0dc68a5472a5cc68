package kube

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestReadOnlySendsOnlyReadsAndDryRuns(t *testing.T) {
	c, proxy := connect(t, Options{})
	ctx, configMaps := ReadOnly(leased(t.Context())), c.Core.ConfigMaps(c.Namespace)
	_, patchErr := configMaps.Patch(ctx, "a", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
	for _, err := range []error{
		create(ctx, c), create(As(ctx, "someone"), c), create(As(ctx, ""), c), create(ctx, c, "Some"), patchErr,
		configMaps.Delete(ctx, "a", metav1.DeleteOptions{}),
		c.Core.RESTClient().Put().Namespace(c.Namespace).Resource("configmaps").Name("a").Do(ctx).Error(),
	} {
		if !errors.Is(err, ErrReadOnly) {
			t.Errorf("got %v", err)
		}
	}
	if sent := proxy.Requests(); len(sent) > 0 {
		t.Errorf("sent %v", sent)
	}
	must(t, list(ctx, c))
	must(t, create(ctx, c, metav1.DryRunAll))
}
