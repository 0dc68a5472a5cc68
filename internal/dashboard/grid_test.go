package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

func visitOf(address string) *visit {
	r := httptest.NewRequest(http.MethodGet, address, nil)
	return &visit{request: r, query: r.URL.Query()}
}

// fleet is ready, but for its last bundle, which fails on its last two clusters.
func fleet(bundles, clusters int) []status.Deployment {
	var all []status.Deployment
	for b := range bundles {
		for c := range clusters {
			d := status.Deployment{Bundle: fmt.Sprintf("b%04d", b), Cluster: fmt.Sprintf("c%03d", c), State: model.Ready}
			if b == bundles-1 && c >= clusters-2 {
				d.State, d.Message = model.Failed, fmt.Sprintf("bundle %s on cluster %s at commit abc: quota: exceeded", d.Bundle, d.Cluster)
				d.Detail = "quota: exceeded"
			}
			all = append(all, d)
		}
	}
	return all
}

func TestGridIsBoundedAndStartsWithFailures(t *testing.T) {
	for _, c := range []struct {
		bundles, clusters int
		address           string
		rows, columns     int
		corner            string
	}{
		{50, 500, "/", 25, 30, "b0049 c498 Failed"},
		{1260, 1, "/", 25, 1, "b1259 c000 Failed"},
		{1260, 1, "/?page=999", 10, 1, "b1249 c000 Ready"},
		{50, 500, "/?page=2&columns=17", 25, 20, "b0024 c478 Ready"},
		{50, 500, "/?state=Failed", 1, 2, "b0049 c498 Failed"},
		{50, 500, "/?q=B001+c12", 10, 10, "b0010 c120 Ready"},
	} {
		g := newGrid(visitOf(c.address), fleet(c.bundles, c.clusters))
		d := g.Rows[0].Cells[0]
		if corner := fmt.Sprint(d.Bundle, " ", d.Cluster, " ", d.State); len(g.Rows) != c.rows || len(g.Columns) != c.columns || corner != c.corner {
			t.Errorf("%+v: got %d by %d, starting with %s", c, len(g.Rows), len(g.Columns), corner)
		}
	}
}

func TestIdenticalErrorsAreOneCause(t *testing.T) {
	all := fleet(3, 4)
	all[0].State, all[0].Detail = model.Waiting, "waits for db"
	all[1].State, all[1].Detail = model.Progressing, "0 of 1 ready"
	shown, more := causes(all, 2)
	if len(shown) != 2 || more != 1 || shown[0].Message != "quota: exceeded" || shown[1].State != model.Waiting ||
		!slices.Equal(shown[0].Clusters.First, []string{"c002", "c003"}) {
		t.Errorf("got %+v, %+v and %d more", shown[0], shown[1], more)
	}
}

func TestTimelineDividesTheTimeUntilReady(t *testing.T) {
	start := time.Now()
	at := func(seconds int, step model.Step) model.Event {
		return model.Event{Time: start.Add(time.Duration(seconds) * time.Second), Step: step}
	}
	// The third event comes from a worker whose clock is behind.
	turn := newTurn(status.Timeline{Seen: start, Outcome: model.BecameReady, Events: []model.Event{
		at(0, model.Announced), at(2, model.Fetched), at(1, model.Applied), at(10, model.BecameReady), at(9000, model.WasApproved),
	}})
	var got []string
	for _, s := range turn.Steps {
		got = append(got, fmt.Sprintf("%s until %.0f%%", s.Took, s.Span.X+s.Span.Width))
	}
	want := []string{"0s until 0%", "2s until 20%", "0s until 20%", "8s until 100%", "0s until 0%"}
	if !slices.Equal(got, want) || turn.Took != 10*time.Second || turn.Outcome != "Ready" {
		t.Errorf("got %q, %s after %s", got, turn.Outcome, turn.Took)
	}
}
