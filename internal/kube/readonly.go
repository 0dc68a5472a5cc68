package kube

import (
	"context"
	"errors"
)

// ErrReadOnly is found in the error of a write under ReadOnly.
var ErrReadOnly = errors.New("refused to write: a preview makes only reads and dry runs")

// ReadOnly returns a context under which the transport sends nothing but reads
// and dryRun=All requests, whoever is impersonated.
func ReadOnly(ctx context.Context) context.Context {
	return WithCaller(ctx, Caller{Lease: func() error { return ErrReadOnly }})
}
