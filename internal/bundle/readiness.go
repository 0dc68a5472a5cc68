package bundle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Readiness names the status conditions by which the objects of one kind are judged.
type Readiness struct {
	// Group is the kind's API group. Empty matches any.
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind,omitempty"`
	// Ready must all hold. They take the place of the usual rules.
	Ready []StatusCondition `json:"ready,omitempty"`
	// Failed fail the object if one holds.
	Failed []StatusCondition `json:"failed,omitempty"`
}

// StatusCondition describes an entry of an object's status.conditions.
type StatusCondition struct {
	Type   string `json:"type,omitempty"`
	Status string `json:"status,omitempty"`
	// Reason, if empty, matches any.
	Reason string `json:"reason,omitempty"`
}

// WantedStatus is Status, or its default.
func (c StatusCondition) WantedStatus() string { return cmp.Or(c.Status, "True") }

func (o *optionsFile) validateReadiness(entries []Readiness) {
	for i, r := range entries {
		key := fmt.Sprintf("readiness[%d]", i)
		o.check(key, r.Kind != "", "needs a kind")
		o.check(key, len(r.Ready)+len(r.Failed) > 0, "needs a condition under ready or failed")
		o.check(key+".group", r.Group == "" || validName(r.Group), "%q must be an API group with no version, such as example.com", r.Group)
		covers := func(e Readiness) bool { return e.Kind == r.Kind && (e.Group == "" || e.Group == r.Group) }
		o.check(key, !slices.ContainsFunc(entries[:i], covers), "is for the same objects as an earlier entry")
		o.validateConditions(key+".ready", r.Ready)
		o.validateConditions(key+".failed", r.Failed)
	}
}

func (o *optionsFile) validateConditions(list string, conditions []StatusCondition) {
	for i, c := range conditions {
		key := fmt.Sprintf("%s[%d]", list, i)
		o.check(key, c.Type != "", "needs a type")
		o.check(key+".status", slices.Contains([]string{"true", "false", "unknown"}, strings.ToLower(c.WantedStatus())), "%q must be True, False or Unknown", c.Status)
	}
}
