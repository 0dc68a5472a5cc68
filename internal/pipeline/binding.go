package pipeline

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/render"
)

// admit checks what a namespace's policy asks of the target namespace itself.
func (c *converging) admit(ctx context.Context) error {
	b, name := c.spec.Binding, c.input.Namespace
	for _, from := range c.spec.Options.Helm.ValuesFrom {
		for _, namespace := range []string{from.ConfigMapKeyRef.Namespace, from.SecretKeyRef.Namespace} {
			if err := c.mayReach(namespace); namespace != "" && err != nil {
				return fmt.Errorf("valuesFrom: %w", err)
			}
		}
	}
	if !b.Existing && len(b.Selectors) == 0 {
		return nil
	}
	namespace, err := c.client.Core.Namespaces().Get(kube.As(ctx, ""), name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("the policy of namespace %s needs the target namespace to exist: %w", c.id.Repo.Namespace, err)
	}
	selected := slices.ContainsFunc(b.Selectors, func(s *metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(s)
		return err == nil && selector.Matches(labels.Set(namespace.Labels))
	})
	if len(b.Selectors) > 0 && !selected {
		return fmt.Errorf("refused by the policy of namespace %s: allowedTargetNamespaceSelector does not select the namespace %s", c.id.Repo.Namespace, name)
	}
	return nil
}

// mayReach refuses, for a bundle that is bound to one namespace, any other. An empty one stands for the whole cluster.
func (c *converging) mayReach(namespace string) error {
	if c.spec.Binding.Namespace && namespace != c.input.Namespace {
		return fmt.Errorf("refused by the policy of namespace %s: this GitRepo may reach only the namespace %s", c.id.Repo.Namespace, c.input.Namespace)
	}
	return nil
}

// confine closes the one gap in targetNamespace: a chart's crds/ folder.
func (c *converging) confine(out render.Output) error {
	for _, o := range out.CRDs {
		if err := c.mayReach(o.GetNamespace()); err != nil {
			return o.Problemf("%s %s: %v", o.GetKind(), o.GetName(), err)
		}
	}
	return nil
}
