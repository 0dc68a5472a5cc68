package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

const (
	samples    = 40
	chartEvery = 5
	mebibyte   = 1 << 20
)

// gauge is something that must not grow with the number of commits.
type gauge struct {
	name string
	// slack is the growth that is noise even where it is over a tenth.
	slack float64
	read  func() (float64, error)
	seen  []float64
}

// soak pushes commits one at a time, and fails t if any gauge grows.
func soak(t testenv.TB, programs string, commits int, out io.Writer) {
	if commits < samples {
		t.Fatalf("a soak needs at least %d commits", samples)
	}
	r := newRig(t, layout{programs: programs, servers: []*testenv.KubeCluster{testenv.Cluster(t)}, cast: cast{receivers: 1, workers: 1}, polling: time.Minute})
	tip := tree{bundles: map[string]format{}, objects: map[ref]object{}}
	tip.addBundle(baseBundle, plain, "v0")
	tip.addBundle("chart", chart, "v0")
	r.push(tip)
	r.startAll()

	gauges, start := r.gauges(), time.Now()
	fmt.Fprint(out, "commits  seconds")
	for _, g := range gauges {
		fmt.Fprint(out, "  ", g.name)
	}
	fmt.Fprintln(out)
	for n := 1; n <= commits; n++ {
		tip.addBundle(baseBundle, plain, fmt.Sprint("v", n))
		if n%chartEvery == 0 {
			tip.addBundle("chart", chart, fmt.Sprint("v", n))
		}
		hash := r.push(tip)
		must(t, r.announce(r.receivers[0].listen, hash, time.Minute))
		testenv.Eventually(t, 2*time.Minute, func() error { return saysReady(r.receivers[0], hash, len(tip.bundles)) })
		if n*samples/commits == (n-1)*samples/commits {
			continue
		}
		found, err := r.clusters[0].read()
		must(t, err)
		if differences := found.differences(tip); len(differences) > 0 {
			t.Fatalf("commit %d is Ready, but %s", n, strings.Join(differences, "; "))
		}
		r.clusters[0].proxy.Reset()
		fmt.Fprintf(out, "%7d  %7.0f", n, time.Since(start).Seconds())
		for _, g := range gauges {
			value, err := g.read()
			must(t, err)
			g.seen = append(g.seen, value)
			fmt.Fprintf(out, "  %*.5g", len(g.name), value)
		}
		fmt.Fprintln(out)
	}

	var grown []string
	fmt.Fprintf(out, "\n%-20s  %14s  %12s\n", "median of", "second quarter", "last quarter")
	for _, g := range gauges {
		second, last := g.quarters()
		fmt.Fprintf(out, "%-20s  %14.5g  %12.5g\n", g.name, second, last)
		if g.grew() {
			grown = append(grown, g.name)
		}
	}
	if len(grown) > 0 {
		t.Fatalf("these grew: %s", strings.Join(grown, ", "))
	}
	fmt.Fprintf(out, "PASS: %d commits\n", commits)
}

// quarters returns the medians of the second and the last quarter. The first is for warming up.
func (g *gauge) quarters() (second, last float64) {
	n := len(g.seen) / 4
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	return median(g.seen[n : 2*n]), median(g.seen[len(g.seen)-n:])
}

func (g *gauge) grew() bool {
	second, last := g.quarters()
	return last-second > max(second/10, g.slack)
}

func (r *rig) gauges() []*gauge {
	ctx, worker, receiver := context.Background(), r.workers[0], r.receivers[0]
	metric := func(m *member, name string, unit float64) func() (float64, error) {
		return func() (float64, error) {
			text, err := get(m, "/metrics")
			if err != nil {
				return 0, err
			}
			return field(text, name+" ", unit)
		}
	}
	return []*gauge{
		{name: "Redis MiB", read: func() (float64, error) {
			text, err := r.keys.Info(ctx, "memory").Result()
			if err != nil {
				return 0, err
			}
			return field(text, "used_memory:", mebibyte)
		}},
		{name: "Redis keys", slack: 2, read: func() (float64, error) {
			// A counter of throughput is made every ten seconds, and expires after half an hour.
			keys, err := r.keys.Keys(ctx, "*").Result()
			keys = slices.DeleteFunc(keys, func(key string) bool { return strings.Contains(key, ":queue:done:") && r.keys.TTL(ctx, key).Val() > 0 })
			return float64(len(keys)), err
		}},
		{name: "cache KiB", slack: 16, read: func() (float64, error) { return diskUse(worker.cacheDir) }},
		{name: "worker goroutines", slack: 5, read: metric(worker, "go_goroutines", 1)},
		{name: "worker MiB", read: metric(worker, "process_resident_memory_bytes", mebibyte)},
		{name: "receiver goroutines", slack: 5, read: metric(receiver, "go_goroutines", 1)},
		{name: "receiver MiB", read: metric(receiver, "process_resident_memory_bytes", mebibyte)},
	}
}

// field returns the number on the line that starts with prefix.
func field(text, prefix string, unit float64) (float64, error) {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(rest), 64)
			return value / unit, err
		}
	}
	return 0, fmt.Errorf("no line starts with %q", prefix)
}

// diskUse returns KiB, counting each file and folder in whole blocks of 4 KiB.
func diskUse(dir string) (float64, error) {
	var blocks int64
	err := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			blocks += (info.Size() + 4095) / 4096
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	return float64(4 * blocks), err
}
