package fetch

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

// after is a stand-in for a download that takes a while, and counts its runs.
func after(delay time.Duration, runs *int, err error) func(context.Context) (download, error) {
	return func(context.Context) (download, error) {
		if runs != nil {
			*runs++
		}
		time.Sleep(delay)
		return download{chart: model.Chart{Content: "hash"}, encoded: bundle.Files{"Chart.yaml": nil}.Encode()}, err
	}
}

func TestSlowRegistriesHoldUpOnlyTheirOwnCharts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDownloads()
		defer d.calls.Close()
		b := d.newBatch(time.Now(), func(string) bool { return false })
		for i := range maxUnpacking {
			b.start(strconv.Itoa(i), strconv.Itoa(i), after(time.Minute, nil, nil))
		}
		synctest.Wait()
		b.start("quick", "quick", after(0, nil, nil))
		if results := b.collect(t.Context(), chartPatience); len(results) != 1 || results["quick"].encoded == nil {
			t.Errorf("got %v", results)
		}
	})
}

func TestDownloadIsKeptUntilItIsStoredAndAFailureUntilItIsSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDownloads()
		defer d.calls.Close()
		var runs int
		var inRedis bool
		runJob := func(step string, fault error, wantRuns int) downloadResult {
			b := d.newBatch(time.Now(), func(string) bool { return inRedis })
			b.start("web", "key", after(chartPatience*3/2, &runs, fault))
			result := b.collect(t.Context(), chartPatience)["web"]
			synctest.Wait()
			if runs != wantRuns {
				t.Fatalf("%s: %d downloads, want %d", step, runs, wantRuns)
			}
			return result
		}
		refused := errors.New("refused")
		runJob("the first job", refused, 1)
		if got := runJob("the job that collects the failure", refused, 1); got.err == nil {
			t.Error("the failure was lost")
		}
		runJob("the retry", nil, 2)
		runJob("the job that collects the chart", nil, 2)
		got := runJob("the job after Redis had no room", nil, 2)
		if got.encoded == nil {
			t.Error("the files were lost")
		}
		inRedis = true
		d.noteStored(map[string]download{got.key: got.download}, time.Now())
		if got := runJob("the next commit", nil, 2); got.encoded != nil || got.chart.Content != "hash" {
			t.Errorf("got %+v, want a note without files", got)
		}
		inRedis = false
		runJob("the job after Redis lost it", nil, 3)
	})
}
