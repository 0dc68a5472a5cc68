package fleetimport

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pushboat/pushboat/internal/config"
)

// fetch decodes a Secret or ConfigMap, and reports whether there is one.
func (c *converter) fetch(ctx context.Context, ref Ref, into any) bool {
	u, done := c.fetched[ref]
	if !done && c.err == nil {
		var err error
		u, err = c.source.Get(ctx, ref)
		switch {
		case apierrors.IsForbidden(err):
			c.task(ref, "you may not read it, so it was taken not to exist; import again with the right to get it")
		case err != nil:
			c.err = fmt.Errorf("read %s: %w", ref, err)
		}
		c.fetched[ref] = u
	}
	if u == nil {
		return false
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(payload(u), into); err != nil {
		// The error may quote a value.
		c.task(ref, "its data is malformed, so it was taken not to exist")
		return false
	}
	return true
}

// payload leaves out the metadata, where annotations may repeat old values.
func payload(u *unstructured.Unstructured) map[string]any {
	kept := map[string]any{"metadata": map[string]any{"name": u.GetName(), "namespace": u.GetNamespace()}}
	for _, key := range []string{"apiVersion", "kind", "type", "data", "stringData", "binaryData"} {
		if value, ok := u.Object[key]; ok {
			kept[key] = value
		}
	}
	return kept
}

// secret returns a copy of the Secret, or nil.
func (c *converter) secret(ctx context.Context, namespace, name string) *corev1.Secret {
	secret := &corev1.Secret{}
	if !c.fetch(ctx, Ref{kindSecret, namespace, name}, secret) {
		return nil
	}
	config.MergeStringData(secret)
	return secret
}

// copySecret puts a Secret into the result, in the namespace of the object that
// needs it, and returns it as it will be written. It returns nil if there is none.
func (c *converter) copySecret(ctx context.Context, fromNamespace, name, toNamespace string) *corev1.Secret {
	secret := c.secret(ctx, fromNamespace, name)
	if secret == nil {
		return nil
	}
	from, to := Ref{kindSecret, fromNamespace, name}, Ref{kindSecret, toNamespace, name}
	// A Secret from elsewhere never takes the name of one that is there already.
	for n := 2; from != to && c.origins[to] != from && c.nameTaken(ctx, to); n++ {
		to.Name = fmt.Sprintf("%s-%d", name, n)
	}
	if c.Secrets[to] == nil {
		secret.ObjectMeta = metav1.ObjectMeta{Name: to.Name, Namespace: to.Namespace}
		c.Secrets[to], c.origins[to] = secret, from
	}
	return c.Secrets[to]
}

func (c *converter) nameTaken(ctx context.Context, ref Ref) bool {
	return c.Secrets[ref] != nil || c.secret(ctx, ref.Namespace, ref.Name) != nil
}

// requireSecret copies the Secret that a field names, if it names one.
func (c *converter) requireSecret(ctx context.Context, user Ref, field, name string) *corev1.Secret {
	if name == "" {
		return nil
	}
	secret := c.copySecret(ctx, user.Namespace, name, user.Namespace)
	if secret == nil {
		c.task(user, "%s names the Secret %s/%s, which was not found; add it to the folder", field, user.Namespace, name)
	}
	return secret
}
