package fetch

import (
	"context"
	"fmt"
	"slices"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
)

// discover finds the tip's bundles, unless they are stored. A scan with faults
// is made again, as some of them pass.
func (f *fetching) discover(ctx context.Context, remote source.Remote) (*state.Scan, error) {
	scan := &state.Scan{Spec: f.repo.SourceHash}
	if s := f.stored.Scan; s != nil && s.Commit == f.tip.Commit && s.Spec == scan.Spec {
		scan.Commit, scan.Scan = s.Commit, s.Scan
		if scan.Fault() == nil && !slices.ContainsFunc(s.Bundles, func(b bundle.Bundle) bool { return !f.contents[b.Content] }) {
			return scan, nil
		}
	}
	last, _ := f.handler.scans.Get(f.repo.Key())
	var memory bundle.Memory
	err := f.handler.Git.Read(ctx, remote, f.tip, func(c source.Checkout) error {
		scan.Commit = c.Commit
		scan.Scan, memory = bundle.Rediscover(c.FS, plan.ScanSpec(f.repo), last, f.has)
		c.FS, f.read = nil, &c
		return nil
	})
	if err != nil {
		f.read = nil
		return scan, err
	}
	f.handler.scans.Put(f.repo.Key(), memory, memory.Size)
	for i := range scan.Bundles {
		if b := &scan.Bundles[i]; len(b.Errors) == 0 && b.Files != nil {
			f.fresh[b.Content] = b.Files
		}
	}
	return scan, nil
}

// store writes a scan whose files are uploaded, and drops the files that are no longer used.
func (f *fetching) store(scan *state.Scan) {
	name := f.repo.Key()
	warnings := f.pinWarnings(scan)
	for i := range scan.Bundles {
		for _, w := range scan.Bundles[i].Warnings {
			warnings = append(warnings, fmt.Sprintf("bundle %s: %v", scan.Bundles[i].Name, w))
		}
	}
	bundles, charts := scan.SortedCharts()
	for i, chart := range charts {
		f.waiting = f.waiting || chart.Pending
		for _, w := range chart.Warnings {
			warnings = append(warnings, fmt.Sprintf("bundle %s: %s", bundles[i], w))
		}
	}
	f.next.Commit, f.next.Warnings = scan.Commit, f.Warnings(warnings)
	stored := ""
	if f.stored.Scan != nil {
		stored = f.stored.Source.Scan
	}
	if f.next.Scan = f.Store.PutScan(&f.Tx, name, scan, stored); f.next.Scan == stored {
		return
	}
	f.next.Update = model.Update{}
	if updated := updatedBundles(f.stored.Scan, scan); len(updated) > 0 {
		f.next.Update = model.Update{From: stored, Bundles: updated}
	}
	f.noteVersions(scan)
	for _, hash := range f.unusedContents(scan) {
		state.DeleteContent(&f.Tx, name, hash)
	}
}

// noteUses adds the hashes of the files that a scan refers to.
func noteUses(used map[string]bool, scan *state.Scan) {
	for i := range scan.Bundles {
		used[scan.Bundles[i].Content] = true
	}
	for _, chart := range scan.Charts {
		used[chart.Content] = true
	}
}
