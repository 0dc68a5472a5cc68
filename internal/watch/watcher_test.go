package watch

import (
	"fmt"
	"maps"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
)

func TestWorkersShareClustersAndANewOneMovesOnlyItsOwnShare(t *testing.T) {
	const clusters = 600
	shares := map[string]int{}
	for i := range clusters {
		name := model.Name{Namespace: "default", Name: fmt.Sprint("edge-", i)}
		before, after := watcherOf(name, []string{"a", "b"}), watcherOf(name, []string{"a", "b", "c"})
		if after != before && after != "c" {
			t.Fatalf("%s moved from %s to %s", name, before, after)
		}
		shares[after]++
	}
	for _, watcher := range []string{"a", "b", "c"} {
		if shares[watcher] < clusters/4 {
			t.Errorf("uneven shares: %v", shares)
		}
	}
}

func TestEachKindHasOneWatchUnlessTheAccountIsBoundToNamespaces(t *testing.T) {
	in := func(kind, namespace string) model.Ref {
		return model.Ref{Version: "v1", Kind: kind, Namespace: namespace}
	}
	got := placesToWatch(
		[]model.Ref{in("Service", "a"), in("Namespace", ""), in("ConfigMap", "a"), in("ConfigMap", "b"), in("Secret", "a"), in("Secret", "b")},
		map[model.Ref]bool{in("Secret", ""): true},
	)
	want := map[model.Ref]bool{in("Service", "a"): true, in("Namespace", ""): true, in("ConfigMap", ""): true, in("Secret", "a"): true, in("Secret", "b"): true}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
