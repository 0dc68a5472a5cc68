package testenv

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

// Run gives a program that is not a test a [TB]. It calls fn, runs the cleanups,
// and returns what Fatalf was given, if it was called. As in a test, only fn's
// own goroutine may call Fatalf.
func Run(fn func(TB)) (err error) {
	s := &scope{}
	defer s.close()
	defer func() {
		switch value := recover().(type) {
		case nil:
		case fatal:
			err = errors.New(string(value))
		default:
			panic(value)
		}
	}()
	fn(s)
	return nil
}

type fatal string

// scope is a TB without a test behind it.
type scope struct {
	mu       sync.Mutex
	cleanups []func()
}

func (*scope) Helper() {}

func (*scope) Fatalf(format string, args ...any) { panic(fatal(fmt.Sprintf(format, args...))) }

func (*scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *scope) Cleanup(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, fn)
}

func (s *scope) TempDir() string { return tempDirIn(s, "") }

func (s *scope) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Deferred, so that they run last first, and one that panics stops no other.
	for _, cleanup := range s.cleanups {
		defer cleanup()
	}
	s.cleanups = nil
}

func tempDirIn(t TB, parent string) string {
	t.Helper()
	dir, err := os.MkdirTemp(parent, "pushboat-")
	must(t, err, "create a temporary folder")
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// borrowed reports to one TB, but gives what it starts the lifetime of a scope.
type borrowed struct {
	TB
	owner *scope
}

func (b borrowed) Cleanup(fn func()) { b.owner.Cleanup(fn) }

func (b borrowed) TempDir() string { return tempDirIn(b, "") }

// packageScope lasts for all of a package's tests. It is nil without Main.
var packageScope *scope

// Main runs a package's tests, then stops what they shared through
// [SharedCluster] and its like, [SharedGitea] and [Binaries]:
//
//	func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }
func Main(m interface{ Run() int }) int {
	packageScope = &scope{}
	defer packageScope.close()
	return m.Run()
}

// shared is a value that the first test to need it makes for the whole package.
type shared[T any] struct {
	mu    sync.Mutex
	value *T
}

func (s *shared[T]) get(t TB, create func(TB) *T) *T {
	t.Helper()
	if packageScope == nil {
		t.Fatalf("sharing between tests needs: func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.value == nil {
		s.value = create(borrowed{t, packageScope})
	}
	return s.value
}
