package redisconn

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/timing"
)

// All of Pushboat's keys share one hash slot, so in a Redis Cluster one node serves them all. The client sends that
// node everything, also commands without a key. A Redis that is no cluster is simply a node that never hands over.
//
// go-redis' ClusterClient would follow an ASK, and so run scripts on a node that has only some of the slot's keys. The
// scripts make up their keys' names, so Redis cannot refuse that. Here a command waits until the whole slot has moved.

const (
	// A command waits for a slot to move for up to movePatience, and asks again every movePause.
	movePatience = 3 * time.Second
	movePause    = 50 * time.Millisecond
)

// client is a client of the first address, which passes commands on if another node has the slot.
type client struct {
	*redis.Client
	locator *locator
}

func newClient(options *redis.Options, moreSeeds []string) *client {
	l := newLocator(*options, moreSeeds)
	c := &client{Client: redis.NewClient(options), locator: l}
	c.AddHook(c)
	named(c.Client, options.Addr)
	return c
}

func (c *client) Close() error {
	c.locator.close()
	return c.Client.Close()
}

func (*client) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *client) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return c.send(ctx, []redis.Cmder{cmd}, true, func(ctx context.Context, other *redis.Client) error {
			if other == nil {
				return next(ctx, cmd)
			}
			return other.Process(ctx, cmd)
		})
	}
}

func (c *client) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		isTransaction := len(cmds) > 1 && cmds[0].Name() == "multi"
		return c.send(ctx, cmds, isTransaction, func(ctx context.Context, other *redis.Client) error {
			if other == nil {
				return next(ctx, cmds)
			}
			pipeline, queued := other.Pipeline(), cmds
			if isTransaction {
				pipeline, queued = other.TxPipeline(), cmds[1:len(cmds)-1]
			}
			if err := pipeline.BatchProcess(ctx, queued...); err != nil {
				return err
			}
			_, err := pipeline.Exec(ctx)
			return err
		})
	}
}

// sendingKey marks the context of a command that is being sent. A new connection's greeting passes the hooks with it.
type sendingKey struct{}

// send runs commands on the slot's node: other, or the client's own if that is nil. If they
// are atomic, it repeats them when they have surely had no effect, and another try may do better.
func (c *client) send(ctx context.Context, cmds []redis.Cmder, atomic bool, run func(ctx context.Context, other *redis.Client) error) error {
	if ctx.Value(sendingKey{}) != nil {
		return run(ctx, nil)
	}
	ctx = context.WithValue(ctx, sendingKey{}, true)
	node := c.locator.current(ctx)
	for giveUp := time.Now().Add(movePatience); ; {
		err := run(ctx, node.other)
		if err == nil {
			return nil
		}
		found := diagnose(err, cmds)
		if found.lost || found.movedTo != "" {
			c.locator.doubt(node, found.movedTo)
		}
		redirected := found.movedTo != "" || found.moving
		hadNoEffect := atomic && (redirected || found.unsent)
		if !hadNoEffect || time.Now().After(giveUp) {
			return err
		}
		tried := node
		if node = c.locator.current(ctx); node == tried {
			if !redirected || !timing.Sleep(ctx, movePause) {
				return err
			}
		}
		for _, cmd := range cmds {
			cmd.SetErr(nil)
		}
	}
}

// diagnosis is what an error says about where the slot is.
type diagnosis struct {
	movedTo string
	// moving means that the slot's keys are on their way to another node.
	moving bool
	// lost means that the node may have failed, and unsent that the commands never reached it.
	lost, unsent bool
}

// diagnose looks at each command too, as a transaction's own error only says that it was discarded.
func diagnose(err error, cmds []redis.Cmder) diagnosis {
	if !errors.As(err, new(redis.Error)) {
		dial, isNetwork := errors.AsType[*net.OpError](err)
		return diagnosis{lost: !errors.Is(err, context.Canceled), unsent: isNetwork && dial.Op == "dial"}
	}
	errs := []error{err}
	if redis.IsExecAbortError(err) {
		for _, cmd := range cmds {
			errs = append(errs, cmd.Err())
		}
	}
	for _, err := range errs {
		if address, moved := redis.IsMovedError(err); moved {
			return diagnosis{movedTo: address}
		}
	}
	return diagnosis{moving: slices.ContainsFunc(errs, isMoving), lost: slices.ContainsFunc(errs, redis.IsClusterDownError)}
}

func isMoving(err error) bool {
	_, asks := redis.IsAskError(err)
	return asks || redis.IsTryAgainError(err)
}
