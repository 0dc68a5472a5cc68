package testenv

import (
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
)

// RedisOptions configures [RedisWith].
type RedisOptions struct {
	// Password alone protects the default user. With Username it makes an ACL
	// user who may do everything, and turns the default user off.
	Username, Password string
	// TLS makes the server speak only TLS. It asks for no client certificate
	// unless Args has "--tls-auth-clients", "yes".
	TLS *Cert
	// Args are further arguments of redis-server.
	Args []string
}

// RedisServer is a real redis-server that keeps nothing on disk, unless its
// arguments say so.
type RedisServer struct {
	Addr string // host:port
	URL  string // redis:// or rediss://, with the credentials

	t       TB
	options RedisOptions
	dir     string
	process *Process
}

// Redis starts a server, with extra arguments such as "--maxmemory", "1mb".
func Redis(t TB, extraArgs ...string) *RedisServer {
	t.Helper()
	return RedisWith(t, RedisOptions{Args: extraArgs})
}

// RedisWith starts a server with a password, an ACL user or TLS.
func RedisWith(t TB, options RedisOptions) *RedisServer {
	t.Helper()
	r := &RedisServer{t: t, options: options, dir: t.TempDir()}
	r.process = serve(t, spawn, func() Command {
		r.Addr = FreeAddr(t)
		return r.command()
	}, redisListens)
	t.Cleanup(r.Stop)

	address := url.URL{Scheme: "redis", Host: r.Addr}
	if options.TLS != nil {
		address.Scheme = "rediss"
	}
	if options.Password != "" {
		address.User = url.UserPassword(options.Username, options.Password)
	}
	r.URL = address.String()
	return r
}

func (r *RedisServer) command() Command {
	o := r.options
	args := []string{"--bind", "127.0.0.1", "--dir", r.dir, "--save", "", "--appendonly", "no"}
	if o.TLS == nil {
		args = append(args, "--port", portOf(r.Addr))
	} else {
		args = append(args, "--port", "0", "--tls-port", portOf(r.Addr), "--tls-auth-clients", "no",
			"--tls-cert-file", o.TLS.CertFile, "--tls-key-file", o.TLS.KeyFile, "--tls-ca-cert-file", o.TLS.CAFile)
	}
	switch {
	case o.Username != "":
		args = append(args, "--user", "default", "off", "--user", o.Username, "on", ">"+o.Password, "~*", "&*", "+@all")
	case o.Password != "":
		args = append(args, "--requirepass", o.Password)
	}
	return Command{Path: Program(r.t, "redis-server"), Args: append(args, o.Args...)}
}

// redisListens reads the log, since a PING needs credentials that may be hidden
// in extra arguments, and could be answered by another test's server.
func redisListens(p *Process) error {
	if log := p.Log(); strings.Contains(log, "Ready to accept connections") || strings.Contains(log, "+monitor master") {
		return nil
	}
	return errors.New("not accepting connections")
}

// Stop kills the server, which loses its data.
func (r *RedisServer) Stop() { r.process.Kill() }

// Start starts a stopped server again, on the same port.
func (r *RedisServer) Start() {
	r.t.Helper()
	if !r.process.Exited() {
		r.t.Fatalf("Redis at %s is already running", r.Addr)
	}
	r.process = serve(r.t, spawn, r.command, redisListens)
}

// Process returns the server's current process, which SIGSTOP makes hang.
func (r *RedisServer) Process() *Process { return r.process }

// Client returns a new client with the server's credentials, closed in cleanup.
func (r *RedisServer) Client() *redis.Client {
	var tlsConfig *tls.Config
	if r.options.TLS != nil {
		tlsConfig = r.options.TLS.ClientTLS()
	}
	client := redis.NewClient(&redis.Options{
		Addr: r.Addr, Username: r.options.Username, Password: r.options.Password, TLSConfig: tlsConfig,
	})
	r.t.Cleanup(func() { _ = client.Close() })
	return client
}

// follows returns nil once the server is a replica in sync with master.
func (r *RedisServer) follows(master *RedisServer) error {
	client := redis.NewClient(&redis.Options{Addr: r.Addr, Password: r.options.Password})
	defer client.Close()
	info, err := client.Info(context.Background(), "replication").Result()
	if err != nil {
		return err
	}
	if !strings.Contains(info, "master_link_status:up") || !strings.Contains(info, "master_port:"+portOf(master.Addr)) {
		return errors.New("the replica is not in sync with its master")
	}
	return nil
}
