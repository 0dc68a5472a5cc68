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

// A word may be long, or a name may have no separators, so only this many characters each way count as one.
const longestReach, shortestReach = 12, 3

// abbreviateOne keeps the word at each fork, which is a place where another name departs from this one.
// If that is too wide, it drops the forks that the later ones make needless, and then shortens the words.
func abbreviateOne(name []rune, others [][]rune, width int) string {
	if len(name) <= width {
		return string(name)
	}
	forks, sharedEnd := compareNames(name, others)
	if len(forks) == 0 {
		return string(name)
	}
	sharedStart := forks[0]
	kept := wordsAt(name, forks, longestReach)
	for i := 0; i < len(forks)-1 && kept.width() > width; i++ {
		fewer := slices.Delete(slices.Clone(forks), i, i+1)
		if shorter := wordsAt(name, fewer, longestReach); !shorter.fitsAnother(others) {
			forks, kept = fewer, shorter
			i--
		}
	}
	for reach := longestReach / 2; reach >= shortestReach && kept.width() > width; reach /= 2 {
		kept = wordsAt(name, forks, reach)
	}
	return kept.filled(sharedStart, len(name)-sharedEnd, width).String()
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

const ellipsis = "…"

// excerpt is some of a name's characters.
type excerpt struct {
	name  []rune
	keeps []bool
}

func wordsAt(name []rune, places []int, reach int) excerpt {
	e := excerpt{name, make([]bool, len(name))}
	for _, at := range places {
		e = e.with(wordAt(name, at, reach))
	}
	return e
}

// filled adds the words between two places, last first, for as long as there is room.
func (e excerpt) filled(from, to, width int) excerpt {
	for at := to - 1; at >= from; at-- {
		if e.keeps[at] || isSeparator(e.name[at]) {
			continue
		}
		wider := e.with(wordAt(e.name, at, longestReach))
		if wider.width() > width {
			break
		}
		e = wider
	}
	return e
}

// fitsAnother reports whether the excerpt could as well be of another of the names.
func (e excerpt) fitsAnother(names [][]rune) bool {
	parts := strings.Split(e.String(), ellipsis)
	return len(parts) > 1 && slices.ContainsFunc(names, func(other []rune) bool {
		rest, fits := strings.CutPrefix(string(other), parts[0])
		for i := 1; fits && i < len(parts)-1; i++ {
			_, rest, fits = strings.Cut(rest, parts[i])
		}
		return fits && strings.HasSuffix(rest, parts[len(parts)-1]) && !slices.Equal(other, e.name)
	})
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
			text.WriteString(ellipsis)
		}
	}
	return text.String()
}
