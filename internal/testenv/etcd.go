package testenv

import (
	"errors"
	"strings"
	"sync"
)

// etcd is the one server behind all of this process's API servers, each of
// which has a key prefix of its own. It runs while any of them does.
var etcd struct {
	mu    sync.Mutex
	users int
	url   string
	owner scope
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
			etcd.url = ""
		}
	})
	if etcd.url == "" {
		etcd.url = startEtcd(borrowed{t, &etcd.owner})
	}
	return etcd.url
}

func startEtcd(t TB) (url string) {
	t.Helper()
	serve(t, Start, func() Command {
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
	return url
}
