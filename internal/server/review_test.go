package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	authorization "k8s.io/api/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/pushboat/pushboat/internal/model"
)

func TestATenantsNamespacesAreReviewedOnceEachAndTogether(t *testing.T) {
	t.Parallel()
	var reviews atomic.Int32
	together := make(chan struct{})
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review authorization.SubjectAccessReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
		}
		asked := review.Spec.ResourceAttributes
		if asked != nil && asked.Namespace != "" {
			// The first is not answered until the second has come.
			if reviews.Add(1) == 2 {
				close(together)
			}
			select {
			case <-together:
			case <-t.Context().Done():
			}
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"status": {"authenticated": true, "allowed": %t}}`, asked != nil && asked.Namespace == "team-7")
	}))
	t.Cleanup(cluster.Close)
	// At the cluster's own rate, a second review would be refused.
	reviewer, err := NewReviewer(&rest.Config{Host: cluster.URL, QPS: 0.001, Burst: 1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})
	succeed(t, err)
	who, err := reviewer.identify(t.Context(), "token")
	succeed(t, err)

	const namespaces = 50
	var names []model.Name
	for i := range 2 * namespaces {
		names = append(names, model.Name{Namespace: fmt.Sprint("team-", i/2), Name: fmt.Sprint("shop-", i%2)})
	}
	kept, err := who.Readable(t.Context(), names)
	if err != nil || !slices.Equal(kept, names[14:16]) || reviews.Load() != namespaces {
		t.Errorf("%d reviews kept %v (%v)", reviews.Load(), kept, err)
	}
}

func TestAFailedReviewShowsATenantNothing(t *testing.T) {
	t.Parallel()
	down := errors.New("down")
	kept, err := readable(t.Context(), func(_ context.Context, _ verb, namespace string) (bool, error) {
		if namespace == "b" {
			return false, down
		}
		return namespace == "a", nil
	}, []model.Name{{Namespace: "a"}, {Namespace: "b"}}, namespaceOf)
	if kept != nil || !errors.Is(err, down) {
		t.Errorf("kept %v (%v)", kept, err)
	}
}
