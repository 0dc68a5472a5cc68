package webhook

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func serve(t *testing.T, r *receiver) *httptest.Server {
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	return server
}

// post sends a valid push, padded to size, and returns the status.
func post(t *testing.T, server *httptest.Server, size int, chunked bool) int {
	_, body := pushOf("gitlab", pushA)
	var content io.Reader = strings.NewReader(body + strings.Repeat(" ", max(0, size-len(body))))
	if chunked {
		content = io.MultiReader(content)
	}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/webhook", content)
	request.Header = sign("gitlab", "Push Hook", secret, "")
	response, err := server.Client().Do(request)
	if err != nil {
		t.Error(err)
		return 0
	}
	_ = response.Body.Close()
	return response.StatusCode
}

// stall declares a body, sends part of it, and returns a way to await the status.
func stall(t *testing.T, server *httptest.Server, declared, sent int) func() int {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if _, err := fmt.Fprintf(conn, "POST /webhook HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", declared, strings.Repeat(" ", sent)); err != nil {
		t.Fatal(err)
	}
	return func() int {
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		return response.StatusCode
	}
}

func awaitFree(t *testing.T, b *budget, want int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		b.mu.Lock()
		free := b.free
		b.mu.Unlock()
		if free == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are free, want %d", free, want)
		}
	}
}

func TestBodiesUpToTheLimitAreAccepted(t *testing.T) {
	r := newReceiver(token(secret), shop())
	server := serve(t, r)
	for size, want := range map[int]int{0: 202, freeBody - 1: 202, freeBody: 202, smallBody: 202, smallBody + 1: 202, MaxBody: 202, MaxBody + 1: 413} {
		for _, chunked := range []bool{false, true} {
			if got := post(t, server, size, chunked); got != want {
				t.Errorf("%d bytes, chunked %v: got %d, want %d", size, chunked, got, want)
			}
		}
	}
	if got := stall(t, server, MaxBody+1, 0)(); got != 413 {
		t.Errorf("a declared excess got %d", got)
	}
	awaitFree(t, r.handler.bodies.small, newBodyReader().small.free)
	awaitFree(t, r.handler.bodies.large, newBodyReader().large.free)
}

func TestSlowSendersAreCutOff(t *testing.T) {
	for _, limits := range [][2]time.Duration{{20 * time.Millisecond, time.Hour}, {time.Hour, 20 * time.Millisecond}} {
		r := newReceiver(token(secret), shop())
		r.handler.bodies.idle, r.handler.bodies.total = limits[0], limits[1]
		if got := stall(t, serve(t, r), 1000, 10)(); got != 400 {
			t.Errorf("got %d", got)
		}
		r.sink.mu.Lock()
		if reason := r.sink.deliveries[0].Reason; !strings.Contains(reason, "too slowly") {
			t.Errorf("reason %q", reason)
		}
		r.sink.mu.Unlock()
	}
}

func TestLargeBodiesCannotTakeTheRoomOfSmallOnes(t *testing.T) {
	r := newReceiver(token(secret), shop())
	bodies := r.handler.bodies
	bodies.large, bodies.idle, bodies.queue = newBudget(MaxBody+1, time.Hour), time.Hour, 20*time.Millisecond
	server := serve(t, r)
	stall(t, server, MaxBody, freeBody)
	awaitFree(t, bodies.large, 0)

	if got := post(t, server, 2*smallBody, false); got != 503 {
		t.Errorf("a large body beyond the budget got %d", got)
	}
	if got := post(t, server, smallBody, false); got != 202 {
		t.Errorf("a small body got %d", got)
	}
}

func TestStalledSenderGivesWayWhenMemoryIsShort(t *testing.T) {
	r := newReceiver(token(secret), shop())
	bodies := r.handler.bodies
	bodies.small, bodies.idle = newBudget(smallBody+1, 20*time.Millisecond), time.Hour
	server := serve(t, r)
	stalled := stall(t, server, smallBody, freeBody)
	awaitFree(t, bodies.small, 0)

	if got := post(t, server, 2*freeBody, false); got != 202 {
		t.Errorf("the prompt sender got %d", got)
	}
	if got := stalled(); got != 503 {
		t.Errorf("the stalled sender got %d", got)
	}
}

func TestBudgetServesSmallestFirstAndNeverOverspends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(10, time.Second)
		served := make(chan int, 5)
		var senders sync.WaitGroup
		for _, size := range []int{10, 9, 6, 8, 7} {
			senders.Go(func() {
				r, err := b.reserve(t.Context(), size, func() { t.Error("a protected reservation was evicted") })
				if err != nil {
					t.Error(err)
					return
				}
				r.protect()
				served <- size
				time.Sleep(time.Minute)
				r.release()
			})
			synctest.Wait()
		}
		if len(served) != 1 {
			t.Errorf("%d hold memory at once", len(served))
		}
		senders.Wait()
		close(served)
		var order []int
		for size := range served {
			order = append(order, size)
		}
		if fmt.Sprint(order) != "[10 6 7 8 9]" || b.free != 10 {
			t.Errorf("served %v, leaving %d free", order, b.free)
		}
	})
}
