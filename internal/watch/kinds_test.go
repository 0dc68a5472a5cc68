package watch

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// A feed that counts as starting holds up its deployments, and is reported to nobody.
func TestARefusedWatchIsAGapUnlessOthersTakeItsPlace(t *testing.T) {
	refused := feedState{phase: failing, failures: 1, cause: apierrors.NewForbidden(schema.GroupResource{}, "", nil)}
	for name, c := range map[string]struct {
		place      model.Ref
		namespaced bool
		want       phase
	}{
		"in all namespaces": {model.Ref{Kind: "Secret"}, true, starting},
		"in one namespace":  {model.Ref{Kind: "Secret", Namespace: "shop"}, true, failing},
		"in no namespace":   {model.Ref{Kind: "ClusterRole"}, false, failing},
	} {
		// The cluster has no records, as while they are listed again.
		sink := &kindSink{cluster: newCluster(nil, model.Name{}, nil, nil), place: c.place, kind: kube.Kind{Namespaced: c.namespaced}}
		if sink.SetState(refused); sink.state.phase != c.want {
			t.Errorf("%s: got the phase %v, want %v", name, sink.state.phase, c.want)
		}
	}
}
