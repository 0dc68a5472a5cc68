package server

import (
	"context"
	"slices"

	"github.com/labstack/echo/v4"
	"golang.org/x/sync/errgroup"

	"github.com/pushboat/pushboat/internal/model"
)

// readable keeps the items that someone may read. One with no namespace is only for those who may read all.
// It asks once about each namespace, and about several at a time, as each may be a request to Kubernetes.
func readable[T any](ctx context.Context, may rights, items []T, namespace func(T) string) ([]T, error) {
	if all, err := may(ctx, read, ""); all || err != nil {
		return items, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(reviewsAtOnce)
	granted := map[string]*bool{}
	for _, item := range items {
		if name := namespace(item); granted[name] == nil {
			answer := new(bool)
			granted[name] = answer
			group.Go(func() (err error) {
				*answer, err = may(ctx, read, name)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !*granted[namespace(item)] }), nil
}

// Readable keeps the names in namespaces that the caller may read.
func (who *Caller) Readable(ctx context.Context, names []model.Name) ([]model.Name, error) {
	return readable(ctx, who.may, names, namespaceOf)
}

// visible is readable for the caller of a request.
func visible[T any](c echo.Context, items []T, namespace func(T) string) ([]T, error) {
	return readable(c.Request().Context(), callerOf(c).may, items, namespace)
}

// chosen is visible, and also leaves out what the query parameter namespace does not name.
func chosen(c echo.Context, names []model.Name) ([]model.Name, error) {
	return visible(c, slices.DeleteFunc(slices.Clone(names), func(n model.Name) bool { return filteredOut(c, n.Namespace) }), namespaceOf)
}

// filteredOut reports whether the query parameter namespace names another one.
func filteredOut(c echo.Context, namespace string) bool {
	asked := c.QueryParam("namespace")
	return asked != "" && asked != namespace
}

func namespaceOf(n model.Name) string { return n.Namespace }
