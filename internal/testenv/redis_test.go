package testenv_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRedisRestartsEmptyOnTheSamePort(t *testing.T) {
	server := testenv.Redis(t)
	client := server.Client()
	check(t, client.Set(t.Context(), "key", "value", 0).Err())
	server.Stop()
	server.Start()
	if keys, err := client.DBSize(t.Context()).Result(); err != nil || keys != 0 {
		t.Fatalf("after a restart: %d keys, error %v", keys, err)
	}
}

func TestRedisDemandsItsCredentials(t *testing.T) {
	for name, options := range map[string]testenv.RedisOptions{
		"password":    {Password: "p@ss word"},
		"ACL and TLS": {Username: "app", Password: "secret", TLS: testenv.Certificate(t)},
	} {
		t.Run(name, func(t *testing.T) {
			server := testenv.RedisWith(t, options)
			check(t, server.Client().Ping(t.Context()).Err())

			parsed, err := redis.ParseURL(server.URL)
			check(t, err)
			if parsed.Username != options.Username || parsed.Password != options.Password {
				t.Errorf("URL %s lacks the credentials", server.URL)
			}
			stranger := redis.NewClient(&redis.Options{Addr: server.Addr, TLSConfig: server.Client().Options().TLSConfig})
			defer stranger.Close()
			if err := stranger.Ping(t.Context()).Err(); !redis.IsAuthError(err) {
				t.Errorf("without credentials: %v", err)
			}
		})
	}
}

func TestFailoverKeepsEarlierWrites(t *testing.T) {
	t.Parallel()
	group := testenv.SentinelWith(t, testenv.SentinelOptions{Password: "data", SentinelPassword: "watch"})
	check(t, group.Client().Set(t.Context(), "key", "value", 0).Err())
	old := group.Master
	group.Failover()
	if group.Master == old || !old.Process().Exited() {
		t.Fatal("the old master is still in place")
	}
	if value, err := group.Client().GetDel(t.Context(), "key").Result(); value != "value" {
		t.Fatalf("the new master has %q, error %v", value, err)
	}
}
