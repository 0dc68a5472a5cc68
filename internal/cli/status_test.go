package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

func TestStatusNamesOfflineClustersBesideAFailure(t *testing.T) {
	offline := &status.Offline{MoreClusters: 3}
	for i := range 5 {
		offline.Clusters = append(offline.Clusters, status.OfflineCluster{Name: fmt.Sprint("eu-", i), UnreachableSince: time.Unix(0, 0)})
	}
	var out strings.Builder
	err := printRepos(&out, []status.Repo{{Namespace: "prod", Name: "shop", State: model.Failed, Message: "quota", Offline: offline}}, nil)
	for _, want := range []string{"8 clusters are unreachable (eu-0 since 1970-01-01T00:00:00Z, ", "and 5 more", "pushboat status prod/shop --state unreachable"} {
		if err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing from %s (%v)", want, out.String(), err)
		}
	}
}
