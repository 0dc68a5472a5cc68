package health

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

// Rules are what a bundle's options say about readiness.
type Rules struct {
	ignore []map[string]string
	kinds  []bundle.Readiness
	claims map[string]ClaimFacts
}

// RulesOf returns a bundle's rules.
func RulesOf(o bundle.Options) Rules { return Rules{ignore: o.Ignore.Conditions, kinds: o.Readiness} }

// WithClaimFacts returns rules that can tell why a claim is unbound, given the facts by namespace.
func (r Rules) WithClaimFacts(facts map[string]ClaimFacts) Rules {
	r.claims = facts
	return r
}

// Of is the package's Of, but goes by the conditions that the bundle names for the object's kind.
func (r Rules) Of(live *unstructured.Unstructured) model.Condition {
	if facts, known := r.claims[live.GetNamespace()]; known && MayAwaitConsumer(live) {
		return ofUnboundClaim(live, facts)
	}
	gvk := live.GroupVersionKind()
	i := slices.IndexFunc(r.kinds, func(k bundle.Readiness) bool { return k.Kind == gvk.Kind && (k.Group == "" || k.Group == gvk.Group) })
	if i < 0 || live.GetDeletionTimestamp() != nil {
		return Of(live, r.ignore)
	}
	named, all := r.kinds[i], withoutIgnored(allConditions(live), r.ignore)
	for _, c := range all {
		if isCurrent(live, c) && slices.ContainsFunc(named.Failed, func(want bundle.StatusCondition) bool { return matches(c, want) }) {
			return failed(describe(c))
		}
	}
	if len(named.Ready) == 0 {
		return Of(live, r.ignore)
	}
	for _, want := range named.Ready {
		if waiting := awaited(live, all, want); waiting != "" {
			return progressing(waiting)
		}
	}
	return ready
}

// awaited says why a wanted condition does not hold, or returns "".
func awaited(live *unstructured.Unstructured, all []condition, want bundle.StatusCondition) string {
	waiting := fmt.Sprintf("has no condition %s yet", want.Type)
	for _, c := range all {
		switch {
		case c["type"] != want.Type:
			continue
		case !isCurrent(live, c):
			return awaitingController(live).Message
		case !matches(c, want):
			return describe(c)
		default:
			waiting = ""
		}
	}
	return waiting
}

func matches(c condition, want bundle.StatusCondition) bool {
	return c["type"] == want.Type && strings.EqualFold(c["status"], want.WantedStatus()) && (want.Reason == "" || c["reason"] == want.Reason)
}
