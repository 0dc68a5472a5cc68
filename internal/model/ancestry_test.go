package model

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestAPartOfTheGraphNeverContradictsTheWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var excluded int
	for range 100 {
		var all []Commit
		for i := range 20 {
			c := Commit{ID: strconv.Itoa(i)}
			for range min(i, 1+random.IntN(2)) {
				c.Parents = append(c.Parents, strconv.Itoa(max(i-1-random.IntN(3), 0)))
			}
			all = append(all, c)
		}
		whole := NewAncestry(all...)
		part := NewAncestry(slices.DeleteFunc(slices.Clone(all), func(Commit) bool { return random.IntN(6) == 0 })...)
		for _, c := range all {
			truly, known := whole.Descendants(c.ID), part.Descendants(c.ID)
			for _, tip := range all {
				contains := truly[tip.ID] || tip.ID == c.ID
				if whole.Excludes(tip.ID, c.ID) == contains || (known[tip.ID] && !contains) || (part.Excludes(tip.ID, c.ID) && contains) {
					t.Fatalf("wrong about %s in %s, with %v of %v", c.ID, tip.ID, part.Commits(), all)
				}
				if part.Excludes(tip.ID, c.ID) {
					excluded++
				}
			}
		}
	}
	if excluded == 0 {
		t.Error("a part never ruled anything out")
	}
}
