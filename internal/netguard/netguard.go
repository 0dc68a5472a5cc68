// Package netguard keeps addresses that users choose from reaching a cloud's
// metadata service, which hands out the node's credentials.
package netguard

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"time"
)

// Guard refuses connections to the networks that it lists.
type Guard []netip.Prefix

// Default lists the link-local networks, and the metadata services outside them.
func Default() Guard {
	return Guard{
		netip.MustParsePrefix("169.254.0.0/16"), netip.MustParsePrefix("fe80::/10"),
		netip.MustParsePrefix("64:ff9b::a9fe:0/112"), // the first, through NAT64
		netip.MustParsePrefix("fd00:ec2::/64"), netip.MustParsePrefix("fd20:ce::254/128"), netip.MustParsePrefix("100.100.100.200/32"),
	}
}

// Check returns an error if the address is refused.
func (g Guard) Check(address netip.Addr) error {
	address = address.Unmap().WithZone("")
	if slices.ContainsFunc(g, func(p netip.Prefix) bool { return p.Contains(address) }) {
		return fmt.Errorf("%s is a link-local or metadata address, which Pushboat does not connect to", address)
	}
	return nil
}

// Dial checks each address after its name has been resolved and before any
// packet is sent, so neither DNS nor a redirect gets round it.
func (g Guard) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 30 * time.Second, Control: func(_, resolved string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return err
		}
		return g.Check(target.Addr())
	}}
	return dialer.DialContext(ctx, network, address)
}

// Proxy wraps the choice of a proxy, behind which Dial would see only the
// proxy's address. A name that does not resolve here is left to the proxy.
func (g Guard) Proxy(choose func(*http.Request) (*url.URL, error)) func(*http.Request) (*url.URL, error) {
	return func(req *http.Request) (*url.URL, error) {
		proxy, err := choose(req)
		if proxy == nil || err != nil {
			return proxy, err
		}
		addresses, _ := net.DefaultResolver.LookupNetIP(req.Context(), "ip", req.URL.Hostname())
		for _, address := range addresses {
			if err := g.Check(address); err != nil {
				return nil, err
			}
		}
		return proxy, nil
	}
}
