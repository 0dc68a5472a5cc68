package source

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/proxy"

	"github.com/pushboat/pushboat/internal/outbound"
)

const maxProxyAnswerBytes = 64 << 10

// tunnel connects to host:port, through the proxy that HTTPS to it would take.
func (g *Git) tunnel(ctx context.Context, address string) (net.Conn, error) {
	via, err := g.opts.Network.ProxyFor(&http.Request{URL: &url.URL{Scheme: "https", Host: address}, Header: http.Header{}})
	if err != nil {
		return nil, err
	}
	if via == nil {
		return g.opts.Network.DialContext(ctx, "tcp", address)
	}
	var conn net.Conn
	if via.Scheme == "http" || via.Scheme == "https" {
		conn, err = g.connectThrough(ctx, via, address)
	} else {
		conn, err = g.socksThrough(ctx, via, address)
	}
	if err != nil {
		return nil, fmt.Errorf("through the proxy %s (to go around it, add the host to NO_PROXY): %w", via.Host, err)
	}
	return conn, nil
}

func (g *Git) connectThrough(ctx context.Context, via *url.URL, address string) (_ net.Conn, err error) {
	raw, err := g.opts.Network.DialContext(ctx, "tcp", outbound.HostPort(via))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	defer func() {
		if err != nil {
			_ = raw.Close()
		}
	}()
	conn := raw
	if via.Scheme == "https" {
		conn = tls.Client(raw, &tls.Config{ServerName: via.Hostname(), MinVersion: tls.VersionTLS12})
	}
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(io.LimitReader(conn, maxProxyAnswerBytes))
	response, err := http.ReadResponse(buffered, req) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	// An SSH server speaks first, so its greeting may be in the buffer.
	return prefixedConn{conn, io.MultiReader(io.LimitReader(buffered, int64(buffered.Buffered())), conn)}, nil
}

type prefixedConn struct {
	net.Conn
	reader io.Reader
}

func (c prefixedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (g *Git) socksThrough(ctx context.Context, via *url.URL, address string) (net.Conn, error) {
	dialer, err := proxy.FromURL(via, proxyDialer{g.opts.Network})
	if err != nil {
		return nil, err
	}
	socks, ok := dialer.(proxy.ContextDialer)
	if !ok {
		return nil, fmt.Errorf("the scheme %s is not supported", via.Scheme)
	}
	return socks.DialContext(ctx, "tcp", address)
}

// proxyDialer has the form that package proxy takes. It uses DialContext if there is one, but demands Dial.
type proxyDialer struct{ outbound.Network }

func (d proxyDialer) Dial(network, address string) (net.Conn, error) {
	return d.DialContext(context.Background(), network, address)
}
