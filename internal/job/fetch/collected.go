package fetch

import (
	"context"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/render"
)

const (
	// uploadCopies is how often a job holds what it sends to Redis.
	uploadCopies = 2
	// minSaving is how many bytes it must save to store a bundle in a form that earlier versions have to fetch again.
	minSaving = 4 << 10
)

// collected holds what a job keeps of the bundles that it reads, and counts that against its claim on memory.
type collected struct {
	ctx      context.Context
	isStored func(content string) bool
	// encoded are the files that Redis lacks, by hash.
	encoded map[string][]byte
	bytes   int64
}

func newCollected(ctx context.Context, isStored func(content string) bool) *collected {
	return &collected{ctx: ctx, isStored: isStored, encoded: map[string][]byte{}}
}

// forUpload reads bundles so that the job holds the files of only one at a time, and the others compressed.
func (c *collected) forUpload() bundle.Reading {
	return bundle.Reading{Stored: c.isStored, Meter: memory.NewMeter(c.ctx, "bundle"), Keep: c.compress}
}

// trialReading reads bundles with all their files.
func trialReading(ctx context.Context) bundle.Reading {
	c := newCollected(ctx, nil)
	return bundle.Reading{Meter: memory.NewMeter(ctx, "bundle"), Keep: func(b *bundle.Bundle) error { return c.add(b.Size()) }}
}

func (c *collected) compress(b *bundle.Bundle) error {
	var data []byte
	if !c.isStored(b.Content) && c.encoded[b.Content] == nil {
		data = encode(b)
	}
	if !b.DownloadsNeedFiles() {
		b.Files = nil
	}
	if err := c.add(b.Size() + uploadCopies*int64(len(data))); err != nil {
		return err
	}
	if data != nil {
		c.encoded[b.Content] = data
	}
	return nil
}

// encode leaves out what is never deployed. The bundle's hash, and so its digest, still covers that.
func encode(b *bundle.Bundle) []byte {
	if kept, saved := render.WithoutUnread(b.Files); saved >= minSaving {
		return kept.EncodeInPlaceOf(b.Content)
	}
	return b.Files.Encode()
}

func (c *collected) add(bytes int64) error {
	err := memory.ClaimOf(c.ctx).Need(c.ctx, "scan", c.bytes+bytes)
	if err == nil {
		c.bytes += bytes
	}
	return err
}
