package model

import "slices"

// Commit is a commit's place in git's history.
type Commit struct {
	ID string `json:"id"`
	// Parents may hold UnknownParent.
	Parents []string `json:"parents,omitempty"`
	Subject string   `json:"subject,omitempty"`
}

// UnknownParent stands for parents whose ids were not read, or not kept.
const UnknownParent = ""

// The bounds of an Ancestry, which keep it about as small as a GitRepo's history.
const (
	// MaxAncestors bounds the commits that the tips lead to, and maxDropped those that they no longer lead to.
	MaxAncestors = 1000
	maxDropped   = 200
	// MaxParents bounds those of one commit.
	MaxParents = 16
)

// Ancestry is the recent part of a GitRepo's history in git. It is a graph and
// not a list for each tip, so a force push or a pin makes nothing in it untrue.
type Ancestry struct {
	commits []Commit
	index   map[string]int
}

// NewAncestry keeps the commits in their order. Of two with the same id, the first counts.
func NewAncestry(commits ...Commit) Ancestry {
	a := Ancestry{index: make(map[string]int, len(commits))}
	for _, c := range commits {
		if !a.Has(c.ID) {
			a.index[c.ID] = len(a.commits)
			a.commits = append(a.commits, c)
		}
	}
	return a
}

// Commits lists the commits, which the caller must not change.
func (a Ancestry) Commits() []Commit { return a.commits }

// Has reports whether a commit is in the graph.
func (a Ancestry) Has(id string) bool {
	_, ok := a.index[id]
	return ok
}

// Get returns a commit, which is zero if it is not in the graph.
func (a Ancestry) Get(id string) Commit {
	if i, ok := a.index[id]; ok {
		return a.commits[i]
	}
	return Commit{}
}

// HasParentsOf reports whether all of a commit's parents are in the graph.
func (a Ancestry) HasParentsOf(c Commit) bool {
	return !slices.ContainsFunc(c.Parents, func(id string) bool { return !a.Has(id) })
}

// With returns the graph with more commits, which take the place of any that it has.
func (a Ancestry) With(commits ...Commit) Ancestry {
	return NewAncestry(slices.Concat(commits, a.commits)...)
}

// Extend adds a commit that follows from those in the graph, and otherwise returns the graph as it is.
func (a Ancestry) Extend(c Commit) Ancestry {
	if c.ID == "" || a.Has(c.ID) || !a.HasParentsOf(c) {
		return a
	}
	return a.With(c)
}

// Below lists the commits of the graph that the tips lead to, themselves included, nearest first.
func (a Ancestry) Below(tips ...string) []Commit {
	var below []Commit
	seen := map[string]bool{}
	for queue := slices.Clone(tips); len(queue) > 0; queue = queue[1:] {
		if id := queue[0]; a.Has(id) && !seen[id] {
			seen[id] = true
			below = append(below, a.Get(id))
			queue = append(queue, a.Get(id).Parents...)
		}
	}
	return below
}

// Descendants returns the commits that are known to contain a commit, without that commit itself.
func (a Ancestry) Descendants(id string) map[string]bool {
	children := map[string][]string{}
	for _, c := range a.commits {
		for _, parent := range c.Parents {
			children[parent] = append(children[parent], c.ID)
		}
	}
	found := map[string]bool{}
	for queue := slices.Clone(children[id]); len(queue) > 0; queue = queue[1:] {
		if !found[queue[0]] {
			found[queue[0]] = true
			queue = append(queue, children[queue[0]]...)
		}
	}
	return found
}

// Excludes reports whether a tip is known not to contain a commit. Where the graph ends before
// git's history does, that takes the end to lie below the commit, which cannot be its own ancestor.
func (a Ancestry) Excludes(tip, id string) bool {
	older := NewAncestry(a.Below(id)...)
	mayLeadToIt := func(c Commit) bool { return c.ID == id || (!a.HasParentsOf(c) && !older.Has(c.ID)) }
	return a.Has(tip) && !slices.ContainsFunc(a.Below(tip), mayLeadToIt)
}

// Trim keeps the commits nearest to the tips, and then the first of the others.
func (a Ancestry) Trim(tips ...string) Ancestry {
	below := a.Below(tips...)
	current := NewAncestry(below...)
	dropped := slices.DeleteFunc(slices.Clone(a.commits), func(c Commit) bool { return current.Has(c.ID) })
	return NewAncestry(slices.Concat(firstCommits(below, MaxAncestors), firstCommits(dropped, maxDropped))...)
}

// firstCommits cuts a list to n commits, of which the first fifth keep their subjects.
func firstCommits(commits []Commit, n int) []Commit {
	commits = commits[:min(len(commits), n)]
	for i := n / 5; i < len(commits); i++ {
		commits[i].Subject = ""
	}
	return commits
}

// Trace is the result of a GitRepo's last ancestry job, which alone writes it.
type Trace struct {
	// Tips are the commits whose ancestors are stored.
	Tips    []string `json:"tips,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
}
