package server

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/openapi"
	"github.com/pushboat/pushboat/internal/state"
)

func TestAPreviewIsChargedForWhatItStores(t *testing.T) {
	t.Parallel()
	a := openAPI(t, "shop")
	budget := rate.NewLimiter(rate.Every(time.Hour), 2)
	routes := a.echo()
	routes.Use(a.authorize)
	start := func(c echo.Context) (diff.Result, error) { return a.startDiff(c, budget) }
	routes.POST("/:namespace/:name", answering(start, http.StatusAccepted, "", openapi.Route{}).serve)

	var started diff.Result
	repeated := `{"clusters": [` + strings.Repeat(`"local", `, 1000) + `"local"]}`
	succeed(t, json.Unmarshal(ask(t, routes, "POST /default/shop", repeated, http.StatusAccepted), &started))
	stored, _, err := state.Request[diff.Request](t.Context(), a.Store, state.Call{Kind: state.PreviewJob, Subject: shop, ID: started.ID})
	if err != nil || !slices.Equal(stored.Clusters, []string{"local"}) {
		t.Errorf("%d names of Clusters are stored (%v)", len(stored.Clusters), err)
	}
	ask(t, routes, "POST /default/shop", `{"clusters": ["local", "none"]}`, http.StatusBadRequest)
	// One MiB of the budget is left, which this checkout exceeds only in base64.
	ask(t, routes, "POST /default/shop", `{"checkout": "`+strings.Repeat("AAAA", 300<<10)+`"}`, http.StatusTooManyRequests)
	ask(t, routes, "POST /default/shop", `{}`, http.StatusAccepted)
}

func TestPreviewsThatWaitStayWithinTheBudget(t *testing.T) {
	t.Parallel()
	budget, start, spent := newDiffBudget(), time.Now(), 0
	if largest := 1 + maxDiffBody>>20; largest > budget.Burst() {
		t.Errorf("a request of %d MiB is never admitted", largest)
	}
	for after := time.Duration(0); after <= diff.MaxWait; after += time.Second {
		for budget.AllowN(start.Add(after), 1) {
			spent++
		}
	}
	if spent > diffBudget || spent < diffBudget-1 {
		t.Errorf("%d MiB were admitted", spent)
	}
}
