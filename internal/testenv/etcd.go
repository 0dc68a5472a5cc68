package testenv

import (
	"errors"
	"strings"
	"sync"
)

// etcd is the one server behind all of this process's API servers, each of
// which has a key prefix of its own. It runs while any of them does.
var etcd struct {
	mu      sync.Mutex
	users   int
	url     string
	process *Process
	owner   scope
}

// EtcdProcess returns the etcd behind the API servers, or nil while none runs.
func EtcdProcess() *Process {
	etcd.mu.Lock()
	defer etcd.mu.Unlock()
	return etcd.process
}

func useEtcd(t TB) (url string) {
	t.Helper()
	etcd.mu.Lock()
	defer etcd.mu.Unlock()
	etcd.users++
	t.Cleanup(func() {
		etcd.mu.Lock()
		defer etcd.mu.Unlock()
		if etcd.users--; etcd.users == 0 {
			etcd.owner.close()
			etcd.url, etcd.process = "", nil
		}
	})
	if etcd.url == "" {
		etcd.url, etcd.process = startEtcd(borrowed{t, &etcd.owner})
	}
	return etcd.url
}

func startEtcd(t TB) (url string, process *Process) {
	t.Helper()
	process = serve(t, Start, func() Command {
		url = "http://" + FreeAddr(t)
		peer := "http://" + FreeAddr(t)
		return Command{Path: Program(t, "etcd"), Args: []string{
			"--data-dir", t.TempDir(), "--unsafe-no-fsync",
			"--listen-client-urls", url, "--advertise-client-urls", url,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
		}}
	}, func(p *Process) error {
		// The log, unlike the port, cannot be another test's etcd answering.
		if !strings.Contains(p.Log(), "ready to serve client requests") {
			return errors.New("not serving")
		}
		return nil
	})
	return url, process
}
