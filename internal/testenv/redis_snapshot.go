package testenv

import (
	"context"
	"os"
	"path/filepath"
)

const snapshotFile = "dump.rdb"

// Snapshot runs SAVE, and returns the file that Redis wrote. It leaves no copy,
// so a later Stop and Start still loses the data.
func (r *RedisServer) Snapshot() []byte {
	r.t.Helper()
	client := r.Client()
	defer client.Close()
	must(r.t, client.Save(context.Background()).Err(), "save Redis")
	path := filepath.Join(r.dir, snapshotFile)
	snapshot, err := os.ReadFile(path)
	must(r.t, err, "read Redis's snapshot")
	must(r.t, os.Remove(path), "remove Redis's snapshot")
	return snapshot
}

// Restore kills the server, and starts it again from a [RedisServer.Snapshot].
func (r *RedisServer) Restore(snapshot []byte) {
	r.t.Helper()
	r.Stop()
	path := writeFile(r.t, r.dir, snapshotFile, string(snapshot))
	r.Start()
	must(r.t, os.Remove(path), "remove Redis's snapshot")
}
