package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/state"
)

// upload stores the files that are new in a scan, or fails if Redis has no room for them and the scan.
func (f *fetching) upload(ctx context.Context, scan *state.Scan, contents map[string][]byte) error {
	u := state.Upload{Contents: contents, Scan: scan}
	if len(u.Contents) == 0 && sameInput(f.stored.Scan, scan) {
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
		err = put()
		if !isNoRoom(err) {
			return err
		}
	}
	return fmt.Errorf("%w.%s Leave files out with .fleetignore, or give Redis more memory", err, largest(u))
}

func isNoRoom(err error) bool { return errors.As(err, new(*state.NoRoomError)) }

// newContents returns the encoded files of the bundles and charts that Redis lacks, by hash.
func (f *fetching) newContents(bundles map[string][]byte, downloaded map[string]download) map[string][]byte {
	contents := map[string][]byte{}
	maps.Copy(contents, bundles)
	for _, d := range downloaded {
		if d.encoded != nil && !f.contents.Has(d.chart.Content) {
			contents[d.chart.Content] = d.encoded
		}
	}
	return contents
}

// savedScan is a scan that is part of the run's result.
type savedScan struct {
	scan *state.Scan
	hash string
}

// save adds a scan, whose files are uploaded, to the run's result. If it differs
// from the stored one, the files that are no longer used are dropped with it.
func (f *fetching) save(scan *state.Scan) *savedScan {
	name := f.repo.Key()
	var storedHash string
	if f.stored.Scan != nil {
		storedHash = f.stored.Source.Scan
	}
	saved := &savedScan{scan: scan, hash: f.Store.PutScan(&f.Tx, name, scan, storedHash)}
	if saved.hash == storedHash {
		return saved
	}
	if charts := newVersions(f.stored.Scan, scan); len(charts) > 0 {
		state.PutVersions(&f.Tx, name, state.Versions{Time: f.Clock.Now(), Commit: scan.Commit, Charts: charts})
	}
	for _, hash := range f.unusedContents(scan) {
		state.DeleteContent(&f.Tx, name, hash)
	}
	return saved
}

// unusedContents lists the stored files that are used by neither the scan, the one before it, nor a rollout.
func (f *fetching) unusedContents(scan *state.Scan) []string {
	if f.stored.Plan.Scan != f.stored.Source.Scan {
		return nil // the plan is behind, and has yet to say what it retains
	}
	used := sets.New(f.stored.Plan.Retained...)
	for _, user := range []*state.Scan{scan, cmp.Or(f.stored.Scan, &state.Scan{})} {
		for i := range user.Bundles {
			used.Insert(user.Bundles[i].Content)
		}
		for _, chart := range user.Charts {
			used.Insert(chart.Content)
		}
		for _, read := range user.Remotes.Read {
			used.Insert(read.Chart.Content)
		}
	}
	return f.contents.Difference(used).UnsortedList()
}

// largest is a sentence that names the largest of an upload's files, if it has any.
func largest(u state.Upload) (sentence string) {
	most := 0
	consider := func(what, hash string) {
		if size := len(u.Contents[hash]); size > most {
			most = size
			sentence = fmt.Sprintf(" The largest is %s, at %s.", what, state.Size(int64(size)))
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
