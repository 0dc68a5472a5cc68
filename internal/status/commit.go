package status

import (
	"errors"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/webhook"
)

// Commit is a Verdict with what led to it.
type Commit struct {
	Verdict
	// Events are those of its latest turn as the tip, oldest first.
	Events []model.Event `json:"events"`
	// Rollouts are set for the commit that is being deployed.
	Rollouts []model.Rollout `json:"rollouts,omitempty"`
}

// Commit takes the same arguments as Verdict.
func (v View) Commit(repo *config.Repo, commit string, events []model.Event, deliveries []webhook.Delivery) Commit {
	out := Commit{Verdict: v.Verdict(repo, commit, events, deliveries), Events: []model.Event{}}
	timelines := Timelines(events)
	if i := slices.IndexFunc(timelines, func(t Timeline) bool { return t.Commit == commit }); i >= 0 {
		out.Events = timelines[i].Events
	}
	if out.Clusters.Total > 0 {
		out.Rollouts = v.State.Plan.Rollouts
	}
	return out
}

// Whereabouts is where a commit is in each GitRepo that it concerns.
type Whereabouts struct {
	// Commit is in full if any GitRepo knows it.
	Commit string `json:"commit"`
	// Outcome, Reason and Message are those of the worst GitRepo, whichever page of Items it is on.
	Outcome Outcome  `json:"outcome"`
	Reason  Reason   `json:"reason"`
	Message string   `json:"message"`
	Items   []Commit `json:"items"`
	Next    string   `json:"next"`
}

// Locate sums up a commit's items.
func Locate(commit string, items []Commit, next string) Whereabouts {
	if len(items) == 0 {
		return Whereabouts{
			Commit: commit, Outcome: Pending, Reason: NotSeen, Items: []Commit{},
			Message: "Not seen yet: no webhook has announced it, and no poll has found it as the tip of a GitRepo that you may read",
		}
	}
	worst := slices.MinFunc(items, func(a, b Commit) int {
		return slices.Index(Outcomes(), a.Outcome) - slices.Index(Outcomes(), b.Outcome)
	})
	return Whereabouts{Commit: commit, Outcome: worst.Outcome, Reason: worst.Reason, Message: worst.Message, Items: items, Next: next}
}

// ParseHash accepts a commit's hash or its start, in either case.
func ParseHash(text string) (string, error) {
	text = strings.ToLower(text)
	if len(text) < 4 || len(text) > 64 || strings.Trim(text, "0123456789abcdef") != "" {
		return "", errors.New("a commit is given by 4 to 64 hexadecimal digits of its hash")
	}
	return text, nil
}
