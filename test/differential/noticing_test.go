package differential

import (
	"strings"
	"testing"
)

func TestComparisonNoticesPlantedFaults(t *testing.T) {
	t.Parallel()
	env := container + "env"
	plants := []struct{ want, kind, helm, pushboat string }{
		{"ConfigMap.data.a differs", "ConfigMap", "{data.a: z}", "{}"},
		{"Widget differs", "Widget", "{kind: gone}", "{}"},
		{"containers[a].env differs", "Deployment", "{" + env + ": [{name: a}, {name: b}]}", "{" + env + ": [{name: b}, {name: a}]}"},
		{"Pushboat refuses", "Service", "{}", "{spec.type: Other}"},
	}
	var sequences []sequence
	for _, p := range plants {
		after := func(fields string) sequence {
			return history{kind: p.kind, events: []event{{byCommit, "{}"}, {byCommit, fields}}}.sequence(strings.ToLower(p.kind))
		}
		s := after(p.helm)
		s.steps[1].planted = after(p.pushboat).steps[1].chart
		sequences = append(sequences, s)
	}
	for i, trial := range newRig(t).run(t, sequences) {
		if len(trial.faults) != 1 || !strings.Contains(trial.faults[0], plants[i].want) {
			t.Errorf("want one fault with %q, got %s", plants[i].want, trial.report(trial.name))
		}
	}
}

func TestDeparturesExcuseOnlyTheRightResult(t *testing.T) {
	for _, example := range []struct {
		departure, kind, path       string
		oldChart, live, chart, helm string
		right                       string
		wrong                       []string
	}{
		{editUndone, "Widget", ".spec.note", "a", "b", "a", "b", "a", []string{"c", "null"}},
		{
			editUndone, "Widget", ".spec.members", "[{name: a}]", "[{name: b}]", "[{name: a}]", "[{name: b}]",
			"[{name: a}, {name: b}]", []string{"[{name: a}]", "[{name: a}, {name: b}, {name: c}]"},
		},
		{additionStays, "ConfigMap", ".data", "{a: x}", "{a: x, b: x}", "null", "null", "{b: x}", []string{"{a: x, b: x}", "{b: z}"}},
		{atomicMap, "Service", ".spec.selector", "{a: x}", "{a: x, b: x}", "{a: x}", "{a: x, b: x}", "{a: x}", []string{"null", "{b: x}"}},
		{
			additionMoves, "Deployment", ".env", "[{name: a}, {name: b}]", "[{name: c}]", "[{name: a}, {name: b}]", "[{name: a}, {name: b}, {name: c}]",
			"[{name: c}, {name: a}, {name: b}]", []string{"[{name: b}, {name: a}, {name: c}]", "[{name: a}, {name: b}]"},
		},
		{
			repeatedKeys, "Deployment", ".env", "[{name: a, value: x}, {name: a}]", "[{name: a, value: x}, {name: a}]", "[{name: a}]", "[]",
			"[{name: a}]", []string{"[{name: a, value: x}]", "[{name: a}, {name: a}]"},
		},
		{
			sharedNumber, "Service", ".spec.ports", "[{port: 80}]", "[{port: 80}]", "[{port: 80}, {port: 80, protocol: UDP}]", "[{port: 80, protocol: UDP}]",
			"[{port: 80}, {port: 80, protocol: UDP}]", []string{"[{port: 80}]", "[{port: 80, protocol: UDP}, {port: 80}]"},
		},
	} {
		v := views{
			kind: example.kind, path: example.path, live: parse(example.live), helm: parse(example.helm), pushboat: parse(example.right),
			oldChart: parse(example.oldChart), oldFresh: parse(example.oldChart), chart: parse(example.chart), fresh: parse(example.chart),
		}
		if got := departureFor(v); got != example.departure {
			t.Errorf("got the departure %q, want %q: %s", got, example.departure, v)
		}
		for _, wrong := range example.wrong {
			if v.pushboat = parse(wrong); departureFor(v) != "" {
				t.Errorf("%q excuses a wrong result: %s", departureFor(v), v)
			}
		}
	}
}
