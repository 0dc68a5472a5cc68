package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
)

// SentinelOptions configures [SentinelWith].
type SentinelOptions struct {
	Password         string // of the master and the replica
	SentinelPassword string // of the Sentinel itself
}

// SentinelGroup is a real Redis master, a replica, and a Sentinel watching them.
type SentinelGroup struct {
	MasterName string
	Addrs      []string // of the Sentinels
	// Master and Replica change places in Failover.
	Master, Replica *RedisServer

	t        TB
	options  SentinelOptions
	sentinel *redis.SentinelClient
}

// Sentinel starts a group without passwords.
func Sentinel(t TB) *SentinelGroup {
	t.Helper()
	return SentinelWith(t, SentinelOptions{})
}

// SentinelWith starts a group, and returns once the replica is in sync.
func SentinelWith(t TB, options SentinelOptions) *SentinelGroup {
	t.Helper()
	g := &SentinelGroup{MasterName: "pushboat", t: t, options: options}
	node := func(args ...string) *RedisServer {
		args = append(args, "--repl-diskless-sync-delay", "0")
		if options.Password != "" {
			args = append(args, "--masterauth", options.Password)
		}
		return RedisWith(t, RedisOptions{Password: options.Password, Args: args})
	}
	g.Master = node()
	g.Replica = node("--replicaof", "127.0.0.1", portOf(g.Master.Addr))
	// Sentinel asks the master for its replicas at start, then only every 10 s.
	Eventually(t, startTimeout, func() error { return g.Replica.follows(g.Master) })

	dir := t.TempDir()
	process := serve(t, spawn, func() Command {
		g.Addrs = []string{FreeAddr(t)}
		file := writeFile(t, dir, "sentinel.conf", g.configuration())
		return Command{Path: Program(t, "redis-server"), Args: []string{file, "--sentinel"}, Dir: dir}
	}, redisListens)
	t.Cleanup(process.Kill)

	g.sentinel = redis.NewSentinelClient(&redis.Options{Addr: g.Addrs[0], Password: options.SentinelPassword})
	t.Cleanup(func() { _ = g.sentinel.Close() })
	return g
}

func (g *SentinelGroup) configuration() string {
	text := fmt.Sprintf(`bind 127.0.0.1
port %[1]s
sentinel monitor %[2]s 127.0.0.1 %[3]s 1
sentinel down-after-milliseconds %[2]s 3000
sentinel failover-timeout %[2]s 10000
`, portOf(g.Addrs[0]), g.MasterName, portOf(g.Master.Addr))
	if g.options.Password != "" {
		text += fmt.Sprintf("sentinel auth-pass %s %q\n", g.MasterName, g.options.Password)
	}
	if g.options.SentinelPassword != "" {
		text += fmt.Sprintf("requirepass %q\n", g.options.SentinelPassword)
	}
	return text
}

// Client returns a new client that follows the master, closed in cleanup.
func (g *SentinelGroup) Client() *redis.Client {
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: g.MasterName, SentinelAddrs: g.Addrs,
		Password: g.options.Password, SentinelPassword: g.options.SentinelPassword,
	})
	g.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Failover kills the master, and returns once Sentinel has promoted the
// replica. Writes made before the call survive; concurrent ones may not. The old
// master is left stopped, as Replica: start it before failing over again.
func (g *SentinelGroup) Failover() {
	g.t.Helper()
	ctx := context.Background()
	Eventually(g.t, startTimeout, func() error { return g.Replica.follows(g.Master) })
	Eventually(g.t, startTimeout, func() error { return g.replicaIsKnown(ctx) })

	// WAIT covers what precedes this connection's last replicated command.
	conn := g.Master.Client().Conn()
	defer conn.Close()
	must(g.t, conn.Publish(ctx, "testenv", "failover").Err(), "mark the replication stream")
	Eventually(g.t, startTimeout, func() error {
		replicas, err := conn.Wait(ctx, 1, time.Second).Result()
		if err == nil && replicas == 0 {
			return errors.New("the replica is behind")
		}
		return err
	})

	g.Master.Stop()
	Eventually(g.t, startTimeout, func() error {
		addr, err := g.sentinel.GetMasterAddrByName(ctx, g.MasterName).Result()
		if err != nil || net.JoinHostPort(addr[0], addr[1]) == g.Replica.Addr {
			return err
		}
		// Asking saves waiting for Sentinel to notice. It refuses while busy.
		return errors.Join(errors.New("the replica is not promoted"), g.sentinel.Failover(ctx, g.MasterName).Err())
	})
	g.Master, g.Replica = g.Replica, g.Master
}

func (g *SentinelGroup) replicaIsKnown(ctx context.Context) error {
	replicas, err := g.sentinel.Replicas(ctx, g.MasterName).Result()
	if err != nil {
		return err
	}
	for _, replica := range replicas {
		if replica["name"] == g.Replica.Addr && replica["flags"] == "slave" && replica["master-link-status"] == "ok" {
			return nil
		}
	}
	return fmt.Errorf("no healthy replica among %v", replicas)
}
