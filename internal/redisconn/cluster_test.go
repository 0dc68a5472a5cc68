package redisconn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/testenv"
)

func opened(t *testing.T, o Options) redis.UniversalClient {
	t.Helper()
	rdb, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// count raises two counters, in a script that declares neither and in a transaction. It fails unless both then have the wanted value.
func count(t *testing.T, rdb redis.UniversalClient, want int64) error {
	ctx := t.Context()
	scripted, err := redis.NewScript(`return redis.call('INCR', KEYS[1] .. 'a')`).Run(ctx, rdb, []string{"{pushboat}:"}).Int64()
	if err != nil {
		return err
	}
	var queued *redis.IntCmd
	if _, err := rdb.TxPipelined(ctx, func(p redis.Pipeliner) error { queued = p.Incr(ctx, "{pushboat}:b"); return nil }); err != nil {
		return err
	}
	if scripted != want || queued.Val() != want {
		return fmt.Errorf("counted %d and %d, want %d", scripted, queued.Val(), want)
	}
	return nil
}

// talksTo fails unless a command without a key reaches a server.
func talksTo(t *testing.T, rdb redis.UniversalClient, server *testenv.RedisServer) error {
	info, err := rdb.Info(t.Context(), "server").Result()
	if _, port, _ := strings.Cut(server.Addr, ":"); err == nil && !strings.Contains(info, "tcp_port:"+port) {
		return fmt.Errorf("INFO did not come from %s", server.Addr)
	}
	return err
}

func TestClientFollowsItsSlotThroughAHangingMasterAndAResharding(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cert := testenv.Certificate(t)
	cluster := testenv.RedisCluster(t, testenv.RedisOptions{Username: "pushboat", Password: password, TLS: cert})
	afterDeadSeed := strings.Replace(cluster.Others[1].URL, cluster.Others[1].Addr, testenv.FreeAddr(t), 1) + "?addr=" + cluster.Others[1].Addr
	var clients []redis.UniversalClient
	for _, address := range []string{cluster.Owner.URL, cluster.Replica.URL, cluster.Others[0].URL, afterDeadSeed} {
		clients = append(clients, opened(t, Options{URL: address, CAFile: cert.CAFile}))
	}
	var n int64
	countWithEach := func() {
		t.Helper()
		for _, rdb := range clients {
			n++
			must(count(t, rdb, n))
			must(talksTo(t, rdb, cluster.Owner))
		}
	}
	for _, rdb := range clients {
		must(talksTo(t, rdb, cluster.Owner))
	}
	countWithEach()

	cluster.Failover(syscall.SIGSTOP)
	for _, rdb := range clients {
		testenv.Eventually(t, time.Minute, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			return rdb.Exists(ctx, "{pushboat}:a").Err()
		})
	}
	countWithEach()

	// A script must not run while the keys are on two nodes, where it would count from zero.
	n++
	counted := make(chan error, 1)
	cluster.MoveSlot(func() {
		go func() { counted <- count(t, clients[0], n) }()
		testenv.Eventually(t, time.Minute, func() error {
			if !strings.Contains(cluster.Owner.Client().Info(t.Context(), "errorstats").Val(), "errorstat_ASK") {
				return errors.New("no command has been turned away")
			}
			return nil
		})
	})
	if err := <-counted; isMoving(err) { // the move outlasted its patience
		must(count(t, clients[0], n))
	} else {
		must(err)
	}
	countWithEach()
}

func TestARedisThatIsNoClusterIsSearchedOnce(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	rdb := opened(t, Options{URL: server.URL})
	for n := range int64(3) {
		if err := count(t, rdb, n+1); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * searchPause)
	}
	if stats := rdb.Info(t.Context(), "commandstats").Val(); !strings.Contains(stats, "cmdstat_get:calls=1,") {
		t.Errorf("want one GET, have %s", stats)
	}
}

func TestASecondAddressIsNotUsedUnlessItIsOfACluster(t *testing.T) {
	t.Parallel()
	dead := testenv.FreeAddr(t)
	expect(t, Options{URL: "redis://" + dead + "?addr=" + testenv.Redis(t).Addr}, dead)
}

func TestAddressesThatNodesGive(t *testing.T) {
	for given, want := range map[string]string{"10.0.0.2:7000": "10.0.0.2:7000", ":7000": "seed:7000", "fd00::2:7000": "[fd00::2]:7000", "[fd00::2]:7000": "[fd00::2]:7000"} {
		if got := addressFrom("seed:6379", given); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}
