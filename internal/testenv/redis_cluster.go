package testenv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// pushboatTag is the hash tag of all of Pushboat's keys.
const pushboatTag = "{pushboat}"

// RedisClusterGroup is a real Redis Cluster of three masters. The one that has Pushboat's slot at first has a replica.
type RedisClusterGroup struct {
	// Owner has Pushboat's slot, and Others are the other masters.
	Owner, Replica *RedisServer
	Others         []*RedisServer

	t    TB
	slot int
}

// RedisCluster returns once every node takes the cluster to be up, and knows of the replica.
func RedisCluster(t TB, options RedisOptions) *RedisClusterGroup {
	t.Helper()
	ctx := context.Background()
	var nodes []*RedisServer
	var busPorts []string
	for range 4 {
		o, busPort := options, portOf(FreeAddr(t))
		o.Args = slices.Concat(o.Args, []string{
			"--cluster-enabled", "yes", "--cluster-port", busPort, "--cluster-node-timeout", "2000", "--cluster-replica-validity-factor", "0",
			"--repl-diskless-sync-delay", "0", "--masterauth", o.Password, "--masteruser", o.Username,
		})
		if o.TLS != nil {
			o.Args = append(o.Args, "--tls-cluster", "yes", "--tls-replication", "yes")
		}
		nodes, busPorts = append(nodes, RedisWith(t, o)), append(busPorts, busPort)
	}
	g := &RedisClusterGroup{t: t, Owner: nodes[0], Others: slices.Clone(nodes[1:3]), Replica: nodes[3]}
	slot, err := g.Owner.Client().ClusterKeySlot(ctx, pushboatTag).Result()
	must(t, err, "find Pushboat's slot")
	g.slot = int(slot)

	const slots = 16384
	for i, span := range [][2]int{{g.slot, g.slot}, {0, g.slot - 1}, {g.slot + 1, slots - 1}} {
		g.do(nodes[i], "CLUSTER", "ADDSLOTSRANGE", span[0], span[1])
		g.do(nodes[i], "CLUSTER", "SET-CONFIG-EPOCH", i+1)
	}
	for i, node := range nodes {
		for j := range i {
			g.do(node, "CLUSTER", "MEET", "127.0.0.1", portOf(nodes[j].Addr), busPorts[j])
		}
	}
	replica, ownerID := g.Replica.Client(), g.id(g.Owner)
	Eventually(t, startTimeout, func() error { return replica.ClusterReplicate(ctx, ownerID).Err() })
	for _, node := range nodes {
		g.awaitInfo(node, "cluster_state:ok", "CLUSTER", "INFO")
		g.awaitInfo(node, "slave "+ownerID, "CLUSTER", "NODES")
	}
	g.awaitReplica()
	return g
}

func (g *RedisClusterGroup) do(node *RedisServer, command ...any) any {
	g.t.Helper()
	client := node.Client()
	defer client.Close()
	reply, err := client.Do(context.Background(), command...).Result()
	must(g.t, err, fmt.Sprint(command[:2]...))
	return reply
}

func (g *RedisClusterGroup) id(node *RedisServer) string {
	return fmt.Sprint(g.do(node, "CLUSTER", "MYID"))
}

func (g *RedisClusterGroup) awaitInfo(node *RedisServer, want string, command ...any) {
	g.t.Helper()
	client := node.Client()
	Eventually(g.t, startTimeout, func() error {
		text, err := client.Do(context.Background(), command...).Text()
		if err == nil && !strings.Contains(text, want) {
			return fmt.Errorf("%v lacks %q: %s", command, want, text)
		}
		return err
	})
}

// awaitReplica waits until the replica has every write so far. Until it has had one, CLUSTER SLOTS leaves it out.
func (g *RedisClusterGroup) awaitReplica() {
	g.t.Helper()
	ctx, conn := context.Background(), g.Owner.Client().Conn()
	defer conn.Close()
	Eventually(g.t, startTimeout, func() error {
		if err := errors.Join(conn.Set(ctx, pushboatTag+"testenv", "", 0).Err(), conn.Del(ctx, pushboatTag+"testenv").Err()); err != nil {
			return err
		}
		replicas, err := conn.Wait(ctx, 1, time.Second).Result()
		if err == nil && replicas == 0 {
			return errors.New("the replica is behind")
		}
		return err
	})
}

// Failover sends the owner a signal, such as SIGKILL or SIGSTOP, and returns once the cluster has promoted the replica.
// Writes made before the call survive; concurrent ones may not. No replica is left.
func (g *RedisClusterGroup) Failover(signal syscall.Signal) {
	g.t.Helper()
	g.awaitReplica()
	g.Owner.Process().Signal(signal)
	g.Owner, g.Replica = g.Replica, nil
	g.awaitInfo(g.Owner, "role:master", "INFO", "replication")
	g.awaitInfo(g.Owner, "cluster_state:ok", "CLUSTER", "INFO")
}

// MoveSlot reshards Pushboat's slot to the first of Others, key by key. It calls halfway when some keys have moved and some have not.
func (g *RedisClusterGroup) MoveSlot(halfway func()) {
	g.t.Helper()
	from, to := g.Owner, g.Others[0]
	g.awaitInfo(to, "cluster_state:ok", "CLUSTER", "INFO")
	g.do(to, "CLUSTER", "SETSLOT", g.slot, "IMPORTING", g.id(from))
	g.do(from, "CLUSTER", "SETSLOT", g.slot, "MIGRATING", g.id(to))
	keys, err := from.Client().ClusterGetKeysInSlot(context.Background(), g.slot, 1_000_000).Result()
	must(g.t, err, "list the slot's keys")
	for i, key := range keys {
		if i == len(keys)/2 {
			halfway()
		}
		g.do(from, from.migrate(to, key)...)
	}
	for _, node := range []*RedisServer{to, from} {
		// A master that has lost its last slot turns into a replica, which refuses this.
		if err := node.Client().Do(context.Background(), "CLUSTER", "SETSLOT", g.slot, "NODE", g.id(to)).Err(); node == to || !isRefusal(err) {
			must(g.t, err, "hand the slot over")
		}
	}
	g.Owner, g.Others = to, g.Others[1:]
}

func isRefusal(err error) bool { return errors.As(err, new(redis.Error)) }

// migrate is the command that moves a key. It fails if the other server has made a key of that name meanwhile.
func (r *RedisServer) migrate(to *RedisServer, key string) []any {
	command := []any{"MIGRATE", "127.0.0.1", portOf(to.Addr), key, 0, startTimeout.Milliseconds()}
	switch o := r.options; {
	case o.Username != "":
		return append(command, "AUTH2", o.Username, o.Password)
	case o.Password != "":
		return append(command, "AUTH", o.Password)
	}
	return command
}
