package testenv

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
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

// GetOK returns nil when a GET of url is answered with 200.
func GetOK(url string) error { return getOK(http.DefaultClient, url) }

func getOK(client *http.Client, url string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	return send(client, request)
}

// send returns nil when request is answered with a 2xx status.
func send(client *http.Client, request *http.Request) error {
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 4096))
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s %s: %s: %s", request.Method, request.URL, response.Status, body)
	}
	return err
}

func portOf(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }
