package pipeline

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/render"
)

// render returns the bundle's objects, in their namespaces.
func (c *converging) render(ctx context.Context, input render.Input) (render.Output, error) {
	return c.renderWithout(ctx, input, func(model.Ref) bool { return false })
}

// renderWithout is render for a chart whose lookups of some objects are to find nothing.
func (c *converging) renderWithout(ctx context.Context, input render.Input, hidden func(model.Ref) bool) (render.Output, error) {
	release, err := c.renderTurn(ctx, input)
	if err != nil {
		return render.Output{}, err
	}
	defer release()
	var lookupErr error
	out, err := c.renderOnce(ctx, input, func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		found, err := c.lookup(ctx, apiVersion, kind, namespace, name)
		if kube.Unreachable(err) != nil {
			lookupErr = err // the template engine keeps only its text
		}
		if found != nil && hidden(manifest.RefOf(&unstructured.Unstructured{Object: found})) {
			return nil, nil
		}
		return found, err
	})
	if err != nil {
		if ctx.Err() == nil && lookupErr != nil {
			err = lookupErr
		}
		return render.Output{}, err
	}
	for _, w := range out.Warnings {
		c.warn(w.Error())
	}
	for _, o := range slices.Concat(out.Objects, out.Hooks) {
		c.noteSecret(o.Unstructured)
	}
	if err := c.checkStillAChart(input, out); err != nil {
		return render.Output{}, err
	}
	if err := c.place(ctx, out); err != nil {
		return out, err
	}
	if err := c.confine(out); err != nil {
		return out, err
	}
	return out, c.checkSkipped(input, out)
}

// checkStillAChart refuses to uninstall a release because its bundle has turned
// into nothing, as when the keys that name its chart are misspelt.
func (c *converging) checkStillAChart(input render.Input, out render.Output) error {
	release := c.session.Record.Release
	if release == nil || len(out.Objects) > 0 {
		return nil
	}
	if _, isChart := render.Chart(input); isChart {
		return nil
	}
	return fmt.Errorf("the bundle has neither a chart nor any object: check helm.chart in fleet.yaml. "+
		"To uninstall the Helm release %s/%s, remove the bundle or set doNotDeploy", release.Namespace, release.Name)
}

// renderOnce lets the clusters of a rollout share one rendering, if it is sure to be the same for all.
func (c *converging) renderOnce(ctx context.Context, input render.Input, lookup render.Lookup) (render.Output, error) {
	key := stored{c.id.Repo, c.desired.Spec}
	out, ok := c.Memory.rendered.Get(key)
	if !ok {
		var err error
		if out, err = c.Renderer.Render(ctx, input, lookup); err != nil || c.unstored != nil || !render.Static(input) {
			return out, err
		}
		size := fileMemory / maxShared
		for _, o := range out.Objects {
			size += sizeOf(o.Object)
		}
		c.Memory.rendered.Put(key, out, size)
	}
	out.Objects = slices.Clone(out.Objects)
	for i, o := range out.Objects {
		out.Objects[i].Unstructured = o.DeepCopy()
	}
	return out, nil
}

// sizeOf is about how many bytes a tree of JSON values takes.
func sizeOf(tree any) int {
	size := 32
	switch tree := tree.(type) {
	case string:
		size += len(tree)
	case []any:
		for _, value := range tree {
			size += sizeOf(value)
		}
	case map[string]any:
		size += 300
		for key, value := range tree {
			size += len(key) + sizeOf(value)
		}
	}
	return size
}

func (c *converging) place(ctx context.Context, out render.Output) error {
	versions := map[schema.GroupKind]model.Ref{}
	for _, o := range slices.Concat(out.CRDs, out.Objects, out.Hooks) {
		versions[o.GroupVersionKind().GroupKind()] = manifest.RefOf(o.Unstructured)
	}
	var failure error
	err := render.Place(out, c.spec.Options, c.input.Namespace, func(gk schema.GroupKind) (scoped, known bool) {
		kind, err := c.client.AnyKind(ctx, versions[gk])
		if err != nil && !errors.Is(err, kube.ErrNotServed) {
			failure = err
		}
		return !kind.Namespaced, err == nil
	})
	if failure != nil {
		return failure
	}
	return err
}

// lookup serves a chart's lookup function, as the bundle's service account.
func (c *converging) lookup(ctx context.Context, apiVersion, kindName, namespace, name string) (map[string]any, error) {
	gv, err := schema.ParseGroupVersion(apiVersion)
	if err != nil {
		return nil, err
	}
	ref := model.Ref{Group: gv.Group, Version: gv.Version, Kind: kindName, Namespace: namespace, Name: name}
	kind, err := c.client.Kind(ctx, ref)
	if errors.Is(err, kube.ErrNotServed) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if !kind.Namespaced {
		namespace = ""
	}
	if err := c.mayReach(namespace); err != nil {
		return nil, err
	}
	if name == "" {
		list, err := c.client.Objects(kind, namespace).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			c.client.ForgetKind(ref) // the next try finds out whether the kind is gone
			return nil, fmt.Errorf("list %s: the cluster answers 404", kind.Resource.Resource)
		}
		if err != nil {
			return nil, err
		}
		for i := range list.Items {
			c.noteSecret(&list.Items[i])
		}
		return list.UnstructuredContent(), nil
	}
	object, err := c.client.Get(ctx, ref, c.client.Kind)
	if object == nil {
		return nil, err
	}
	c.noteSecret(object)
	return object.Object, nil
}

// noteSecret has a Secret's values redacted from whatever this job reports.
func (c *converging) noteSecret(object *unstructured.Unstructured) {
	if !manifest.RefOf(object).Is("", "Secret") {
		return
	}
	for _, field := range []string{"data", "stringData"} {
		entries, _ := object.Object[field].(map[string]any)
		for _, value := range entries {
			text, _ := value.(string)
			if plain, err := base64.StdEncoding.DecodeString(text); err == nil && field == "data" {
				text = string(plain)
			}
			c.secrets = append(c.secrets, text)
		}
	}
}
