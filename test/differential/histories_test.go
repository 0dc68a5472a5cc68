package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// A history is a sequence written out, for one object: the smallest example of a departure, or of a fault that a long run found.
type history struct {
	name, kind string
	events     []event
	// departure, in place of name, is the one that the history must meet. Without it, the twins must never differ.
	departure string
}

// An event sets some of an object's fields. They are YAML, keyed by path, and the value "gone" removes one.
type event struct {
	by     actor
	fields string
}

type actor int

const (
	byCommit actor = iota
	byHelm         // a commit before the takeover
	byHand
)

func (e event) apply(o object) {
	fields := asMap(parse(e.fields))
	for _, path := range fieldsOf(fields) {
		if fields[path] == "gone" {
			unset(o, path)
		} else {
			set(o, path, fields[path])
		}
	}
}

func (h history) sequence(name string) sequence {
	s, next := sequence{name: name}, step{}
	current := chart{"RoleBinding": kindNamed("RoleBinding").newObject(), h.kind: kindNamed(h.kind).newObject()}
	for _, e := range h.events {
		if e.by == byHand {
			next.edits = append(next.edits, handEdit{h.kind, func(live object, _ func(object) bool) string {
				e.apply(live)
				return e.fields
			}})
			continue
		}
		current = maps.Clone(current)
		current[h.kind] = clone(current[h.kind])
		if e.apply(current[h.kind]); current[h.kind]["kind"] == nil {
			delete(current, h.kind)
		}
		next.chart, next.changes = current, []string{h.kind + ": " + e.fields}
		s.steps, next = append(s.steps, next), step{}
		if e.by == byHelm {
			s.takeover = len(s.steps)
		}
	}
	return s
}

var histories = []history{
	{name: "a null and an empty list go when git drops them", kind: "Widget", events: []event{
		{byHelm, "{spec.tags: [], spec.optional: null}"}, {byCommit, "{}"}, {byCommit, "{spec.tags: gone}"}, {byCommit, "{spec.optional: gone}"},
	}},
	{name: "an emptied map stays", kind: "Widget", events: []event{
		{byCommit, "{spec.settings: {a: x}, spec.tags: [a], spec.free: {a: {b: x}}}"},
		{byCommit, "{spec.settings: {}, spec.tags: [], spec.free: {a: {}}}"},
		{byCommit, "{spec.settings: gone, spec.tags: gone, spec.free.a: gone}"},
	}},
	{name: "a fix by hand that git adopts goes when git drops it", kind: "ConfigMap", events: []event{
		{byCommit, "{}"}, {byHand, "{data.b: x}"}, {byCommit, "{data.b: x}"}, {byCommit, "{data.b: gone}"},
	}},
	{name: "a null that becomes an empty map gets its defaults", kind: "HorizontalPodAutoscaler", events: []event{
		{byCommit, "{apiVersion: autoscaling/v2, spec.behavior: null}"}, {byCommit, "{spec.behavior: {}}"},
	}},
	{name: "a key that Helm stored for a null goes", kind: "ConfigMap", events: []event{
		{byHelm, "{data.b: null}"}, {byCommit, "{data.b: gone}"},
	}},
	{name: "a field that Helm wrote in another version goes", kind: "Gadget", events: []event{
		{byHelm, "{spec.note: a}"}, {byHelm, "{apiVersion: example.test/v2, spec.size: 2}"}, {byCommit, "{spec.note: gone}"},
	}},

	{departure: cannotUpgrade, kind: "StatefulSet", events: []event{
		{byCommit, "{}"}, {byCommit, "{spec.updateStrategy.type: OnDelete}"},
	}},
	{departure: editUndone, kind: "Widget", events: []event{
		{byCommit, "{spec.note: a}"}, {byHand, "{spec.note: b}"}, {byCommit, "{spec.size: 2}"},
	}},
	{departure: portClash, kind: "Service", events: []event{
		{byCommit, "{}"}, {byHand, "{spec.ports.0.protocol: UDP}"}, {byCommit, "{spec.ports.0.targetPort: web}"},
	}},
	{departure: additionStays, kind: "ConfigMap", events: []event{
		{byCommit, "{}"}, {byHand, "{data.b: x}"}, {byCommit, "{data: gone}"},
	}},
	{departure: additionMoves, kind: "ServiceAccount", events: []event{
		{byCommit, "{secrets: [{name: a}]}"}, {byHand, "{secrets: [{name: b}]}"}, {byCommit, "{}"},
	}},
	{departure: atomicMap, kind: "Service", events: []event{
		{byCommit, "{spec.selector: {app: web}}"}, {byHand, "{spec.selector.tier: back}"}, {byCommit, "{spec.type: NodePort}"},
	}},
	{departure: repeatedKeys, kind: "Deployment", events: []event{
		{byCommit, "{" + container + "env: [{name: a, value: x}, {name: a, value: z}]}"},
		{byCommit, "{" + container + "env: [{name: a, value: x}]}"},
	}},
	{departure: sharedNumber, kind: "Service", events: []event{
		{byCommit, "{spec.ports: [{name: dns, port: 80, protocol: UDP}, {name: http, port: 80}]}"},
		{byCommit, "{spec.ports: [{name: dns, port: 80, protocol: UDP}, {name: http, port: 82}]}"},
	}},
	{departure: nullAsInstall, kind: "Widget", events: []event{
		{byCommit, "{spec.optional: a}"}, {byCommit, "{spec.optional: null}"},
	}},
	{departure: nullSpares, kind: "Deployment", events: []event{
		{byCommit, "{" + container + "env: null}"}, {byHand, "{" + container + "env: [{name: a}]}"}, {byCommit, "{}"},
	}},
	{departure: stringDataGoes, kind: "Secret", events: []event{
		{byCommit, "{stringData: {b: x, c: x}}"}, {byCommit, "{stringData.c: gone}"},
	}},
	{departure: accountGoes, kind: "Deployment", events: []event{
		{byHelm, "{" + pod + "serviceAccountName: app}"}, {byCommit, "{" + pod + "serviceAccountName: gone}"},
	}},
	{departure: versionsField, kind: "HorizontalPodAutoscaler", events: []event{
		{byCommit, "{apiVersion: autoscaling/v2, spec.behavior.scaleDown.stabilizationWindowSeconds: 60}"},
		{byCommit, "{apiVersion: autoscaling/v1, spec.behavior: gone}"},
	}},
	{departure: metricStays, kind: "HorizontalPodAutoscaler", events: []event{
		{byHelm, "{spec.targetCPUUtilizationPercentage: 50, spec.metrics: null}"},
		{byCommit, "{apiVersion: autoscaling/v2, spec.targetCPUUtilizationPercentage: gone, spec.metrics: gone}"},
	}},
	{departure: noPartition, kind: "StatefulSet", events: []event{
		{byCommit, "{spec.updateStrategy: {type: RollingUpdate}}"}, {byHand, "{spec.updateStrategy.rollingUpdate.partition: 2}"},
		{byCommit, "{spec.updateStrategy: gone}"}, {byCommit, "{spec.replicas: 2}"},
	}},
	{departure: unionSpares, kind: "Deployment", events: []event{
		{byCommit, "{" + pod + "volumes: [{name: a}]}"}, {byHand, "{" + pod + "volumes: [{name: a, secret: {secretName: app}}]}"},
		{byCommit, "{" + pod + "volumes: [{name: a}, {name: b}]}"},
	}},
	{departure: countStays, kind: "Deployment", events: []event{
		{byCommit, "{spec.replicas: 2}"}, {byHand, "{spec.replicas: 3}"}, {byCommit, "{spec.replicas: gone}"},
	}},
	{departure: emptyStaysAway, kind: "Deployment", events: []event{
		{byCommit, "{" + pod + "affinity: {}}"}, {byHand, "{" + pod + "affinity: gone}"}, {byCommit, "{}"},
	}},
	{departure: strayKept, kind: "Widget", events: []event{{byHelm, "{}"}, {byCommit, "{kind: gone}"}}},
}

func TestPushboatDeploysKnownHistoriesAsHelmDoes(t *testing.T) {
	t.Parallel()
	var sequences []sequence
	for i, h := range histories {
		sequences = append(sequences, h.sequence(fmt.Sprint("history-", i)))
	}
	for i, trial := range newRig(t).run(t, sequences) {
		h := histories[i]
		if trial.faults != nil || (trial.ended && h.departure != portClash) {
			t.Error(trial.report(h.name + h.departure))
		}
		if met := strings.Join(slices.Compact(trial.departures), ", "); met != h.departure {
			t.Errorf("%s: met the departures %q, want %q", h.name+h.departure, met, h.departure)
		}
	}
}
