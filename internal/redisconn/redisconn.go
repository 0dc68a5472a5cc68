// Package redisconn connects to Redis, or embeds a stand-in for it.
package redisconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/outbound"
)

// Options say where Redis is.
type Options struct {
	// URL is redis://[user:password@]host:port[/db], or rediss:// for TLS. The host may
	// be a node of a Redis Cluster, and each ?addr= then names another. With
	// ?master_name=NAME the host is a Sentinel, and each &addr= names another;
	// the user and password before the @ are then the Sentinels', and
	// &username= and &password= the servers'.
	URL string
	// Password, if set, replaces the server's password in URL.
	Password string
	// CAFile holds the PEM certificates that sign the server's.
	CAFile string
}

const (
	dialTimeout = 2 * time.Second
	poolSize    = 32
)

// Open returns a client, which connects when first used and after any failure.
func Open(o Options) (redis.UniversalClient, error) {
	u, err := url.Parse(o.URL)
	if err != nil || !wellFormed(u) {
		// The parsers' errors quote the URL, and so the password.
		return nil, errors.New("the Redis URL is malformed: want redis://[user:password@]host:port[/db], with the password percent-encoded")
	}
	if u.Query().Has("master_name") {
		return openSentinel(o)
	}
	query := u.Query()
	seeds := query["addr"]
	for _, seed := range seeds {
		if _, _, err := net.SplitHostPort(seed); err != nil {
			return nil, errors.New("the Redis URL: each addr must be a host:port")
		}
	}
	query.Del("addr")
	u.RawQuery = query.Encode()
	opts, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, fmt.Errorf("the Redis URL: %w", err)
	}
	opts.Password = cmp.Or(o.Password, opts.Password)
	opts.ContextTimeoutEnabled = true
	opts.DialTimeout = dialTimeout
	opts.DialerRetries = 1
	opts.PoolSize = max(opts.PoolSize, poolSize)
	if err := trust(opts.TLSConfig, o.CAFile); err != nil {
		return nil, err
	}
	return newClient(opts, seeds), nil
}

// wellFormed is false also when a /, ? or # in the password has pushed the rest
// of it, with the @, into another part of the URL.
func wellFormed(u *url.URL) bool {
	if u.Scheme != "redis" && u.Scheme != "rediss" && u.Scheme != "unix" {
		return false
	}
	if u.Opaque != "" || u.Fragment != "" || (u.Scheme != "unix" && strings.Contains(u.Path, "@")) {
		return false
	}
	for option := range strings.SplitSeq(u.RawQuery, "&") {
		name, _, _ := strings.Cut(option, "=")
		if name != "username" && name != "password" && strings.Contains(option, "@") {
			return false
		}
	}
	_, err := url.ParseQuery(u.RawQuery) // a bad option would be dropped in silence
	return err == nil
}

func openSentinel(o Options) (redis.UniversalClient, error) {
	opts, err := redis.ParseFailoverURL(o.URL)
	if err != nil {
		return nil, fmt.Errorf("the Redis URL: %w", err)
	}
	opts.Password = cmp.Or(o.Password, opts.Password)
	opts.ContextTimeoutEnabled = true
	opts.DialTimeout = dialTimeout
	opts.DialerRetries = 1
	opts.PoolSize = max(opts.PoolSize, poolSize)
	if opts.TLSConfig != nil {
		opts.TLSConfig.ServerName = "" // each Sentinel and server is checked against its own address
	}
	if err := trust(opts.TLSConfig, o.CAFile); err != nil {
		return nil, err
	}
	return named(redis.NewFailoverClient(opts), "Sentinel "+strings.Join(opts.SentinelAddrs, ", ")), nil
}

func trust(config *tls.Config, caFile string) error {
	if caFile == "" {
		return nil
	}
	if config == nil {
		return errors.New("a Redis CA file needs a rediss:// URL")
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return fmt.Errorf("the Redis CA file: %w", err)
	}
	config.RootCAs, err = outbound.CertPool(pem)
	if err != nil {
		return fmt.Errorf("the Redis CA file %s holds no PEM certificate", caFile)
	}
	return nil
}

// LogTo sends the client library's messages, for the whole process, to log.
func LogTo(log *slog.Logger) { redis.SetLogger(debugLog{log}) }

type debugLog struct{ log *slog.Logger }

func (l debugLog) Printf(ctx context.Context, format string, args ...any) {
	l.log.DebugContext(ctx, fmt.Sprintf(format, args...))
}
