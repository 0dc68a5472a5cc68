package dashboard

import (
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
)

// allStates is worst first.
var allStates = model.States()

// tally counts things by their state.
type tally map[model.State]int

// Total counts them all.
func (t tally) Total() (total int) {
	for _, n := range t {
		total += n
	}
	return total
}

// Ready counts the ready ones.
func (t tally) Ready() int { return t[model.Ready] }

// Worst is Ready if there are none.
func (t tally) Worst() model.State {
	for _, s := range allStates {
		if t[s] > 0 {
			return s
		}
	}
	return model.Ready
}

// compare puts the tally with the worse state first, and then the one with more of it.
func (t tally) compare(o tally) int {
	for _, s := range allStates {
		if s != model.Ready && t[s] != o[s] {
			return o[s] - t[s]
		}
	}
	return 0
}

func (t tally) String() string {
	var parts []string
	for _, s := range allStates {
		if t[s] > 0 {
			parts = append(parts, number(t[s])+" "+strings.ToLower(string(s)))
		}
	}
	return strings.Join(parts, ", ")
}

// segment is a part of a bar. X and Width are percentages.
type segment struct {
	State    model.State
	X, Width float64
}

// Bar lays the states out from best to worst. One failure among thousands is still wide enough to see.
func (t tally) Bar() []segment {
	const least = 3.0
	states := slices.DeleteFunc(model.States(), func(s model.State) bool { return t[s] == 0 })
	var bar []segment
	x := 0.0
	for _, s := range slices.Backward(states) {
		width := least + (100-least*float64(len(states)))*float64(t[s])/float64(t.Total())
		bar = append(bar, segment{s, x, width})
		x += width
	}
	return bar
}

// chip is a link that filters a list. State chooses its icon.
type chip struct {
	Label, URL string
	State      model.State
	Count      int
	On         bool
}

// chips offers a filter for each state that occurs, and keeps the chosen one when it has emptied.
func chips(v *visit, t tally) []chip {
	chosen := model.State(v.Param("state"))
	all := []chip{{Label: "All", URL: v.With("state", ""), Count: t.Total(), On: chosen == ""}}
	for _, s := range allStates {
		if t[s] > 0 || s == chosen {
			all = append(all, chip{Label: string(s), URL: v.With("state", string(s)), State: s, Count: t[s], On: s == chosen})
		}
	}
	return all
}

func worstFirst(a, b model.State) int { return slices.Index(allStates, a) - slices.Index(allStates, b) }

// broken reports whether a state will not pass by waiting or by someone's approval.
func broken(s model.State) bool { return s.Worse(model.Waiting) }
