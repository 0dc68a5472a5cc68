package kube

import "context"

type warningsKey struct{}

// OnWarning returns a context whose requests pass the API server's warnings to note. Those of other requests are dropped.
func OnWarning(ctx context.Context, note func(text string)) context.Context {
	return context.WithValue(ctx, warningsKey{}, note)
}

type warningHandler struct{}

func (warningHandler) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if note, ok := ctx.Value(warningsKey{}).(func(string)); ok {
		note(text)
	}
}
