package deploy

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/render"
)

// countingRenderer renders in this process, after a delay.
type countingRenderer struct {
	delay time.Duration
	runs  atomic.Int32
}

func (r *countingRenderer) Render(ctx context.Context, in render.Input, lookup render.Lookup) (render.Output, error) {
	r.runs.Add(1)
	time.Sleep(r.delay)
	return render.Render(ctx, in, lookup)
}

func TestPlainYAMLIsParsedOnceForAllClusters(t *testing.T) {
	const sound = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
	for name, c := range map[string]struct {
		text  string
		delay time.Duration
	}{"sound": {sound, time.Second}, "broken": {"a: [", time.Second}, "slow": {sound, time.Minute}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				next := &countingRenderer{delay: c.delay}
				r := cachingRenderer{next: next, cache: NewCache(16).rendered} // It is larger than the cache.
				var clusters sync.WaitGroup
				for i := range 20 {
					clusters.Go(func() {
						in := render.Input{Dir: ".", Files: bundle.Files{"a.yaml": []byte(c.text)}}
						in.Options.DefaultNamespace = fmt.Sprint("n", i)
						out, err := r.Render(t.Context(), in, nil)
						for errors.Is(err, errStillLoading) {
							time.Sleep(time.Second)
							out, err = r.Render(t.Context(), in, nil)
						}
						if (err == nil) != (c.text == sound) || err == nil && out.Objects[0].GetNamespace() != "" {
							t.Errorf("got %v, %v", out, err)
						} else if err == nil {
							out.Objects[0].SetNamespace("own")
						}
					})
				}
				if clusters.Wait(); next.runs.Load() != 1 {
					t.Errorf("it was parsed %d times", next.runs.Load())
				}
			})
		})
	}
}

func TestClustersWithOtherOverlaysShareNoRendering(t *testing.T) {
	r := cachingRenderer{next: &countingRenderer{}, cache: NewCache(1 << 20).rendered}
	for _, overlay := range []string{"east", "west"} {
		in := render.Input{Dir: ".", Files: bundle.Files{}}
		for _, name := range []string{"east", "west"} {
			in.Files["overlays/"+name+"/a.yaml"] = fmt.Appendf(nil, "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}", name)
		}
		in.Options.YAML.Overlays = []string{overlay}
		if out, err := r.Render(t.Context(), in, nil); err != nil || out.Objects[0].GetName() != overlay {
			t.Errorf("%s: got %v, %v", overlay, out, err)
		}
	}
}
