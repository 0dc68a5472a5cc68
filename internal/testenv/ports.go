package testenv

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
)

// Ports come from below the kernel's ephemeral range, so that no outgoing
// connection or ":0" listener takes one while its server is starting or stopped.
const firstPort, portCount = 12000, 20000

var handedOut sync.Map // port → struct{}

// FreeAddr returns a loopback host:port that nothing listens on, and that it
// has not returned before. Another process may still take it: see [Serve].
func FreeAddr(t TB) string {
	t.Helper()
	var err error
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		if _, taken := handedOut.LoadOrStore(port, struct{}{}); taken {
			continue
		}
		addr := "127.0.0.1:" + strconv.Itoa(port)
		var listener net.Listener
		if listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", addr); err == nil {
			must(t, listener.Close(), "release a port")
			return addr
		}
	}
	t.Fatalf("no free port on loopback: %v", err)
	return ""
}

// Serve starts a server as [Start] does, and returns once ready returns nil.
// When the server loses a port to another process, Serve calls command again,
// so command should pick its addresses with [FreeAddr].
func Serve(t TB, command func() Command, ready func() error) *Process {
	t.Helper()
	return serve(t, Start, command, func(*Process) error { return ready() })
}

func serve(t TB, start func(TB, Command) *Process, command func() Command, ready func(*Process) error) *Process {
	t.Helper()
	for attempt := 1; ; attempt++ {
		p := start(t, command())
		err := p.await(func() error { return ready(p) })
		if err == nil {
			return p
		}
		p.Kill()
		if attempt == 5 || !strings.Contains(strings.ToLower(p.Log()), "address already in use") {
			t.Fatalf("%v", err)
		}
	}
}

func portOf(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }
