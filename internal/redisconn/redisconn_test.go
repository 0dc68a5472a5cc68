package redisconn

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/testenv"
)

const password = "hunter/2@x#y"

// use opens a client and writes with it.
func use(ctx context.Context, o Options) error {
	rdb, err := Open(o)
	if err != nil {
		return err
	}
	defer rdb.Close()
	if err := rdb.Get(ctx, "absent").Err(); !errors.Is(err, redis.Nil) {
		return errors.Join(errors.New("reading"), err)
	}
	return rdb.Set(ctx, "key", "value", 0).Err()
}

// expect checks for success if want is empty, and otherwise for an error that holds it.
func expect(t *testing.T, o Options, want string) {
	t.Helper()
	err := use(t.Context(), o)
	if (err == nil) != (want == "") || (err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter"))) {
		t.Errorf("%+v: got %v, want %q and no password", o, err, want)
	}
}

func TestPasswordsAndACLUsers(t *testing.T) {
	for _, user := range []string{"", "pushboat"} {
		server := testenv.RedisWith(t, testenv.RedisOptions{Username: user, Password: password})
		wrong := "redis://" + user + ":hunter3@" + server.Addr
		expect(t, Options{URL: server.URL}, "")
		expect(t, Options{URL: server.URL + "/3"}, "")
		expect(t, Options{URL: wrong, Password: password}, "")
		expect(t, Options{URL: wrong}, "WRONGPASS")
		expect(t, Options{URL: "redis://" + server.Addr}, "NOAUTH")
	}
}

func TestTLSTrustsOnlyTheCAFile(t *testing.T) {
	cert := testenv.Certificate(t)
	server := testenv.RedisWith(t, testenv.RedisOptions{TLS: cert, Password: password})
	expect(t, Options{URL: server.URL, CAFile: cert.CAFile}, "")
	expect(t, Options{URL: server.URL}, "certificate")
	expect(t, Options{URL: server.URL, CAFile: testenv.Certificate(t).CAFile}, server.Addr)
	expect(t, Options{URL: server.URL, CAFile: cert.KeyFile}, "holds no PEM certificate")
	expect(t, Options{URL: server.URL, CAFile: cert.CAFile + ".absent"}, "no such file")
	expect(t, Options{URL: "redis://" + server.Addr, CAFile: cert.CAFile}, "rediss://")
	expect(t, Options{URL: "redis://" + server.Addr}, server.Addr)
}

func TestClientFollowsASentinelFailover(t *testing.T) {
	t.Parallel()
	group := testenv.SentinelWith(t, testenv.SentinelOptions{Password: "hunter2", SentinelPassword: "hunter1"})
	address := "redis://:hunter1@" + testenv.FreeAddr(t) + "?addr=" + group.Addrs[0] + "&master_name=" + group.MasterName
	expect(t, Options{URL: address + "&password=" + url.QueryEscape("hunter2")}, "")
	expect(t, Options{URL: address, Password: "hunter3"}, "WRONGPASS")
	rdb, err := Open(Options{URL: address, Password: "hunter2"})
	if err != nil {
		t.Fatal(err)
	}
	defer rdb.Close()
	if err := rdb.Set(t.Context(), "before", "1", 0).Err(); err != nil {
		t.Fatal(err)
	}
	group.Failover()
	testenv.Eventually(t, 30*time.Second, func() error { return rdb.Set(t.Context(), "after", "1", 0).Err() })
	if n := group.Master.Client().Exists(t.Context(), "before", "after").Val(); n != 2 {
		t.Errorf("the new master holds %d of 2 keys", n)
	}
}

func TestMalformedURLsAreRefusedWithoutQuotingThePassword(t *testing.T) {
	for _, address := range []string{
		"", "127.0.0.1:1", "hunter:2@127.0.0.1:1", "http://:hunter2@127.0.0.1:1", "redis://:hunter 2%@127.0.0.1:1",
		"redis://:1/hunter@127.0.0.1:1", "redis://:1?hunter@127.0.0.1:1", "redis://:1?hunter=2@127.0.0.1:1",
		"redis://:1#hunter@127.0.0.1:1", "redis://:hunter2@127.0.0.1:1/x", "redis://:hunter2@127.0.0.1:1?nonsense=1",
		"redis://127.0.0.1:1?master_name=m&password=hunter%",
	} {
		if _, err := Open(Options{URL: address}); err == nil || !strings.Contains(err.Error(), "Redis URL") || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

func TestUnreachableRedisIsNamed(t *testing.T) {
	t.Parallel()
	closed := testenv.FreeAddr(t)
	expect(t, Options{URL: "redis://:hunter2@" + closed}, closed)
	expect(t, Options{URL: "redis://:hunter2@" + closed + "?master_name=m"}, closed)

	hanging := testenv.Redis(t)
	hanging.Process().Signal(syscall.SIGSTOP)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := use(ctx, Options{URL: hanging.URL}); err == nil || !strings.Contains(err.Error(), hanging.Addr) {
		t.Errorf("got %v, want %s named", err, hanging.Addr)
	}
}

func TestEmbeddedServerDemandsItsPassword(t *testing.T) {
	o, stop, err := Embed()
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	expect(t, o, "")
	expect(t, Options{URL: o.URL}, "NOAUTH")
}
