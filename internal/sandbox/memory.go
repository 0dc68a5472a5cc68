package sandbox

import (
	"context"
	"errors"

	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/outside"
	"github.com/pushboat/pushboat/internal/render"
)

// A process starts with a small claim, which grows as the process does. If the claim cannot grow, the process
// is killed, since to wait with its memory could be to wait for ever. The render then starts again once twice
// as much is free. So renders that stay small run side by side, and those that need all of their limit take turns.

const (
	// firstClaim is about what a process takes for a small chart.
	firstClaim = 32 << 20
	// maxParseHere is the most that plain YAML may take to parse without a process.
	maxParseHere = 8 << 20
	// objectCopies is how often a job holds its objects: as rendered, as last applied, as the cluster has them, and as they are sent.
	objectCopies = 4
)

// outgrownError means that a process needed memory that others had.
type outgrownError struct{ size int64 }

func (outgrownError) Error() string { return "the rendering process outgrew the memory that was free" }

// ClaimOutput adds a bundle's rendering, whose Size is given, to the claim of the job that is about to hold it.
func ClaimOutput(ctx context.Context, bundle string, size int64) error {
	return memory.ClaimOf(ctx).Need(ctx, "objects of "+bundle, objectCopies*size)
}

// TakesProcess reports whether a bundle is rendered in a process.
func TakesProcess(in render.Input) bool {
	_, here := costHere(in)
	return !here
}

// costHere returns the memory that parseHere would take, if that may render the bundle.
func costHere(in render.Input) (cost int64, here bool) {
	if !render.Plain(in) {
		return 0, false
	}
	cost, known := render.PlainCost(in)
	return cost, known && cost <= maxParseHere
}

// parseHere renders plain YAML that is sure to take little memory.
func parseHere(ctx context.Context, in render.Input, cost int64) (render.Output, error) {
	if err := memory.ClaimOf(ctx).Need(ctx, "parser", cost); err != nil {
		return render.Output{}, err
	}
	out, err := render.Render(ctx, in, nil)
	if err != nil {
		return out, err
	}
	return out, ClaimOutput(ctx, in.Name, out.Size())
}

// runGrowing renders in a process, and again with a larger claim for as long as the process outgrows its own.
func (p *Pool) runGrowing(ctx context.Context, t task) (render.Output, error) {
	out, err := p.runInPlace(ctx, t)
	for {
		outgrown, again := errors.AsType[outgrownError](err)
		if !again {
			return out, err
		}
		end := outside.Wait(ctx) // This render, and those that it waits for, may never end.
		out, err = p.runInNew(ctx, t, 2*outgrown.size)
		end()
	}
}

// claim waits for a new process's memory, which idle ones give up.
func (p *Pool) claim(ctx context.Context, size int64) (*memory.Claim, error) {
	size = min(size, p.options.MemoryBytes)
	claim := p.options.Memory.NewClaim()
	if claim.TryGrow(size) {
		return claim, nil
	}
	defer outside.Wait(ctx)() // The renders that it waits for may never end.
	p.awaitingMemory.Add(1)
	defer p.awaitingMemory.Add(-1)
	p.stopIdle()
	return claim, claim.Grow(ctx, size)
}
