package apply

import (
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// GenerationAnnotation says which generation of the plan last changed an object or made a
// Helm revision. A change that fails halfway may leave no other trace of itself.
const GenerationAnnotation = "pushboat.dev/generation"

// Plan says which generation a session applies, and which earlier ones it may overwrite.
type Plan struct {
	Stamp
	// Known is the newest earlier generation that the plan knows of.
	Known int64
}

// Knows reports whether the plan may replace what a generation has left in the cluster.
func (p Plan) Knows(generation int64) bool {
	return p.Generation == 0 || generation == p.Generation || generation <= p.Known
}

// NewerError means that the cluster holds a change which the plan does not know of, so the plan may be an old one.
type NewerError struct{ Generation int64 }

func (e *NewerError) Error() string {
	return fmt.Sprintf("the cluster holds generation %d, which the plan does not know of", e.Generation)
}

// MayReplace returns a NewerError unless the plan knows of the generation in an object's or a revision's annotations.
func (p Plan) MayReplace(annotations map[string]string) error {
	generation, _ := strconv.ParseInt(annotations[GenerationAnnotation], 10, 64) // none is the oldest
	if !p.Knows(generation) {
		return &NewerError{generation}
	}
	return nil
}

// stampGeneration adds the generation to the body of an apply. Only new content gets the
// plan's generation: otherwise the annotation alone would change the object.
func (c claimant) stampGeneration(o *object, body *unstructured.Unstructured, dryRun bool) {
	generation := ""
	if o.live != nil {
		generation = o.live.GetAnnotations()[GenerationAnnotation]
	}
	if !dryRun && !c.isCurrent(o) {
		generation = strconv.FormatInt(c.plan.Generation, 10)
	}
	if generation != "" && !isNamespace(o.ref) {
		_ = unstructured.SetNestedField(body.Object, generation, "metadata", "annotations", GenerationAnnotation) // prepare has checked that it is a map
	}
}
