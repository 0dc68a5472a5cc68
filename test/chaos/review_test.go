package main

import (
	"strings"
	"testing"
	"time"
)

// These tests tell the checks stories of one object, in which times are whole minutes.

func at(minute int) time.Time { return time.Unix(0, 0).Add(time.Duration(minute) * time.Minute) }

// holding is the object in the base bundle with a value, or absent for "-".
func holding(value string) state {
	if value == "-" {
		return state{}
	}
	return state{object: object{baseBundle, value}, present: true}
}

// tipsOf pushes a tip for each value, at minutes 0, 10, 20 and so on.
func tipsOf(values string) (tips []tip) {
	for i, value := range strings.Fields(values) {
		t := tree{objects: map[ref]object{}}
		if s := holding(value); s.present {
			t.objects[item(0)] = s.object
		}
		tips = append(tips, tip{commit{value, t}, at(10 * i)})
	}
	return tips
}

type write struct {
	to              state
	arrived, landed int
}

func prompt(value string, minute int) write { return write{holding(value), minute, minute} }

func timelineOf(writes []write) (t timeline) {
	for _, w := range writes {
		t = append(t, change{from: t.last().to, to: w.to, arrived: at(w.arrived), began: at(w.landed), ended: at(w.landed), late: w.landed > w.arrived})
	}
	return t
}

func wantFinding(t *testing.T, name string, found []string, want string) {
	t.Helper()
	if got := strings.Join(found, "\n"); !strings.Contains(got, want) || (want == "" && got != "") {
		t.Errorf("%s: found %q, want %q", name, got, want)
	}
}

func TestOnlyChangesThatGitDoesNotExplainAreWrong(t *testing.T) {
	paused := []pause{{span: span{at(15), at(30)}}}
	for name, c := range map[string]struct {
		tips   string
		writes []write
		pauses []pause
		want   string
	}{
		"skipping and lagging":       {"a b c d", []write{prompt("a", 1), prompt("c", 35), prompt("d", 36)}, nil, ""},
		"an older value":             {"a b", []write{prompt("a", 1), prompt("b", 11), prompt("a", 12)}, nil, "went back"},
		"deleting what was added":    {"- b", []write{prompt("b", 11), prompt("-", 12)}, nil, "went back"},
		"restoring what was dropped": {"a -", []write{prompt("a", 1), prompt("-", 11), prompt("a", 12)}, nil, "went back"},
		"a force push":               {"a b a", []write{prompt("a", 1), prompt("b", 11), prompt("a", 21)}, nil, ""},
		"ahead of the force push":    {"a b a", []write{prompt("a", 1), prompt("b", 11), prompt("a", 12)}, nil, "went back"},
		"undoing the force push":     {"a b a", []write{prompt("b", 11), prompt("a", 21), prompt("b", 22)}, nil, "went back"},
		"a write that was held":      {"a b", []write{prompt("b", 11), {holding("a"), 1, 12}, prompt("b", 13)}, nil, ""},
		"sent late, and held":        {"a b", []write{prompt("b", 11), {holding("a"), 12, 13}}, nil, "went back"},
		"under way at a pause":       {"a b -", []write{prompt("a", 1), prompt("b", 21)}, paused, ""},
		"dropped during a pause":     {"a b -", []write{prompt("a", 1), prompt("-", 21)}, paused, "passed a pause"},
		"after the resume":           {"a b -", []write{prompt("a", 1), prompt("-", 31)}, paused, ""},
	} {
		wantFinding(t, name, timelineOf(c.writes).wrongChanges(item(0), tipsOf(c.tips), c.pauses), c.want)
	}
}

func TestOnlyClaimsThatPushboatCouldKnowToBeFalseAreRefuted(t *testing.T) {
	aThenB := []write{prompt("a", 1), prompt("b", 11)}
	restored := amnesia{snapshots: []snapshot{{taken: span{at(5), at(5)}, restored: at(15)}}}
	deleting := state{object: object{bundle: baseBundle}, terminating: true}
	for name, c := range map[string]struct {
		tips     string
		writes   []write
		ready    int // the tip that is claimed
		from, to int
		amnesia  amnesia
		want     string
	}{
		"true":                           {"a b", aThenB, 1, 12, 12, amnesia{}, ""},
		"too soon":                       {"a b", aThenB, 1, 10, 10, amnesia{}, "was a, not b"},
		"overtaken while it was read":    {"a b", aThenB, 0, 9, 12, amnesia{}, ""},
		"overtaken before":               {"a b", aThenB, 0, 12, 12, amnesia{}, "was b, not a"},
		"undone by a late write":         {"a b", []write{prompt("b", 11), {holding("a"), 1, 12}}, 1, 13, 13, amnesia{}, ""},
		"never true, after a late write": {"a b", []write{{holding("a"), 1, 12}}, 1, 13, 13, amnesia{}, "was a, not b"},
		"undone by a forgotten job":      {"a b", aThenB, 0, 12, 12, amnesia{losses: []time.Time{at(11)}}, ""},
		"a restored Redis repeats it":    {"a b", aThenB, 0, 16, 16, restored, ""},
		"before the restore":             {"a b", aThenB, 0, 14, 14, restored, "was b, not a"},
		"a new commit on restored state": {"a b a", aThenB, 2, 21, 21, restored, "was b, not a"},
		"not yet pruned":                 {"a -", aThenB[:1], 1, 12, 12, amnesia{}, "was a, not absent"},
		"kept by a finalizer":            {"a -", []write{prompt("a", 1), {deleting, 11, 11}}, 1, 12, 12, amnesia{}, "was terminating, not absent"},
	} {
		timelines := map[ref]timeline{item(0): timelineOf(c.writes)}
		said := claim{span: span{at(c.from), at(c.to)}, bundle: baseBundle}
		wantFinding(t, name, said.refutations(tipsOf(c.tips)[c.ready], timelines, c.amnesia), c.want)
		said.bundle = layeredBundle
		wantFinding(t, name+", of another bundle", said.refutations(tipsOf(c.tips)[c.ready], timelines, c.amnesia), "")
	}
}
