package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/shared"
)

// download puts the tip's commit in the cache and opens it. It shares the work
// with every caller that wants the same commit.
func (g *Git) download(ctx context.Context, repo *repository, tip Tip, id snapshotID) (*snapshot, error) {
	fetch := func(ctx context.Context) (struct{}, error) {
		err := g.fetch(ctx, repo, tip, id)
		if err != nil {
			err = fmt.Errorf("download commit %.12s of %s: %w", tip.Commit, repo, err)
		}
		return struct{}{}, err
	}
	call := g.downloads.Start(shared.Task[struct{}]{
		Key: id.repo + id.commit.String(),
		Run: func(ctx context.Context) (struct{}, error) { return within(ctx, g.opts.FetchTimeout, repo, fetch) },
		Cost: func(_ struct{}, err error) int {
			if overLimit(err) {
				return 1 // Remembered, as the commit will be just as large next time.
			}
			return 0
		},
	})
	if _, err := call.Wait(ctx); err != nil {
		return nil, err
	}
	return g.cache.open(id)
}

func (g *Git) fetch(ctx context.Context, repo *repository, tip Tip, id snapshotID) error {
	defer g.cache.pin(id)()
	if snap, err := g.cache.open(id); err == nil {
		snap.close() // Another download ended since the caller looked.
		return nil
	}
	l, err := g.anyListing(ctx, repo)
	if err != nil {
		return err
	}
	t := transfer{git: g, repo: repo, listing: l, tip: tip, id: id, began: time.Now()}
	err = t.ask(ctx, t.run)
	if l.protocol == version2 && worthAskingPlainly(ctx, err) {
		if t.listing, err = g.listOld(ctx, repo, t.began); err != nil {
			return err
		}
		err = t.run(ctx, nil)
	}
	if tip.ByID() && mayBeGone(ctx, err) {
		return t.searchHistory(ctx, err)
	}
	return err
}

// anyListing is for a download, which needs only the capabilities, so that any good listing will do.
func (g *Git) anyListing(ctx context.Context, repo *repository) (*listing, error) {
	began := time.Now()
	l, err := g.list(ctx, repo, nil, time.Time{})
	if err != nil {
		return g.list(ctx, repo, nil, began)
	}
	return l, nil
}

// A transfer turns one request for a pack into a snapshot.
type transfer struct {
	git     *Git
	repo    *repository
	listing *listing
	tip     Tip
	id      snapshotID
	began   time.Time
	// commitsOnly asks the server to leave out trees and files.
	commitsOnly bool
	// maxBytes, if set, bounds the download more tightly than the cache's size does.
	maxBytes int64
}

// ask requests the difference from a cached commit, and everything if there is
// none or that goes wrong.
func (t transfer) ask(ctx context.Context, run func(ctx context.Context, previous *snapshot) error) error {
	cache := t.git.cache
	if nearest, ok := cache.nearest(t.repo.key, t.tip.Ref); ok {
		defer cache.pin(nearest)()
		if previous, err := cache.open(nearest); err == nil {
			defer previous.close()
			err := run(ctx, previous)
			switch {
			case previous.damage() != nil:
				cache.discard(previous)
			case !worthAskingPlainly(ctx, err):
				return err
			}
		}
	}
	return run(ctx, nil)
}

// worthAskingPlainly reports whether a request may have failed for what it asked of the server
// beyond the commit itself. Some servers answer 500 to a "have" line, or drop the connection.
func worthAskingPlainly(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil {
		return false
	}
	network, ok := errors.AsType[net.Error](err)
	serverDown := ok && network.Timeout() || hasStatus(err, http.StatusServiceUnavailable)
	return !serverDown && !asksForPause(err) && !isOwnRefusal(err)
}

// run builds on previous, which may be nil.
func (t transfer) run(ctx context.Context, previous *snapshot) error {
	b, err := newBuilder(t.git.cache, t.git.trees, previous)
	if err != nil {
		return err
	}
	defer b.close()
	if err := t.receive(ctx, []plumbing.Hash{plumbing.NewHash(t.tip.Object)}, 1, b); err != nil {
		return err
	}
	return b.publish(ctx, t.id, t.tip.Ref)
}

// receive downloads depth commits from each of wants, or all of them if depth is 0.
func (t transfer) receive(ctx context.Context, wants []plumbing.Hash, depth int, into *builder) error {
	req, err := t.request(wants, depth, into.previous)
	if err != nil {
		return err
	}
	message, err := t.encode(req)
	if err != nil {
		return err
	}
	body, err := t.repo.send(ctx, t.listing, message)
	if err != nil {
		return err
	}
	defer body.close()
	body.limit("the download", cmp.Or(t.maxBytes, t.git.opts.MaxBytes))

	pack, err := t.findPack(req, body)
	if err != nil {
		return body.explain(err)
	}
	if req.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, pack)
	}
	claim := t.git.opts.Memory.NewClaim()
	defer claim.Release()
	if err := unpack(memory.WithClaim(ctx, claim), pack, into); err != nil {
		return body.explain(err)
	}
	return nil
}

// encode holds the whole negotiation.
func (t transfer) encode(req *packp.UploadPackRequest) ([]byte, error) {
	if t.listing.protocol == version2 {
		return encodeFetch(req)
	}
	var message bytes.Buffer
	err := errors.Join(req.UploadRequest.Encode(&message), req.UploadHaves.Encode(&message, false))
	message.WriteString("0009done\n")
	return message.Bytes(), err
}

// findPack reads what comes before the pack, and returns the rest.
func (t transfer) findPack(req *packp.UploadPackRequest, body io.Reader) (io.Reader, error) {
	if t.listing.protocol == version2 {
		return body, skipToPack(body)
	}
	response := packp.NewUploadPackResponse(req)
	return response, response.Decode(io.NopCloser(body))
}

func (t transfer) request(wants []plumbing.Hash, depth int, previous *snapshot) (*packp.UploadPackRequest, error) {
	req := packp.NewUploadPackRequest()
	req.Wants = wants

	offered := t.listing.capabilities
	// Azure DevOps answers 400 to a client that takes no form of multi_ack.
	// With one round and at most one "have", it only adds a line to the answer.
	ack := capability.MultiACK
	if offered.Supports(capability.MultiACKDetailed) {
		ack = capability.MultiACKDetailed
	}
	for _, c := range []capability.Capability{ack, capability.Sideband64k, capability.OFSDelta, capability.ThinPack, capability.Shallow, capability.NoProgress} {
		if offered.Supports(c) {
			if err := req.Capabilities.Set(c); err != nil {
				return nil, err
			}
		}
	}
	if t.commitsOnly {
		if err := req.Capabilities.Set(capability.Filter); err != nil {
			return nil, err
		}
		req.Filter = packp.FilterTreeDepth(0)
	}
	// A snapshot has no history, which only a shallow request can explain.
	if offered.Supports(capability.Shallow) {
		req.Depth = packp.DepthCommits(depth)
		if previous != nil {
			req.Haves = []plumbing.Hash{previous.id.commit}
			req.Shallows = []plumbing.Hash{previous.id.commit}
		}
	}
	return req, nil
}
