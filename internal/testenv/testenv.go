// Package testenv starts real servers on loopback for tests, benchmarks and the
// demo: Redis, Sentinel, etcd, kube-apiserver, kube-controller-manager, Gitea
// and git over HTTP.
//
// Every helper takes a [TB], fails it when something goes wrong, and stops what
// it started in the TB's cleanup. Methods report to the TB that their receiver
// was made with. A missing program is a failure, never a skip.
//
// Only with go test's -short flag, as in `make test-unit`, is a test skipped: when
// it first asks for a server or another program. So no test needs a label.
package testenv

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

// TB is the part of testing.TB that the helpers use. Fatalf must not return.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(func())
	TempDir() string
}

// startTimeout is generous because many servers may be booting on few cores.
const startTimeout = 3 * time.Minute

// Eventually calls check until it returns nil, and fails t with the last error
// once timeout has passed.
func Eventually(t TB, timeout time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still failing after %s: %v", timeout, err)
		}
		time.Sleep(pause)
	}
}

// Root returns the folder that holds the module's go.mod.
func Root(t TB) string {
	t.Helper()
	// Tests may change directory, so the source's location comes first. It is
	// not absolute in a -trimpath build.
	_, source, _, _ := runtime.Caller(0)
	dir := filepath.Dir(source)
	if !filepath.IsAbs(dir) {
		var err error
		dir, err = os.Getwd()
		must(t, err, "find the module's root")
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			t.Fatalf("no go.mod found: run this inside the checkout")
		}
		dir = filepath.Dir(dir)
	}
}

// Program returns the path of a program in .tools/bin or, failing that, on PATH.
func Program(t TB, name string) string {
	t.Helper()
	skipIfShort(t, name)
	path, err := exec.LookPath(filepath.Join(Root(t), ".tools", "bin", name))
	// The kubectl on PATH may be a cloud SDK's wrapper that contacts other hosts.
	if err != nil && name != "kubectl" {
		path, err = exec.LookPath(name)
	}
	if err != nil {
		t.Fatalf("%s is not installed: run `make test`, which puts it in .tools/bin", name)
	}
	return path
}

// skipIfShort ends a test that is run with -short, and needs a program.
func skipIfShort(t TB, program string) {
	t.Helper()
	switch t := t.(type) {
	case borrowed:
		skipIfShort(t.TB, program)
	case testing.TB:
		if testing.Short() {
			t.Skipf("-short leaves out the tests that need %s", program)
		}
	}
}

func must(t TB, err error, doing string) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", doing, err)
	}
}

// writeFile writes dir/name, with any missing folders, and returns its path.
func writeFile(t TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, filepath.FromSlash(name))
	must(t, os.MkdirAll(filepath.Dir(path), 0o750), "create a folder")
	must(t, os.WriteFile(path, []byte(content), 0o600), "write a file")
	return path
}

// output runs a short-lived command and returns its standard output. The error
// includes its standard error.
func output(c Command) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	out, err := c.build(ctx).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = errors.Join(err, errors.New(string(exit.Stderr)))
	}
	return string(out), err
}
