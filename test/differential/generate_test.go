package differential

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// A chart holds its objects by their kind's name.
type chart map[string]object

func (c chart) kinds() []string { return slices.Sorted(maps.Keys(c)) }

// A sequence is the history of one chart.
type sequence struct {
	name  string
	steps []step
	// takeover is the first step that Pushboat deploys. Helm deploys those before it in both twins.
	takeover int
}

// A step is some edits by hand, and then a commit.
type step struct {
	edits []handEdit
	// changes say how chart differs from the one before.
	changes []string
	chart   chart
	// refused names the kind whose object the server should refuse. The next step goes on from the chart before this one.
	refused string
	// unchanged means that Pushboat takes over the very chart that Helm installed last.
	unchanged bool
	// planted, if set, is what Pushboat gets in place of chart, to show that the comparison can fail.
	planted chart
}

// A handEdit changes a live object. It says what it did, or returns "" if it found nothing to do.
type handEdit struct {
	kind  string
	apply func(live object, valid func(object) bool) string
}

// attempts bounds the search for a mutation that suits an object and leaves it valid.
const attempts = 20

// generator makes one sequence.
type generator struct {
	*rand.Rand
	accepts func(o object, strict bool) bool
	// Each of these is in only some sequences. They make Pushboat patch, and its apply needs testing too.
	nulls, repeats, misplaced bool
	// places are the few places of each kind that this sequence changes. Faults hide in
	// a field's history, so changing a few often finds more than changing many once.
	places map[string][]place
	chart  chart
}

// generate asks accepts whether the server would create an object. If strict, that must have no unknown field.
func generate(seed uint64, steps int, accepts func(o object, strict bool) bool) sequence {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), accepts: accepts, places: map[string][]place{}, chart: chart{}}
	g.nulls, g.repeats, g.misplaced = g.oneIn(2), g.oneIn(2), g.oneIn(4)
	s := sequence{name: fmt.Sprint("seed-", seed), steps: []step{g.install()}}
	if g.oneIn(3) {
		s.takeover = 1 + g.IntN(3)
	}
	withEdits := g.oneIn(2)
	for i := 1; i < steps; i++ {
		// Pushboat retries a refused commit, which would race with an edit.
		afterRefusal := s.steps[i-1].refused != ""
		switch {
		case i == s.takeover && g.oneIn(2):
			s.steps = append(s.steps, step{changes: []string{"nothing"}, chart: g.chart, unchanged: true})
		case i > s.takeover && !afterRefusal && g.oneIn(15):
			s.steps = append(s.steps, g.refusal())
		default:
			s.steps = append(s.steps, g.upgrade(withEdits && !afterRefusal))
		}
	}
	return s
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// valid reports whether an object may be in this sequence's chart.
func (g *generator) valid(o object) bool {
	name, _ := o["kind"].(string)
	repeats := func(p place) bool { return hasRepeats(keysOf(asList(get(o, p.path)))) }
	switch {
	case !g.nulls && strings.Contains(show(o), ":null"):
		return false
	case !g.repeats && slices.ContainsFunc(g.places[name], repeats):
		return false
	}
	return g.accepts(o, !g.misplaced)
}

func (g *generator) install() step {
	g.add(kindNamed(pick(g.Rand, []string{"Deployment", "Deployment", "StatefulSet"})))
	g.add(kindNamed(pick(g.Rand, []string{"Service", "Widget"})))
	for len(g.chart) < 5 {
		g.add(pick(g.Rand, kinds))
	}
	return step{changes: []string{fmt.Sprint("install ", g.chart.kinds())}, chart: g.chart}
}

// add puts a new object in the chart, with something in most of its places.
func (g *generator) add(k kind) {
	g.places[k.name] = nil
	for _, i := range g.Perm(len(k.places))[:min(len(k.places), 4)] {
		g.places[k.name] = append(g.places[k.name], k.places[i])
	}
	if g.oneIn(3) {
		g.places[k.name] = append(g.places[k.name], pick(g.Rand, metadata))
	}
	g.chart[k.name] = k.newObject()
	for range 2 * len(g.places[k.name]) {
		g.mutate(k)
	}
}

func (k kind) newObject() object {
	o := asMap(parse(k.base))
	o["apiVersion"], o["kind"], o["metadata"] = k.versions[0], k.name, object{"name": "app"}
	return o
}

func (g *generator) upgrade(withEdits bool) step {
	var s step
	g.chart = maps.Clone(g.chart)
	for _, name := range g.chart.kinds() {
		if withEdits && g.oneIn(3) {
			s.edits = append(s.edits, g.handEdit(name))
		}
		// Some objects stay as they are, so that an edit also meets a commit that is about something else.
		for range g.IntN(4) {
			if change := g.change(kindNamed(name)); change != "" {
				s.changes = append(s.changes, name+": "+change)
			}
		}
	}
	if k := pick(g.Rand, kinds); g.oneIn(4) {
		s.changes = append(s.changes, k.name+": "+g.addOrRemove(k))
	}
	s.chart = g.chart
	return s
}

func (g *generator) addOrRemove(k kind) string {
	if g.chart[k.name] != nil && len(g.chart) > 1 {
		delete(g.chart, k.name)
		return "remove the object"
	}
	g.add(k)
	return "write the object anew"
}

// change makes one change to an object of the chart, and names it.
func (g *generator) change(k kind) string {
	o := clone(g.chart[k.name])
	switch {
	case len(k.versions) > 1 && g.oneIn(4):
		g.chart[k.name] = o
		return g.moveVersion(k, o)
	case g.misplaced && k.misplaced != nil && g.oneIn(5):
		p := pick(g.Rand, k.misplaced)
		g.chart[k.name] = o
		if get(o, p.path) != nil {
			unset(o, p.path)
			return "remove the misplaced " + p.path
		}
		set(o, p.path, parse(pick(g.Rand, p.values)))
		return "misplace " + p.path
	}
	return g.mutate(k)
}

// moveVersion keeps the fields that are valid in the other version.
func (g *generator) moveVersion(k kind, o object) string {
	old := clone(o)
	version := k.versions[(slices.Index(k.versions, fmt.Sprint(o["apiVersion"]))+1)%len(k.versions)]
	o["apiVersion"] = version
	for _, p := range k.places {
		unset(o, p.path)
	}
	for _, p := range k.places {
		if value := get(old, p.path); value != nil {
			if set(o, p.path, value); !g.valid(o) {
				unset(o, p.path)
			}
		}
	}
	return "move to " + version
}

func (g *generator) mutate(k kind) string {
	o := clone(g.chart[k.name])
	g.chart[k.name] = o
	return mutate(g.Rand, o, g.places[k.name], false, g.valid)
}

// handEdit has a seed of its own, so that the commits do not depend on what it finds in the cluster.
func (g *generator) handEdit(kind string) handEdit {
	seed, places := g.Uint64(), g.places[kind]
	return handEdit{kind, func(live object, valid func(object) bool) string {
		return mutate(rand.New(rand.NewPCG(seed, 0)), live, places, true, valid)
	}}
}

// mutate makes one valid change to o, and names it. It returns "" if it finds none.
func mutate(r *rand.Rand, o object, places []place, byHand bool, valid func(object) bool) string {
	p := pick(r, places)
	for range attempts {
		m, changed := pickMutation(r, byHand), clone(o)
		if m.apply(r, p, changed) && valid(changed) {
			clear(o)
			maps.Copy(o, changed)
			return m.name + " " + p.path
		}
	}
	return ""
}

// refusal is a commit with one bad value, and no other change.
func (g *generator) refusal() step {
	k := kindNamed(pick(g.Rand, g.chart.kinds()))
	if k.refused == nil {
		return g.upgrade(false)
	}
	p, o, bad := pick(g.Rand, k.refused), clone(g.chart[k.name]), maps.Clone(g.chart)
	set(o, p.path, parse(pick(g.Rand, p.values)))
	bad[k.name] = o
	return step{changes: []string{k.name + ": a bad value in " + p.path}, chart: bad, refused: k.name}
}
