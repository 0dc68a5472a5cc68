package testenv_test

import (
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// The test runs itself as the parent, which starts Redis as a grandchild.
func TestServersDieWithAKilledParent(t *testing.T) {
	redis := testenv.Program(t, "redis-server")
	if addr := os.Getenv("GRANDCHILD_ADDR"); addr != "" {
		_, port, _ := net.SplitHostPort(addr)
		_ = testenv.Start(t, testenv.Command{Path: "/bin/sh", Args: []string{
			"-c", `"$0" --bind 127.0.0.1 --port "$1" --save "" >/dev/null & wait`, redis, port,
		}}).Wait(2 * time.Minute)
		return
	}
	addr := testenv.FreeAddr(t)
	dial := func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	parent := testenv.Start(t, testenv.Command{
		Path: os.Args[0], Args: []string{"-test.run=^" + t.Name() + "$"}, Env: []string{"GRANDCHILD_ADDR=" + addr},
	})
	parent.WaitReady(dial)
	parent.Signal(syscall.SIGKILL)
	testenv.Eventually(t, time.Minute, func() error {
		if dial() == nil {
			return errors.New("the grandchild still listens")
		}
		return nil
	})
}

func TestFailedStartShowsTheLog(t *testing.T) {
	testenv.Program(t, "redis-server") // so that -short skips it: Run's TB cannot be skipped
	err := testenv.Run(func(t testenv.TB) { testenv.Redis(t, "--no-such-option", "1") })
	wantError(t, err, "no-such-option")
}

func TestMissingProgramSaysWhatToRun(t *testing.T) {
	err := testenv.Run(func(t testenv.TB) { testenv.Program(t, "no-such-program") })
	wantError(t, err, "make test")
}

// The test runs itself in a process of its own.
func TestMissingServerFailsATestUnlessItIsShort(t *testing.T) {
	if os.Getenv("NEEDS_A_SERVER") != "" {
		testenv.Program(t, "no-such-server")
		return
	}
	for flag, want := range map[string]string{"-test.short=false": "--- FAIL", "-test.short=true": "--- SKIP"} {
		child := testenv.Start(t, testenv.Command{Path: os.Args[0], Args: []string{"-test.v", "-test.run=^" + t.Name() + "$", flag}, Env: []string{"NEEDS_A_SERVER=1"}})
		_ = child.Wait(time.Minute) // the log says how it ended
		if !strings.Contains(child.Log(), want) {
			t.Errorf("%s: want %q in\n%s", flag, want, child.Log())
		}
	}
}

func TestServeTriesAgainAfterLosingAPort(t *testing.T) {
	_, taken, _ := strings.Cut(testenv.Redis(t).Addr, ":")
	var addr string
	attempts := 0
	testenv.Serve(t, func() testenv.Command {
		addr = testenv.FreeAddr(t)
		_, port, _ := strings.Cut(addr, ":")
		if attempts++; attempts == 1 {
			port = taken
		}
		return testenv.Command{Path: testenv.Program(t, "redis-server"), Args: []string{"--bind", "127.0.0.1", "--port", port, "--save", ""}}
	}, func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if attempts < 2 {
		t.Fatalf("made %d attempt", attempts)
	}
}
