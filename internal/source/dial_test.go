package source

import (
	"bufio"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/testenv"
)

var noProxy = http.ProxyURL(nil)

func proxyFrom(config httpproxy.Config) func(*http.Request) (*url.URL, error) {
	choose := config.ProxyFunc()
	return func(r *http.Request) (*url.URL, error) { return choose(r.URL) }
}

func splice(conn net.Conn, from io.Reader, to net.Conn) {
	go func() { _, _ = io.Copy(to, from); _ = to.Close() }()
	_, _ = io.Copy(conn, to)
}

// httpProxyStandIn is a stand-in for a proxy that wants the password s3cret.
func httpProxyStandIn(t *testing.T, routes map[string]string) string {
	t.Helper()
	return serveTCP(t, func(conn net.Conn) {
		in := bufio.NewReader(conn)
		r, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:s3cret")) {
			_, _ = io.WriteString(conn, "HTTP/1.1 407 Proxy Authentication Required\r\nConnection: close\r\n\r\n")
			return
		}
		to, err := dialOnly(routes)(t.Context(), "tcp", r.Host)
		if err != nil {
			return
		}
		if r.Method == http.MethodConnect {
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		} else {
			_ = r.Write(to)
		}
		splice(conn, in, to)
	})
}

// socksStandIn is a stand-in for a SOCKS5 proxy, which connects everyone to target.
func socksStandIn(t *testing.T, target string) string {
	t.Helper()
	return serveTCP(t, func(conn net.Conn) {
		message := make([]byte, 512)
		for _, reply := range [][]byte{{5, 0}, {5, 0, 0, 1, 0, 0, 0, 0, 0, 0}} {
			_, _ = conn.Read(message)
			_, _ = conn.Write(reply)
		}
		if to, err := new(net.Dialer).DialContext(t.Context(), "tcp", target); err == nil {
			splice(conn, conn, to)
		}
	})
}

func TestEveryTransportObeysTheProxySettings(t *testing.T) {
	plain, secure, sshServer := testenv.GitServer(t), testenv.GitServerWith(t, testenv.GitOptions{TLS: testenv.Certificate(t)}), newSSHStandIn(t)
	plainRepo, secureRepo := plain.Repo(t, "shop"), secure.Repo(t, "shop")
	plainRepo.Commit(nil)
	secureRepo.Commit(nil)
	servers := map[string]string{
		"git.test": plain.URL[len("http://"):], "git.test:80": plain.URL[len("http://"):],
		"git.test:443": secure.URL[len("https://"):], "git.test:22": sshServer.addr,
	}
	overSSH := Remote{URL: "git@git.test:" + plainRepo.BareDir, SSHKey: sshServer.key, KnownHosts: sshServer.knownAs("git.test")}
	proxies := dialOnly(map[string]string{"proxy.test:3128": httpProxyStandIn(t, servers), "proxy.test:1080": socksStandIn(t, sshServer.addr)})
	const good, bad = "http://me:s3cret@proxy.test:3128", "http://me:wrong-s3cret@proxy.test:3128"

	for r, commit := range map[*Remote]string{
		{URL: "http://git.test/shop.git"}:                               plainRepo.Head(),
		{URL: "https://git.test/shop.git", InsecureSkipTLSVerify: true}: secureRepo.Head(),
		&overSSH: plainRepo.Head(),
	} {
		wantTip(t, newGit(t, GitOptions{Network: outbound.Network{Dial: proxies, Proxy: proxyFrom(httpproxy.Config{HTTPProxy: good, HTTPSProxy: good})}}), *r, commit, nil)
		wantTip(t, newGit(t, GitOptions{Network: outbound.Network{Dial: dialOnly(servers), Proxy: proxyFrom(httpproxy.Config{HTTPProxy: good, HTTPSProxy: good, NoProxy: "git.test"})}}), *r, commit, nil)

		_, _, err := tryTip(t, newGit(t, GitOptions{Network: outbound.Network{Dial: proxies, Proxy: proxyFrom(httpproxy.Config{HTTPProxy: bad, HTTPSProxy: bad})}}), *r)
		if err == nil || !strings.Contains(strings.ToLower(err.Error()), "proxy") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("a wrong password for the proxy to %s gave %v", r.URL, err)
		}
		_, _, err = tryTip(t, newGit(t, GitOptions{Network: outbound.Network{Dial: dialOnly(nil), Proxy: noProxy}}), *r)
		wantError(t, err, "no route to git.test")
	}
	wantTip(t, newGit(t, GitOptions{Network: outbound.Network{Dial: proxies, Proxy: proxyFrom(httpproxy.Config{HTTPSProxy: "socks5://proxy.test:1080"})}}), overSSH, plainRepo.Head(), nil)
}
