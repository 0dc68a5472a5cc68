package fetch

import (
	"context"
	"fmt"
	"slices"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
)

// discovery is a commit's bundles, and why they may be deployed.
type discovery struct {
	scan  *state.Scan
	trust model.Trust
	// checkout is what they were read from, with its files closed. It is nil if the stored bundles would do.
	checkout *source.Checkout
	// encoded are the bundles' files that Redis lacks, by hash.
	encoded map[string][]byte
}

// discover returns the tip's bundles. It looks at no file of a commit that is refused.
func (f *fetching) discover(ctx context.Context, src Source, tip source.Tip) (discovery, error) {
	scan := &state.Scan{Commit: tip.Commit, SourceHash: f.repo.SourceHash}
	trust, trusted := f.storedTrust(tip)
	if trusted && sameInput(f.stored.Scan, scan) && f.complete(f.stored.Scan.Scan) {
		scan.Scan = f.stored.Scan.Scan
		return discovery{scan: scan, trust: trust}, nil
	}
	last, _ := f.handler.scans.Get(f.repo.Key())
	var next bundle.Cache
	var files *collected
	var checkout source.Checkout
	err := src.Read(ctx, tip, func(c source.Checkout) (err error) {
		checkout = c
		if trust, err = src.Verify(ctx, c); err != nil {
			return err
		}
		files = newCollected(ctx, f.contents.Has)
		scan.Scan, next = src.Discover(c, last, files.forUpload())
		return nil
	})
	if err != nil {
		return discovery{}, err
	}
	if memory.ClaimOf(ctx).Refused() {
		return discovery{}, memory.ErrBusy
	}
	f.handler.scans.Put(f.repo.Key(), next, next.Size)
	scan.Commit = checkout.Commit
	return discovery{scan: scan, trust: trust, checkout: &checkout, encoded: files.encoded}, nil
}

// storedTrust returns the result of the last check, and whether that spares the tip another.
func (f *fetching) storedTrust(tip source.Tip) (trust model.Trust, holds bool) {
	if f.repo.Spec.Verify == nil {
		return model.Trust{}, true
	}
	trust = f.stored.Source.Trust
	return trust, trust.Holds(f.repo.SignersHash, tip.Object, f.Clock.Now())
}

// sameInput reports whether an earlier scan, which may be nil, is of the same commit and settings.
func sameInput(earlier, scan *state.Scan) bool {
	return earlier != nil && earlier.Commit == scan.Commit && earlier.SourceHash == scan.SourceHash
}

// keepsCharts reports whether a new scan takes over the stored one's charts. An edit of a HelmOp's values or targets is no reason to download any again.
func keepsCharts(repo *config.Repo, stored state.Fetched, scan *state.Scan) bool {
	sameVersion := repo.Chart != nil && stored.Scan != nil && stored.Scan.Commit == scan.Commit && stored.Source.ChartHash == repo.Chart.Hash
	return sameVersion || sameInput(stored.Scan, scan)
}

// complete reports whether Redis has the files of all the bundles, and none has
// a fault. Faulty ones are read again, since a submodule's server may be back.
func (f *fetching) complete(scan bundle.Scan) bool {
	return !hasErrors(scan) && !slices.ContainsFunc(scan.Bundles, func(b bundle.Bundle) bool { return !f.contents.Has(b.Content) })
}

func hasErrors(scan bundle.Scan) bool {
	return len(scan.Errors) > 0 || slices.ContainsFunc(scan.Bundles, func(b bundle.Bundle) bool { return len(b.Errors) > 0 })
}

// scanWarnings lists those of the bundles, and then those of their charts.
func scanWarnings(scan *state.Scan) []string {
	var warnings []string
	for i := range scan.Bundles {
		for _, w := range scan.Bundles[i].Warnings {
			warnings = append(warnings, fmt.Sprintf("bundle %s: %v", scan.Bundles[i].Name, w))
		}
	}
	bundles, charts := scan.SortedCharts()
	for i, chart := range charts {
		for _, w := range chart.Warnings {
			warnings = append(warnings, fmt.Sprintf("bundle %s: %s", bundles[i], w))
		}
	}
	return warnings
}
