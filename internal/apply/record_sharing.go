package apply

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/outside"
)

// Before it deletes anything, a session must know what all other records want, as they are once it has asked. A list
// tells that, but when a commit has each bundle prune, the lists cost the square of the bundles.
//
// So while several of a cluster's bundles keep asking, they share a recordWatch. A watch may lag, so a session first puts a token
// on its own record. Changes arrive in order: once the token has come, so has everything that a list would have shown.
// If it does not come, the session makes a list after all.

const (
	// A cluster with fewer records than watchFrom is always listed.
	watchFrom = 16
	// A cluster's watch ends when no session has asked for sharingIdle.
	sharingIdle = 30 * time.Second
	// tokenWait is how long a session waits for its token.
	tokenWait = 5 * time.Second
	// watchPause is how long sessions make lists after a watch that brought no token.
	watchPause = time.Minute
	// sharingBytes bounds the stored size of the records that all of a process's watches hold.
	sharingBytes = 32 << 20

	tokenAnnotation = "pushboat.dev/read-token"
)

// SharedRecords lets a process's sessions share their reads of all of a cluster's records. The zero value is ready for use.
type SharedRecords struct {
	mu       sync.Mutex
	clusters map[*kube.Client]*clusterRecords
	// held is the stored size of the records that the watches hold.
	held atomic.Int64
}

// clusterRecords is what is known of a cluster whose records were asked for lately.
type clusterRecords struct {
	shared *SharedRecords
	// lifetime ends when idle fires.
	lifetime context.Context
	idle     *time.Timer

	// last is the size of the last list, or nil before the first.
	last atomic.Pointer[listSize]

	// turn is held to use the rest, and through the first list, which decides how the next sessions read.
	turn chan struct{}
	// first is the owner that has made the first list. By itself it starts no watch, so that one stuck pruning writes no tokens.
	first model.Owner
	watch *recordWatch
	// listUntil is set after a watch has failed.
	listUntil time.Time
}

// allRecords returns the records of the session's Cluster, with every change that was made before the call.
// Others may share them, so they must not be changed. The session's own record may get a new version.
func (s *Session) allRecords(ctx context.Context) (recordList, error) {
	if s.Shared == nil || !s.Record.Exists() {
		return s.listRecords(ctx)
	}
	defer outside.Wait(ctx)() // also for another job's answer
	c := s.Shared.of(s.Client)
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return recordList{}, context.Cause(ctx)
	}
	if c.last.Load() == nil {
		defer func() { <-c.turn }()
		c.first = s.Owner
		return c.list(ctx, s)
	}
	watch := c.watchIfWorthIt(s)
	<-c.turn

	if watch != nil {
		if list, current, err := s.readThrough(ctx, watch); current || err != nil {
			return list, err
		}
	}
	return c.list(ctx, s)
}

func (c *clusterRecords) list(ctx context.Context, s *Session) (recordList, error) {
	list, err := s.listRecords(ctx)
	c.last.Store(new(list.size))
	return list, err
}

func (s *Session) listRecords(ctx context.Context) (recordList, error) {
	return listRecords(ctx, s.Client, s.Owner.Installation, s.Owner.ClusterName())
}

// of returns what is known of a cluster, and keeps it for another sharingIdle.
func (r *SharedRecords) of(client *kube.Client) *clusterRecords {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.clusters[client]; c != nil && c.idle.Stop() {
		c.idle.Reset(sharingIdle)
		return c
	}
	lifetime, end := context.WithCancel(context.Background())
	c := &clusterRecords{shared: r, lifetime: lifetime, turn: make(chan struct{}, 1)}
	c.idle = time.AfterFunc(sharingIdle, func() {
		end()
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.clusters[client] == c {
			delete(r.clusters, client)
		}
	})
	if r.clusters == nil {
		r.clusters = map[*kube.Client]*clusterRecords{}
	}
	r.clusters[client] = c
	return c
}

// watchIfWorthIt returns the cluster's watch, and starts one if need be. It returns nil if the session is to make a list.
func (c *clusterRecords) watchIfWorthIt(s *Session) *recordWatch {
	if c.watch != nil && c.watch.ended() {
		if !c.watch.worked.Load() {
			c.listUntil = time.Now().Add(watchPause)
		}
		c.watch = nil
	}
	last := c.last.Load()
	fits := c.shared.held.Load()+last.bytes <= sharingBytes
	wanted := last.records >= watchFrom && s.Owner != c.first
	if c.watch == nil && wanted && fits && time.Now().After(c.listUntil) {
		c.watch = watchRecords(c.lifetime, RecordConfigMaps(s.Client, s.Owner.Installation, s.Owner.ClusterName()), &c.shared.held)
	}
	return c.watch
}

// readThrough puts a token on the session's record, and returns the watch's records if the token comes back.
func (s *Session) readThrough(ctx context.Context, watch *recordWatch) (list recordList, current bool, err error) {
	if !watch.awaitStart(ctx) {
		return recordList{}, false, nil
	}
	token := rand.Text()
	arrived, forget := watch.expect(token)
	defer forget()
	err = s.putToken(ctx, token)
	if apierrors.IsForbidden(err) {
		watch.stop()
		return recordList{}, false, nil
	}
	if err != nil {
		return recordList{}, false, err
	}
	select {
	case <-arrived:
		return watch.records(), true, nil
	case <-watch.done:
	case <-time.After(tokenWait):
		watch.stop()
	case <-ctx.Done():
		return recordList{}, false, context.Cause(ctx)
	}
	return recordList{}, false, nil
}

// putToken leaves the record's content alone. Like Save, it fails if someone else has written the record since it was read.
func (s *Session) putToken(ctx context.Context, token string) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"resourceVersion": s.Record.resourceVersion, "annotations": map[string]string{tokenAnnotation: token},
	}})
	if err != nil {
		return err
	}
	saved, err := s.Client.Core.ConfigMaps(s.Client.RecordNamespace()).
		Patch(kube.As(ctx, ""), RecordName(s.Owner), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	if err != nil {
		return fmt.Errorf("write the record: %w", err)
	}
	s.Record.storedAs(saved)
	return nil
}
