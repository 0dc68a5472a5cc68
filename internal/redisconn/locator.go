package redisconn

import (
	"context"
	"crypto/x509"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// slotKey is in the slot of all of Pushboat's keys. It is never written.
	slotKey = "{pushboat}:v1:slot"
	// searchPause is the least time between two searches for the slot.
	searchPause = 200 * time.Millisecond
	// closeAfter lets the commands end that were sent to a node which no longer has the slot.
	closeAfter = 10 * time.Second
)

// node is the server that is taken to have the slot.
type node struct {
	address string
	// other is nil for the first seed, whose client is the caller's own.
	other *redis.Client
}

// locator knows which node has the slot. It searches before the first command, and again when a command casts doubt.
type locator struct {
	// options are those of the first seed.
	options redis.Options
	seeds   []string

	mu   sync.Mutex
	node *node
	// peers are the cluster's nodes, as of the last search that succeeded.
	peers []string
	// doubted asks for a search, which begins at hint if that is set.
	doubted    bool
	hint       string
	searching  chan struct{}
	searchedAt time.Time
	closed     bool
}

func newLocator(options redis.Options, moreSeeds []string) *locator {
	seeds := append([]string{options.Addr}, moreSeeds...)
	return &locator{options: options, seeds: seeds, node: &node{address: options.Addr}, doubted: true, hint: options.Addr}
}

// current waits for a search if one is called for. After one that fails it returns the old node, whose error the caller then meets.
func (l *locator) current(ctx context.Context) *node {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.doubted && l.searching == nil && time.Since(l.searchedAt) > searchPause {
		l.searching = make(chan struct{})
		go l.search(l.candidates())
	}
	if done := l.searching; done != nil {
		l.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	return l.node
}

// doubt follows a failure of n, or its answer that the slot has moved to an address.
func (l *locator) doubt(n *node, movedTo string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	isAlone := n.other == nil && len(l.peers) < 2 && len(l.seeds) == 1
	switch {
	case n != l.node:
	case movedTo != "":
		l.doubted, l.hint = true, addressFrom(n.address, movedTo)
	case !isAlone:
		l.doubted = true
	}
}

// candidates puts the doubted node last, as it may hang. The caller holds mu.
func (l *locator) candidates() []string {
	others := slices.DeleteFunc(slices.Concat(l.seeds, l.peers), func(address string) bool { return address == l.node.address })
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	if l.hint != "" {
		others = slices.Insert(others, 0, l.hint)
	}
	return append(others, l.node.address)
}

func (l *locator) search(candidates []string) {
	options, peers := l.find(candidates)

	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.searching)
	l.searching, l.searchedAt, l.hint = nil, time.Now(), ""
	if options == nil || l.closed {
		return
	}
	l.doubted = false
	if len(peers) > 0 {
		l.peers = peers
	}
	if options.Addr == l.node.address {
		return
	}
	if old := l.node.other; old != nil {
		time.AfterFunc(closeAfter, func() { _ = old.Close() })
	}
	l.node = &node{address: options.Addr}
	if options.Addr != l.options.Addr {
		l.node.other = named(redis.NewClient(options), options.Addr)
	}
}

// find asks one node after another, and follows where they point. It returns the options that reach the slot's node, or nil.
func (l *locator) find(candidates []string) (_ *redis.Options, peers []string) {
	asked := map[string]bool{}
	// A seed that is no part of a cluster is not taken in place of the first, or processes might use different servers.
	mayStandAlone := func(address string) bool { return address == l.seeds[0] || !slices.Contains(l.seeds, address) }
	pointedTo := map[string]bool{}
	for len(candidates) > 0 {
		address := candidates[0]
		if candidates = candidates[1:]; asked[address] {
			continue
		}
		asked[address] = true
		options, peers, err := l.ask(address)
		if err == nil && (mayStandAlone(address) || pointedTo[address] || len(peers) > 0) {
			return options, peers
		}
		if movedTo, moved := redis.IsMovedError(err); moved {
			owner := addressFrom(address, movedTo)
			if asked[owner] {
				break // it has failed, and no replica has taken over yet
			}
			pointedTo[owner], candidates = true, slices.Insert(candidates, 0, owner)
		}
	}
	return nil, nil
}

// ask returns no error if the node at an address has the slot. Its certificate may name the node, or else the first seed.
func (l *locator) ask(address string) (_ *redis.Options, peers []string, err error) {
	options := l.options
	options.Addr = address
	peers, err = askForSlot(options)
	if errors.As(err, new(x509.HostnameError)) && address != l.options.Addr {
		options.TLSConfig = options.TLSConfig.Clone()
		options.TLSConfig.ServerName, _, _ = net.SplitHostPort(address)
		peers, err = askForSlot(options)
	}
	return &options, peers, err
}

// askForSlot also lists the cluster's nodes, if it is one and the account may ask.
func askForSlot(options redis.Options) (peers []string, err error) {
	options.MaxRetries, options.MinIdleConns = -1, 0
	rdb := redis.NewClient(&options)
	defer rdb.Close()
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	if err := rdb.Get(ctx, slotKey).Err(); err != nil && !errors.Is(err, redis.Nil) && !isMoving(err) {
		return nil, err
	}
	for _, slots := range rdb.ClusterSlots(ctx).Val() { //nolint:staticcheck // Every managed Redis has it, and not all have CLUSTER SHARDS.
		for _, n := range slots.Nodes {
			peers = append(peers, addressFrom(options.Addr, n.Addr))
		}
	}
	slices.Sort(peers)
	return slices.Compact(peers), nil
}

// addressFrom completes an address that a node has given. Redis leaves out its own host if it is told to, and an IPv6 address's brackets.
func addressFrom(sender, address string) string {
	colon := strings.LastIndex(address, ":")
	if colon < 0 {
		return address
	}
	host := strings.Trim(address[:colon], "[]")
	if host == "" {
		host, _, _ = net.SplitHostPort(sender)
	}
	return net.JoinHostPort(host, address[colon+1:])
}

func (l *locator) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.node.other != nil {
		_ = l.node.other.Close()
	}
}
