package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// The checks of what happened on the way, where judge looks at where the clusters ended.

func (o *oracle) heard(c claim) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.claims = append(o.claims, c)
}

func (o *oracle) takeClaims() []claim {
	o.mu.Lock()
	defer o.mu.Unlock()
	claims := o.claims
	o.claims = nil
	return claims
}

func (o *oracle) redisLosesData() { o.amnesia.losses = append(o.amnesia.losses, time.Now()) }

// review lists the wrong changes and false claims that it has not listed before.
func (o *oracle) review() []string {
	// The claims come first, so that the timelines have every write that they may rest on.
	claims := o.takeClaims()
	o.reviewed += len(claims)
	var found []string
	for _, c := range o.clusters {
		timelines, err := c.recorded()
		if err != nil {
			return []string{fmt.Sprintf("%s: its changes could not be recorded: %v", c.name, err)}
		}
		pauses := slices.DeleteFunc(slices.Clone(o.pauses), func(p pause) bool { return !p.covers(c.name) })
		problems := o.falseClaims(claims, c.name, timelines)
		for r, t := range timelines {
			problems = append(problems, t.wrongChanges(r, o.tips, pauses)...)
		}
		for _, problem := range problems {
			line := c.name + ": " + problem
			if !o.reported[line] {
				o.reported[line] = true
				found = append(found, line)
			}
		}
	}
	slices.Sort(found)
	return found
}

// falseClaims describes the claims that a cluster refutes. Of those that are alike it takes the first.
func (o *oracle) falseClaims(claims []claim, cluster string, timelines map[ref]timeline) []string {
	var found []string
	seen := map[string]bool{}
	for _, c := range claims {
		if c.cluster != "" && c.cluster != cluster {
			continue
		}
		refutations := []string{"no such commit was pushed"}
		if i := slices.IndexFunc(o.tips, func(t tip) bool { return t.hash == c.commit }); i >= 0 {
			refutations = c.refutations(o.tips[i], timelines, o.amnesia)
		}
		problem := fmt.Sprintf("%s showed Ready for commit %.7s, but %s", c.field, c.commit, strings.Join(refutations, "; "))
		if len(refutations) > 0 && !seen[problem] {
			seen[problem] = true
			found = append(found, fmt.Sprintf("at %s %s", clock(c.to), problem))
		}
	}
	return found
}

func (o *oracle) countChanges() (n int) {
	for _, c := range o.clusters {
		timelines, _ := c.recorded() // review reports the error
		for _, t := range timelines {
			n += len(t)
		}
	}
	return n
}

// countHeldTips counts the tips that a pause had to hold.
func (o *oracle) countHeldTips() (n int) {
	for _, t := range o.tips {
		if slices.ContainsFunc(o.pauses, func(p pause) bool { return p.holds(t, change{arrived: t.pushed}) }) {
			n++
		}
	}
	return n
}
