package netguard

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/source"
)

// This only compares addresses: it opens no socket.
func TestDefaultRefusesLinkLocalAddressesInEverySpelling(t *testing.T) {
	for address, refused := range map[string]bool{
		"169.254.0.1": true, "169.254.255.254": true, "::ffff:169.254.1.1": true, "fe80::1%eth0": true, "64:ff9b::169.254.1.1": true,
		"127.0.0.1": false, "10.0.0.1": false, "169.253.255.255": false, "2001:db8::1": false,
	} {
		if err := Default().Check(netip.MustParseAddr(address)); (err != nil) != refused {
			t.Errorf("%s: %v", address, err)
		}
	}
}

// A guard against loopback stands in for the default one, so that the server can show that nothing arrived.
func TestARefusedServerGetsNoConnectionDirectlyOrThroughAProxy(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	proxy, _ := url.Parse(server.URL)
	guard := Guard{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	for name, network := range map[string]outbound.Network{
		"directly": {Dial: guard.Dial},
		"by proxy": {Proxy: guard.Proxy(http.ProxyURL(proxy))},
	} {
		git, err := source.NewGit(source.GitOptions{Dir: t.TempDir(), Network: network})
		if err != nil {
			t.Fatal(err)
		}
		_, err = git.Resolve(t.Context(), source.Remote{URL: server.URL + "/shop.git"}, time.Now())
		if git.Close(); err == nil || !strings.Contains(err.Error(), "does not connect to") || requests.Load() != 0 {
			t.Errorf("%s: %d requests, and error %v", name, requests.Load(), err)
		}
	}
}
