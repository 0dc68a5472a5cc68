package dashboard

import (
	"slices"
	"strings"
	"unicode"
)

// abbreviate returns a label for each of the shown names, of about width characters, that keeps
// what tells the name from all others. No two labels are the same, even if one must be wider for that.
func abbreviate(shown, all []string, width int) []string {
	others := make([][]rune, len(all))
	for i, name := range all {
		others[i] = []rune(name)
	}
	labels := make([]string, len(shown))
	for i, name := range shown {
		labels[i] = abbreviateOne([]rune(name), others, width)
	}
	for clash := true; clash; {
		clash = false
		before := slices.Clone(labels)
		for i, label := range before {
			repeated := slices.Index(before, label) != i || slices.Contains(before[i+1:], label)
			if repeated && label != shown[i] {
				labels[i], clash = shown[i], true
			}
		}
	}
	return labels
}

// abbreviateOne keeps the word around each place where another name departs from this one. Then,
// from the end, it adds the other words that not all names share, for as long as there is room.
func abbreviateOne(name []rune, others [][]rune, width int) string {
	if len(name) <= width {
		return string(name)
	}
	forks, sharedEnd := compareNames(name, others)
	if len(forks) == 0 {
		return string(name)
	}
	// A word may be long, or the name may have no separators, so only so many characters count as one.
	const longestReach, shortestReach = 12, 3
	var kept excerpt
	for reach := longestReach; reach >= shortestReach; reach /= 2 {
		kept = excerpt{name, make([]bool, len(name))}
		for _, at := range forks {
			kept = kept.with(wordAt(name, at, reach))
		}
		if kept.width() <= width {
			break
		}
	}
	for at := len(name) - sharedEnd - 1; at > forks[0]; at-- {
		if kept.keeps[at] || isSeparator(name[at]) {
			continue
		}
		wider := kept.with(wordAt(name, at, longestReach))
		if wider.width() > width {
			break
		}
		kept = wider
	}
	return kept.String()
}

// compareNames finds, in order, each place where one of the others first differs from name, and how long an ending all share.
func compareNames(name []rune, others [][]rune) (forks []int, sharedEnd int) {
	sharedEnd = len(name)
	for _, other := range others {
		shorter := min(len(name), len(other))
		start, end := 0, 0
		for start < shorter && name[start] == other[start] {
			start++
		}
		for end < shorter && name[len(name)-1-end] == other[len(other)-1-end] {
			end++
		}
		if !slices.Equal(name, other) {
			forks = append(forks, min(start, len(name)-1))
			sharedEnd = min(sharedEnd, end)
		}
	}
	slices.Sort(forks)
	return slices.Compact(forks), sharedEnd
}

func isSeparator(r rune) bool { return unicode.IsPunct(r) || unicode.IsSpace(r) }

// wordAt returns the bounds of the word at a place, or of the two that a separator there divides, up to reach characters each way.
func wordAt(name []rune, at, reach int) (from, to int) {
	from, to = at, at+1
	for from > 0 && !isSeparator(name[from-1]) && (at-from < reach || unicode.IsMark(name[from])) {
		from--
	}
	for to < len(name) && !isSeparator(name[to]) && (to-at <= reach || unicode.IsMark(name[to])) {
		to++
	}
	return from, to
}

// excerpt is some of a name's characters.
type excerpt struct {
	name  []rune
	keeps []bool
}

func (e excerpt) with(from, to int) excerpt {
	e.keeps = slices.Clone(e.keeps)
	for at := from; at < to; at++ {
		e.keeps[at] = true
	}
	return e
}

func (e excerpt) width() int { return len([]rune(e.String())) }

// String puts an ellipsis in each gap, unless that saves next to nothing.
func (e excerpt) String() string {
	const shortestGap = 3
	var text strings.Builder
	for from, to := 0, 0; from < len(e.name); from = to {
		for to < len(e.name) && e.keeps[to] == e.keeps[from] {
			to++
		}
		if e.keeps[from] || to-from < shortestGap {
			text.WriteString(string(e.name[from:to]))
		} else {
			text.WriteString("…")
		}
	}
	return text.String()
}
