package redisconn

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// named makes the client's connection errors name the server, which a timeout,
// an EOF or a bad certificate does not.
func named(client *redis.Client, address string) *redis.Client {
	client.AddHook(addressHook(address))
	return client
}

type addressHook string

func (h addressHook) wrap(err error) error {
	ofConnection := err != nil && !errors.As(err, new(redis.Error)) && !errors.Is(err, context.Canceled)
	if !ofConnection || strings.Contains(err.Error(), string(h)) {
		return err
	}
	return fmt.Errorf("%s: %w", string(h), err)
}

func (addressHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h addressHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { return h.wrap(next(ctx, cmd)) }
}

func (h addressHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { return h.wrap(next(ctx, cmds)) }
}
