package apply

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/model"
)

func TestAJobAtRestHasNotSucceeded(t *testing.T) {
	for _, spec := range []map[string]any{{"suspend": true}, {"parallelism": int64(0)}} {
		job := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "batch/v1", "kind": "Job", "spec": spec}}
		if got := Outcome(job, health.Rules{}); got.State != model.Progressing {
			t.Errorf("%v: got %v", spec, got)
		}
	}
}
