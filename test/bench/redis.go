package main

import (
	"context"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// trafficCounter is a hook that counts a client's commands, and the bytes of their replies.
type trafficCounter struct{ commands, bytes atomic.Int64 }

type countedConn struct {
	net.Conn
	bytes *atomic.Int64
}

func (c countedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.bytes.Add(int64(n))
	return n, err
}

func (t *trafficCounter) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := next(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return countedConn{conn, &t.bytes}, nil
	}
}

func (t *trafficCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		t.commands.Add(1)
		return next(ctx, command)
	}
}

func (t *trafficCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		t.commands.Add(int64(len(commands)))
		return next(ctx, commands)
	}
}

// newRedisClient is patient, so that a slow call of Pushboat's is measured and does not end the case.
func (in *installation) newRedisClient() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: in.redis.Addr, ReadTimeout: time.Minute})
	client.AddHook(&in.ownTraffic)
	in.t.Cleanup(func() { _ = client.Close() })
	return client
}

// redisInfo reads some numbers in one section of INFO.
func (in *installation) redisInfo(section string, fields ...string) (numbers []float64) {
	sections, err := in.keys.InfoMap(in.ctx, section).Result()
	in.must(err)
	for _, field := range fields {
		n, err := strconv.ParseFloat(sections[section][field], 64)
		in.must(err)
		numbers = append(numbers, n)
	}
	return numbers
}

func (in *installation) redisMemory() float64 { return in.redisInfo("Memory", "used_memory")[0] }

// traffic is what Pushboat has asked of Redis. The commands inside a script or a transaction count too.
type traffic struct{ commands, bytesOut float64 }

// trafficDuring leaves out this program's own.
func (in *installation) trafficDuring(part func()) traffic {
	read := func() traffic {
		own := traffic{float64(in.ownTraffic.commands.Load()), float64(in.ownTraffic.bytes.Load())}
		all := in.redisInfo("Stats", "total_commands_processed", "total_net_output_bytes")
		return traffic{all[0], all[1]}.less(own)
	}
	in.must(in.keys.Ping(in.ctx).Err()) // or the first reading might have to open a connection
	before := read()
	part()
	return read().less(before)
}

func (t traffic) less(other traffic) traffic {
	return traffic{t.commands - other.commands, t.bytesOut - other.bytesOut}
}

// slowCall is one call that kept Redis from all others.
type slowCall struct {
	took time.Duration
	what string
}

// namedFrom keeps the ordinary calls of a long rollout from filling SLOWLOG.
const namedFrom = 5 * time.Millisecond

// noteSlowCalls has Redis note each call that takes a millisecond or more. Those are timed by the clock, so
// Redis also gets the first turn at the shared cores, if Linux allows that.
func (in *installation) noteSlowCalls() (hasPriority bool) {
	in.must(in.keys.Do(in.ctx, "CONFIG", "SET", "latency-monitor-threshold", 1, "slowlog-log-slower-than", namedFrom.Microseconds(), "slowlog-max-len", 10000).Err())
	return syscall.Setpriority(syscall.PRIO_PROCESS, in.redis.Process().PID(), -20) == nil
}

// slowestCall returns the slowest since it was last asked. SLOWLOG leaves out EXEC, and has only the commands
// inside. So the time comes from the latency monitor, which counts it whole, and SLOWLOG names the call.
func (in *installation) slowestCall() (slowest slowCall) {
	var events *redis.Cmd
	var log *redis.SlowLogCmd
	_, err := in.keys.Pipelined(in.ctx, func(p redis.Pipeliner) error {
		events, log = p.Do(in.ctx, "LATENCY", "LATEST"), p.SlowLogGet(in.ctx, -1)
		p.Do(in.ctx, "SLOWLOG", "RESET")
		p.Do(in.ctx, "LATENCY", "RESET")
		return nil
	})
	in.must(err)
	for _, event := range events.Val().([]any) {
		// The fields are the name, a time, the latest milliseconds and the most.
		if fields := event.([]any); fields[0] == "command" || fields[0] == "fast-command" {
			milliseconds := fields[3].(int64)
			slowest.took = max(slowest.took, time.Duration(milliseconds)*time.Millisecond)
		}
	}
	if slowest.took < namedFrom {
		return slowCall{slowest.took, "too quick for SLOWLOG"}
	}
	slowest.what = "a call that SLOWLOG lacks, such as EXEC"
	for _, entry := range log.Val() {
		if entry.Duration >= slowest.took {
			slowest = slowCall{entry.Duration, strings.Join(entry.Args[:min(len(entry.Args), 4)], " ")}
		}
	}
	return slowest
}
