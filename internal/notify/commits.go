package notify

import (
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

const (
	// maxPosts is GitHub's limit for a commit and context. The last is kept for when the commit is superseded.
	maxPosts = 1000
	// gracePeriod is how long a commit must be pending again before that replaces
	// a final state, and how long a former tip may wait for its last results.
	gracePeriod = 30 * time.Second
	// maxCommits bounds those that are owed a status, and keptCommits those that are remembered in case they return.
	maxCommits  = 100
	keptCommits = 5
	// giveUpAfter is how long a former tip's status is retried while those of others get through.
	giveUpAfter = 24 * time.Hour
)

// commits is the part of a ledger that is about commit statuses.
type commits struct {
	// Repository, API and Access are hashes of what the commits belong to, where they were posted, and how.
	Repository string `json:"repository,omitempty"`
	API        string `json:"api,omitempty"`
	Access     string `json:"access,omitempty"`
	// Seen is when the newest of the entries became the tip.
	Seen time.Time `json:"seen,omitzero"`
	// Entries are oldest first.
	Entries  []entry   `json:"entries,omitempty"`
	PostedAt time.Time `json:"postedAt,omitzero"`
	// Abandoned is the last commit that never got its last status.
	Abandoned   string    `json:"abandoned,omitempty"`
	AbandonedAt time.Time `json:"abandonedAt,omitzero"`
}

// statusText is the content of a status.
type statusText struct {
	Outcome status.Outcome `json:"outcome,omitempty"`
	Text    string         `json:"text,omitempty"`
}

// entry is one commit's status.
type entry struct {
	Commit string `json:"commit"`
	Ref    string `json:"ref,omitempty"`
	// Want is what it should say, and has had that outcome from Since on. Final is the last Want that was not pending.
	Want  statusText `json:"want"`
	Since time.Time  `json:"since,omitzero"`
	Final statusText `json:"final,omitzero"`
	// Left is when it stopped being the tip. Closed means that Want will not change again.
	Left   time.Time `json:"left,omitzero"`
	Closed bool      `json:"closed,omitempty"`

	// Posted is what the provider shows, unless Unsure: a request that failed may still have arrived.
	Posted   statusText     `json:"posted,omitzero"`
	Unsure   bool           `json:"unsure,omitempty"`
	PostedAt time.Time      `json:"postedAt,omitzero"`
	Posts    int            `json:"posts,omitempty"`
	Failure  *model.Failure `json:"failure,omitempty"`
	// Refused means that the failure needs a person.
	Refused bool `json:"refused,omitempty"`
	// FailsAlone means that it failed again after another commit's status got through.
	FailsAlone bool `json:"doomed,omitempty"`
}

// track adds the tip, the commits that were the tip since the last look, and any that a pin holds back.
func (c *commits) track(source model.Source, held string, events []model.Event) {
	add := func(commit string) {
		e := entry{Commit: commit}
		if i := slices.IndexFunc(c.Entries, func(e entry) bool { return e.Commit == commit }); i >= 0 {
			e = c.Entries[i]
			c.Entries = slices.Delete(c.Entries, i, i+1)
		}
		// GitLab keeps a status for each ref, so one that is under way stays with its own.
		if e.Ref == "" || e.done() {
			e.Ref = source.Ref
		}
		e.Closed = false
		e.Left = time.Time{}
		c.Entries = append(c.Entries, e)
	}
	for _, e := range events {
		becameTip := e.Step == model.Announced || e.Step == model.Polled
		sinceLastLook := !c.Seen.IsZero() && e.Time.After(c.Seen) && e.Time.Before(source.SeenAt)
		if becameTip && sinceLastLook {
			add(e.Commit)
		}
	}
	if held != "" {
		add(held)
	}
	add(source.Commit)
	c.Seen = source.SeenAt
}

// update sets what the commit's status should say. planMoved means that no more of its results are to come.
func (e *entry) update(v status.Verdict, tip string, planMoved bool, now time.Time) {
	want := statusText{v.Outcome, describe(v)}
	heldByPin := v.Outcome == status.Pending && v.Reason == status.Pinned
	if e.Commit != tip && !heldByPin {
		if e.Left.IsZero() {
			e.Left = now
		}
		if (!planMoved || v.Outcome == status.Pending) && now.Sub(e.Left) < gracePeriod {
			return
		}
		e.Closed = true
		switch {
		case isResult(v.Outcome):
		case e.Final.Outcome != "": // The history that showed this outcome may have been lost, or trimmed.
			want = e.Final
		case v.Outcome == status.Pending:
			want = statusText{status.Skipped, "Superseded by " + model.Short(tip)}
		}
	}
	if want.Outcome != e.Want.Outcome {
		e.Since = now
	}
	e.Want = want
	if want.Outcome != status.Pending {
		e.Final = want
	}
}

func isResult(o status.Outcome) bool { return o == status.Succeeded || o == status.Failed }

// describe leads with the count, so that it survives the shortest limit.
func describe(v status.Verdict) string {
	switch {
	case v.Reason == status.Live:
		return v.Clusters.String()
	case v.Clusters.Total == 0 || v.Outcome == status.Succeeded:
		return v.Message
	}
	return v.Clusters.String() + ". " + v.Message
}

// owed reports whether the provider may show another outcome than it should.
func (e *entry) owed() bool {
	return e.Want.Outcome != "" && (e.Unsure || e.Want.Outcome != e.Posted.Outcome)
}

func (e *entry) done() bool { return e.Closed && !e.owed() }

// urgent reports whether a final state is owed, and the provider has not refused it.
func (e *entry) urgent() bool { return e.owed() && e.Want.Outcome != status.Pending && !e.Refused }

func (e *entry) exhausted() bool {
	return e.Posts >= maxPosts || (e.Posts == maxPosts-1 && !e.Closed)
}

func (e *entry) retriedTooLong(now time.Time) bool {
	return e.Failure != nil && e.FailsAlone && now.Sub(e.Failure.Since) > giveUpAfter
}

// next is when the status may be posted, if it has to be. The gaps grow with
// each post, so that a commit which flaps takes weeks to use up its share.
func (e *entry) next() (at time.Time, needed bool) {
	switch {
	case e.exhausted():
		return at, false
	case e.owed() && e.Closed:
	case e.owed():
		at = e.PostedAt.Add(time.Duration(e.Posts*e.Posts) * 10 * time.Millisecond)
		if e.Want.Outcome == status.Pending && isResult(e.Posted.Outcome) {
			at = model.Later(at, e.Since.Add(gracePeriod))
		}
	case e.Want.Text != e.Posted.Text && e.Left.IsZero() && e.Posts < maxPosts/4:
		at = e.PostedAt.Add(time.Duration(e.Posts) * 3 * time.Second)
	default:
		return at, false
	}
	return model.Later(at, retryAt(e.Failure)), true
}

// trim forgets what is done with, and gives up on what cannot be kept or posted.
func (c *commits) trim(now time.Time) {
	drop := func(i int) {
		if e := c.Entries[i]; !e.done() {
			c.Abandoned = e.Commit
			c.AbandonedAt = now
		}
		c.Entries = slices.Delete(c.Entries, i, i+1)
	}
	kept := 0
	for i := len(c.Entries) - 1; i >= 0; i-- {
		e := &c.Entries[i]
		switch {
		case e.done():
			kept++
			if kept > keptCommits {
				drop(i)
			}
		case e.Closed && (e.exhausted() || e.retriedTooLong(now)):
			drop(i)
		}
	}
	// Dropping a commit whose posted status is pending would leave it so for ever, so others go first.
	harmless := func(e entry) bool { return e.done() || (e.Closed && e.Posted.Outcome == "" && !e.Unsure) }
	for len(c.Entries) > maxCommits {
		drop(max(slices.IndexFunc(c.Entries, harmless), 0))
	}
}
