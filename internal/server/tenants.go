package server

import (
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/model"
)

// visible keeps the items that the caller may read. One with no namespace is only for those who may read all.
func visible[T any](c echo.Context, items []T, namespace func(T) string) ([]T, error) {
	granted, ctx := callerOf(c).may, c.Request().Context()
	if all, err := granted(ctx, read, ""); all || err != nil {
		return items, err
	}
	var kept []T
	for _, item := range items {
		if ok, err := granted(ctx, read, namespace(item)); err != nil {
			return nil, err
		} else if ok {
			kept = append(kept, item)
		}
	}
	return kept, nil
}

// chosen is visible, and also leaves out what the query parameter namespace does not name.
func chosen(c echo.Context, names []model.Name) ([]model.Name, error) {
	return visible(c, slices.DeleteFunc(slices.Clone(names), func(n model.Name) bool { return unasked(c, n.Namespace) }), namespaceOf)
}

func unasked(c echo.Context, namespace string) bool {
	asked := c.QueryParam("namespace")
	return asked != "" && asked != namespace
}

func namespaceOf(n model.Name) string { return n.Namespace }
