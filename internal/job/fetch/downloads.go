package fetch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/lru"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/shared"
)

const (
	// downloadTTL is how long a download's result stays good without being used.
	downloadTTL = 30 * time.Minute
	// unstoredBytes bounds the finished downloads that no job has stored yet.
	unstoredBytes = 64 << 20
	maxNotes      = 1 << 15
	// A job unpacks at most maxUnpacking charts at once. A download that takes longer
	// than unpackTime is waiting for its registry, and no longer counts.
	maxUnpacking = 16
	unpackTime   = chartPatience / 4
)

// download is a chart with its dependencies.
type download struct {
	chart    model.Chart
	editions []model.Edition
	// A trial has the files as they are. A fetch job has them encoded, unless Redis has them.
	files   bundle.Files
	encoded []byte
}

// downloads lets a chart's download outlive the job that began it, so that the
// GitRepo's next job collects it. Closing the chartrepo.Downloader ends them all.
type downloads struct {
	calls *shared.Group[download]
	// notes spare later commits the unpacking and hashing of a chart that is in Redis.
	notes *lru.Cache[string, note]
}

type note struct {
	download
	usedAt time.Time
}

func newDownloads() downloads {
	return downloads{calls: shared.NewGroup[download](unstoredBytes), notes: lru.New[string, note](maxNotes)}
}

// noteStored lets go of the files of downloads, given by their keys, once Redis has them.
func (d downloads) noteStored(stored map[string]download, now time.Time) {
	for key, download := range stored {
		d.calls.Forget(key)
		// A warning may be of an outage, so the next commit asks again.
		if len(download.chart.Warnings) == 0 {
			download.encoded = nil
			d.notes.Put(key, note{download, now}, 1)
		}
	}
}

// A batch is the downloads that one job asks for, by the names of their charts.
type batch struct {
	downloads
	now       time.Time
	isStored  func(content string) bool
	unpacking chan struct{}
	started   map[string]startedDownload
	results   map[string]downloadResult
}

type startedDownload struct {
	key  string
	call *shared.Call[download]
}

type downloadResult struct {
	key string
	download
	err error
}

func (d downloads) newBatch(now time.Time, isStored func(content string) bool) *batch {
	return &batch{
		downloads: d, now: now, isStored: isStored, unpacking: make(chan struct{}, maxUnpacking),
		started: map[string]startedDownload{}, results: map[string]downloadResult{},
	}
}

// start begins get, unless the download with this key is stored, under way or finished.
func (b *batch) start(name, key string, get func(context.Context) (download, error)) {
	noted, ok := b.notes.Get(key)
	if ok && b.isStored(noted.chart.Content) && b.now.Sub(noted.usedAt) < downloadTTL {
		b.results[name] = downloadResult{key: key, download: noted.download}
		return
	}
	call := b.calls.Start(shared.Task[download]{
		Key: key,
		Run: func(ctx context.Context) (download, error) {
			b.unpacking <- struct{}{}
			release := sync.OnceFunc(func() { <-b.unpacking })
			defer release()
			defer time.AfterFunc(unpackTime, release).Stop()
			return get(ctx)
		},
		Stale: func(_ download, _ error, age time.Duration) bool { return age > downloadTTL },
		Cost:  func(d download, _ error) int { return 1<<10 + len(d.encoded) },
	})
	b.started[name] = startedDownload{key, call}
}

// collect returns the results of the downloads that end within patience. A
// failure is returned once, so that the next job tries again. One that had to
// give way for memory is as if it had not ended.
func (b *batch) collect(ctx context.Context, patience time.Duration) map[string]downloadResult {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, s := range b.started {
		_, _ = s.call.Wait(ctx) // The results are read below, once all have had their time.
	}
	for name, s := range b.started {
		if !s.call.Ended() {
			continue
		}
		download, err := s.call.Wait(ctx)
		if err != nil {
			b.calls.Forget(s.key)
		}
		if !errors.Is(err, memory.ErrBusy) {
			b.results[name] = downloadResult{s.key, download, err}
		}
	}
	return b.results
}
