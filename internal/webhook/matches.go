package webhook

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxMatches = 200
	maxEarlier = 30
)

// Push is a ref that a delivery says has moved.
type Push struct {
	Ref string `json:"ref"`
	// Commit is its new tip; empty if it was deleted.
	Commit string `json:"commit,omitempty"`
	// Earlier are up to 30 other commits of the push, if the provider lists them.
	Earlier []string `json:"earlier,omitempty"`
}

// Match is what a delivery meant for one GitRepo.
type Match struct {
	// Repo is "namespace/name".
	Repo string `json:"repo"`
	// Tracks is the ref that it follows. A * stands for a default branch that the delivery does not name.
	Tracks string `json:"tracks"`
	Result string `json:"result"`
}

// Follows reports whether a push to ref concerns the GitRepo.
func (m Match) Follows(ref string) bool {
	return m.Tracks == ref || (m.Tracks == anyBranch && strings.HasPrefix(ref, branchPrefix))
}

// Match finds what the delivery meant for a GitRepo.
func (d Delivery) Match(repo string) (Match, bool) {
	if i := slices.IndexFunc(d.Matches, func(m Match) bool { return m.Repo == repo }); i >= 0 {
		return d.Matches[i], true
	}
	return Match{}, false
}

// Only returns the delivery as if no GitRepos but those of matches were configured.
func (d Delivery) Only(matches []Match) Delivery {
	d.Matches = matches
	d.Repos = nil
	byResult := map[string][]string{}
	var tracked []string
	for _, m := range matches {
		byResult[m.Result] = append(byResult[m.Result], m.Repo)
		tracked = append(tracked, m.Repo+" tracks "+m.Tracks)
	}
	switch {
	case len(byResult[ResultQueued]) > 0:
		d.setOutcome(announced(byResult[ResultQueued], nil))
	case len(byResult[ResultDuplicate]) > 0:
		d.setOutcome(announced(nil, byResult[ResultDuplicate]))
	case len(d.Pushes) > 0: // The answer to any other event names no GitRepo, and so can stay.
		d.setOutcome(ignored("no GitRepo tracks " + summarize(d.Refs) + ": " + summarize(tracked)))
	}
	return d
}

// matchesOf leaves the result of each announced GitRepo empty, for Delivery.with.
func matchesOf(repos []*Repo, p push) []Match {
	commits := p.commits()
	var matches []Match
	for _, repo := range repos[:min(len(repos), maxMatches)] {
		ref, changed := p.followedRef(repo, commits)
		m := Match{Repo: repo.Name, Tracks: clip(ref, maxName)}
		if !changed {
			m.Result = ResultIgnored
		}
		matches = append(matches, m)
	}
	return matches
}

func pushesOf(p push, payload []byte) []Push {
	var pushes []Push
	for _, u := range p.updates[:min(len(p.updates), maxListed)] {
		pushes = append(pushes, Push{Ref: clip(u.ref, maxName), Commit: u.commit})
	}
	// With several refs, providers differ in how they say which commit belongs to which.
	if len(p.updates) == 1 && pushes[0].Commit != "" {
		pushes[0].Earlier = slices.DeleteFunc(listedCommits(payload), func(commit string) bool { return commit == pushes[0].Commit })
	}
	return pushes
}

// listedCommits reads the first commits of a push from any provider's payload.
func listedCommits(payload []byte) (commits []string) {
	add := func(_, commit gjson.Result) bool {
		if id := commitID(cmp.Or(commit.Get("id").Str, commit.Get("hash").Str, commit.Get("commitId").Str)); id != "" {
			commits = append(commits, strings.Clone(id))
		}
		return len(commits) < maxEarlier
	}
	for _, path := range []string{"commits", "resource.commits", "push.changes.0.commits"} {
		if list := view(payload).Get(path); list.IsArray() {
			list.ForEach(add)
			break
		}
	}
	return commits
}

// Commits lists the delivery's commits that start with prefix.
func (d Delivery) Commits(prefix string) []string {
	var commits []string
	for _, p := range d.Pushes {
		commits = append(append(commits, p.Commit), p.Earlier...)
	}
	return slices.DeleteFunc(commits, func(commit string) bool { return !strings.HasPrefix(commit, prefix) })
}
