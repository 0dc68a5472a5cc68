// Package memory keeps a worker and its children under one figure.
//
// A Budget divides that figure. Jobs claim their part from one Pool, and rendering processes from another.
// A process is measured. A job's claim is an estimate, which it makes before it takes the memory.
package memory

import (
	"cmp"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// MinTotal is the least that a worker can do with.
	MinTotal = 256 << 20
	// defaultTotal is the chart's limit for a worker's container.
	defaultTotal = 4 << 30
	// maxDefaultRender is the most that one render gets unless the operator gives it more.
	maxDefaultRender = 1 << 30
)

// DefaultTotal is the container's limit. Without one it is 4 GiB, or all of a smaller machine.
func DefaultTotal() int64 {
	machine, _ := memlimit.FromSystem()   // it is 0 if unknown
	container, _ := memlimit.FromCgroup() // it is 0 if there is no limit
	return chooseTotal(container, machine)
}

func chooseTotal(container, machine uint64) int64 {
	total := cmp.Or(container, defaultTotal)
	return max(int64(min(total, cmp.Or(machine, total))), MinTotal)
}

// Budget is a worker's memory, in bytes, and what it is for.
type Budget struct {
	Total int64
	// OneRender is the most that one rendering process may take, and Renders what all of them may.
	OneRender, Renders int64
	// Process is for the worker's own process. Jobs and Caches are within it, and the rest is for its garbage and its other state.
	Process, Jobs, Caches int64
	// Deployments is the most of that rest which goes to copies of what Redis holds of them.
	Deployments int64
}

// Divide shares out total. oneRender may be zero for the default, and is lowered to half of total.
// An eighth stays free, for the program's code and for what a process takes before it is next measured.
func Divide(total, oneRender int64) Budget {
	b := Budget{Total: total, OneRender: min(cmp.Or(oneRender, min(total/4, maxDefaultRender)), total/2)}
	b.Renders = max(b.OneRender, total/4) + total/8
	b.Process = total - total/8 - b.Renders
	b.Jobs, b.Caches, b.Deployments = b.Process/2, b.Process/8, b.Process/4
	return b
}

// LimitHeap has the garbage collector keep this process within its part. A lower GOMEMLIMIT stays.
func (b Budget) LimitHeap() { debug.SetMemoryLimit(min(b.Process, debug.SetMemoryLimit(-1))) }

// JobPool returns a new Pool for the jobs of this process. onLarge is as in Limits.
func (b Budget) JobPool(onLarge func(held bool)) *Pool {
	return NewPool(Limits{
		Total: b.Total, Size: b.Jobs, Reserve: b.Jobs / 4, Small: b.Jobs / 64, Share: b.Jobs / 8 * 3,
		Crowded: func() bool { return liveHeap() > b.Process/4*3 }, OnLarge: onLarge,
	})
}

// RenderPool returns a new Pool for the rendering processes.
func (b Budget) RenderPool() *Pool {
	return NewPool(Limits{Total: b.Total, Size: b.Renders, Reserve: b.Total / 8, Small: b.Total / 16})
}

// liveHeap is what the last garbage collection found in use.
func liveHeap() int64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
