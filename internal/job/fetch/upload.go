package fetch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/state"
)

// upload stores the files that are new in a scan, or fails if Redis has no room for them and the scan.
func (f *fetching) upload(ctx context.Context, scan *state.Scan) error {
	used := map[string]bool{}
	noteUses(used, scan)
	u := state.Upload{Contents: map[string][]byte{}, Scan: scan}
	for hash, files := range f.fresh {
		if used[hash] && !f.contents[hash] {
			u.Contents[hash] = files.Encode()
		}
	}
	if old := f.stored.Scan; len(u.Contents) == 0 && old != nil && old.Commit == scan.Commit && old.Spec == scan.Spec {
		return nil
	}
	put := func() error { return f.Store.PutContents(ctx, f.Job, &f.Tx, f.repo.Key(), u) }
	err := put()
	if !isNoRoom(err) {
		return err
	}
	// Storing the scan would drop these, so they may as well make room for it.
	if unused := f.unusedContents(scan); len(unused) > 0 {
		if err := state.DeleteContents(ctx, f.Job, f.repo.Key(), unused); err != nil {
			return err
		}
		if err = put(); !isNoRoom(err) {
			return err
		}
	}
	f.handler.downloads.giveBack(f.fresh)
	return fmt.Errorf("%w.%s Leave files out with .fleetignore, or give Redis more memory", err, largest(u))
}

func isNoRoom(err error) bool { return errors.As(err, new(*state.NoRoomError)) }

// unusedContents lists the stored files that neither scan, the scan before it nor a rollout uses.
func (f *fetching) unusedContents(scan *state.Scan) (hashes []string) {
	if f.stored.Plan.Scan != f.stored.Source.Scan {
		return nil // the plan is behind, and has yet to say what it retains
	}
	used := make(map[string]bool, len(f.contents))
	noteUses(used, scan)
	if f.stored.Scan != nil {
		noteUses(used, f.stored.Scan)
	}
	for hash := range f.contents {
		if !used[hash] && !slices.Contains(f.stored.Plan.Retained, hash) {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

// largest is a sentence that names the largest of an upload's files, if it has any.
func largest(u state.Upload) (sentence string) {
	most := 0
	consider := func(what, hash string) {
		if size := len(u.Contents[hash]); size > most {
			most, sentence = size, fmt.Sprintf(" The largest is %s, at %s.", what, state.Size(int64(size)))
		}
	}
	for i := range u.Scan.Bundles {
		consider("bundle "+u.Scan.Bundles[i].Name, u.Scan.Bundles[i].Content)
	}
	bundles, charts := u.Scan.SortedCharts()
	for i, chart := range charts {
		consider("the chart of bundle "+bundles[i], chart.Content)
	}
	return sentence
}

// giveBack returns to finished downloads the files that could not be stored, for the next try.
func (d *downloads) giveBack(files map[string]bundle.Files) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, found := range d.all {
		select {
		case <-found.done:
			if taken := files[found.chart.Content]; taken != nil {
				found.files = taken
			}
		default:
		}
	}
}
