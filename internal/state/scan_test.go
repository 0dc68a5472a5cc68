package state

import (
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestACopyOfAScanServesOnlyWhileRedisHoldsThatScan(t *testing.T) {
	ctx, rdb := t.Context(), testenv.Redis(t).Client()
	repo, writer, reader := model.Name{Namespace: "ns", Name: "shop"}, New(rdb), New(rdb)
	commit := func(write func(*queue.Tx)) {
		t.Helper()
		var tx queue.Tx
		write(&tx)
		if err := queue.New(rdb).Commit(ctx, &tx); err != nil {
			t.Fatal(err)
		}
	}
	put := func(tx *queue.Tx, name string) string {
		return writer.PutScan(tx, repo, &Scan{Scan: bundle.Scan{Bundles: []bundle.Bundle{{Name: name}}}}, "")
	}
	want := func(name string, stores ...*Store) {
		t.Helper()
		for _, s := range stores {
			f, err := s.Fetched(ctx, repo)
			if err != nil || (f.Scan == nil) != (name == "") || (f.Scan != nil && f.Scan.Bundles[0].Name != name) {
				t.Fatalf("got %+v and %v, want the bundle %q", f.Scan, err, name)
			}
		}
	}
	for _, name := range []string{"web", "api"} {
		commit(func(tx *queue.Tx) { PutSource(tx, repo, model.Source{Scan: put(tx, name)}) })
		want(name, writer, reader)
	}
	put(new(queue.Tx), "job") // as by a job that has lost its lease
	want("api", writer, reader)

	text := rdb.HGet(ctx, key(repoKind, repo), scanField).Val()
	commit(func(tx *queue.Tx) {
		tx.Do("HSET", key(repoKind, repo), scanField, strings.Replace(text, "api", "apj", 1))
	})
	want("", New(rdb))
	if f, _, err := writer.Contents(ctx, repo, true); f.Scan != nil || err != nil {
		t.Errorf("a damaged scan was verified as %+v: %v", f.Scan, err)
	}
	commit(func(tx *queue.Tx) { DeleteScan(tx, repo) })
	want("", writer, reader)
}
