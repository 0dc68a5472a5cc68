package ancestry

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/source"
)

// line returns up to depth commits of a history without merges, from commit tip down to commit 0.
func line(tip, depth int) (commits []model.Commit) {
	for i := tip; i >= 0 && i > tip-depth; i-- {
		c := model.Commit{ID: strconv.Itoa(i), Subject: "Update"}
		if i > 0 {
			c.Parents = []string{strconv.Itoa(i - 1)}
		}
		commits = append(commits, c)
	}
	return commits
}

func TestNoMoreHistoryIsDownloadedOrKeptThanIsNeeded(t *testing.T) {
	full := model.NewAncestry(line(5000, model.MaxAncestors)...)
	for name, c := range map[string]struct {
		known    model.Ancestry
		tip      int
		failAt   int
		failWith error
		want     string // the depths, the tip's commits, all commits, and the error
	}{
		"a known tip":                 {known: full, tip: 4990, want: "[] 990 1000 <nil>"},
		"a few commits":               {known: full, tip: 5003, want: "[16] 1000 1000 <nil>"},
		"many commits":                {known: full, tip: 5100, want: "[16 128] 1000 1000 <nil>"},
		"more than are kept":          {known: full, tip: 50000, want: "[16 128 1000] 1000 1200 <nil>"},
		"a small repository":          {tip: 9, want: "[16] 10 10 <nil>"},
		"too large further down":      {tip: 5000, failAt: 128, failWith: source.ErrHistoryTooLarge, want: "[16 128] 16 16 <nil>"},
		"too large at once":           {tip: 5000, failAt: 16, failWith: source.ErrHistoryTooLarge, want: "[16] 1 1 <nil>"},
		"an outage leaves it missing": {tip: 5000, failAt: 128, failWith: errors.New("down"), want: "[16 128] 0 0 down"},
	} {
		var asked []int
		tip := strconv.Itoa(c.tip)
		graph, err := trace(c.known, tip, func(_ string, depth int) ([]model.Commit, error) {
			if asked = append(asked, depth); depth == c.failAt {
				return nil, c.failWith
			}
			return line(c.tip, depth), nil
		})
		graph = graph.Trim(tip)
		if got := fmt.Sprint(asked, min(len(graph.Below(tip)), model.MaxAncestors), len(graph.Commits()), err); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
