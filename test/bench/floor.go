package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

// floorParallel is how many requests of a floor are under way at once.
const floorParallel = 32

// timeParallel times so many steps of a floor.
func (s *stage) timeParallel(steps int, step func(ctx context.Context, i int) error) time.Duration {
	group, ctx := errgroup.WithContext(s.ctx)
	group.SetLimit(floorParallel)
	start := time.Now()
	for i := 0; i < steps && ctx.Err() == nil; i++ {
		group.Go(func() error { return step(ctx, i) })
	}
	s.must(group.Wait())
	return time.Since(start)
}

// applyObject is one server-side apply, whose reply is not decoded.
func (p place) applyObject(ctx context.Context, o object) error {
	url := p.url(o.collection) + "/" + o.name + "?fieldManager=floor&force=true"
	_, err := send(ctx, p.api.http, http.MethodPatch, url, http.Header{"Content-Type": {"application/apply-patch+yaml"}}, o.manifest)
	return err
}

// apply applies the ConfigMap of a small bundle.
func (p place) apply(ctx context.Context, name, value string) error {
	return p.applyObject(ctx, object{configMapPath, name, fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"value":%q}}`, name, value)})
}

// applyAll times the floor of a deploy of apps.
func (s *stage) applyAll(p place, objects []object) time.Duration {
	return s.timeParallel(len(objects), func(ctx context.Context, i int) error { return p.applyObject(ctx, objects[i]) })
}

// bareApply times the floor of a rollout: one apply for each small bundle in each place.
func (s *stage) bareApply(places []place, bundles int) time.Duration {
	value := s.newValue()
	took := s.timeParallel(bundles*len(places), func(ctx context.Context, i int) error {
		return places[i%len(places)].apply(ctx, appName(i/len(places)), value)
	})
	s.verify(places, bundles, value)
	return took
}
