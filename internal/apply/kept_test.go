package apply

import (
	"slices"
	"strconv"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
)

func TestKeptObjectsAreBoundedAndEachNamespaceStaysHeld(t *testing.T) {
	alone := model.Ref{Version: "v1", Kind: "Secret", Namespace: "quiet", Name: "key"}
	r := &Record{}
	r.keep(alone, alone)
	for i := range 2 * maxKept {
		r.keep(model.Ref{Version: "v1", Kind: "Secret", Namespace: "busy", Name: strconv.Itoa(i)})
	}
	if len(r.Kept) != maxKept || !slices.Contains(r.Kept, alone) {
		t.Errorf("got %v", r.Kept)
	}
}
