package webhook

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// The values of a reply's "result" and of Delivery.Result.
const (
	ResultQueued    = "queued"    // 202
	ResultDuplicate = "duplicate" // 200
	ResultIgnored   = "ignored"   // 200
	ResultRefused   = "refused"   // 4xx
	ResultFailed    = "failed"    // 503
)

// Results lists every result, worst first.
func Results() []string {
	return []string{ResultFailed, ResultRefused, ResultIgnored, ResultDuplicate, ResultQueued}
}

// Bounds on a Delivery, which anyone who can reach the port may cause.
const (
	maxName   = 256
	maxReason = 1024
	maxListed = 20
)

// Delivery is one entry of the delivery log. It holds no secret and no URL
// credentials. Texts are cut to a bounded length, and lists to 20 items. Unless
// Verified is set, ID, Event and URL are only what the sender claimed.
type Delivery struct {
	Time     time.Time `json:"time"`
	Provider string    `json:"provider,omitempty"`
	ID       string    `json:"id,omitempty"`
	Event    string    `json:"event,omitempty"`
	URL      string    `json:"url,omitempty"`
	Refs     []string  `json:"refs,omitempty"`
	Status   int       `json:"status"`
	Result   string    `json:"result"`
	Reason   string    `json:"reason"`
	Repos    []string  `json:"repos,omitempty"`
	Verified bool      `json:"verified"`
	// Pushes are the refs that moved. Matches are the first 200 GitRepos that use the repository and whose secret verified it.
	Pushes  []Push  `json:"pushes,omitempty"`
	Matches []Match `json:"matches,omitempty"`
	// Claims are the first 200 GitRepos that use the repository, if no secret verified it.
	Claims []string `json:"claims,omitempty"`
}

// Concerns lists the GitRepos that the delivery was for, or claimed to be for.
func (d Delivery) Concerns() []string {
	repos := slices.Clone(d.Claims)
	for _, m := range d.Matches {
		repos = append(repos, m.Repo)
	}
	return repos
}

func (d *Delivery) setOutcome(out outcome) {
	d.Status, d.Result, d.Reason = out.status, out.Result, out.Reason
	d.Repos = clipAll(out.Repos, maxListed)
}

// with completes d and applies the bounds.
func (d Delivery) with(out outcome) Delivery {
	d.setOutcome(out)
	if out.private != "" {
		d.Reason += " (" + out.private + ")"
	}
	d.Reason = clip(d.Reason, maxReason)
	d.ID, d.Event, d.URL = clip(d.ID, maxName), clip(d.Event, maxName), clip(d.URL, maxName)
	d.Refs, d.Claims = clipAll(d.Refs, maxListed), out.claims
	for i, m := range d.Matches {
		switch {
		case m.Result == ResultIgnored:
		case out.Result == ResultQueued && !slices.Contains(out.Repos, m.Repo):
			d.Matches[i].Result = ResultDuplicate
		default:
			d.Matches[i].Result = out.Result
		}
	}
	return d
}

// Reply is the body of the answer to a delivery.
type Reply struct {
	Result string   `json:"result"`
	Reason string   `json:"reason"`
	Repos  []string `json:"repos"`
}

// outcome is the answer to a delivery.
type outcome struct {
	Reply

	status int
	// private and claims are for the delivery log alone: they would tell a stranger which
	// repositories are configured.
	private    string
	claims     []string
	bodyUnread bool
}

func ignored(reason string) outcome {
	return outcome{status: http.StatusOK, Reply: Reply{Result: ResultIgnored, Reason: clip(reason, maxReason)}}
}

func refused(status int, reason string) outcome {
	return outcome{status: status, Reply: Reply{Result: ResultRefused, Reason: clip(reason, maxReason)}}
}

func unavailable(reason string) outcome {
	return outcome{status: http.StatusServiceUnavailable, Reply: Reply{Result: ResultFailed, Reason: clip(reason, maxReason)}}
}

func malformed(p *provider, err error) outcome {
	return refused(http.StatusBadRequest, "malformed "+p.name+" payload: "+err.Error())
}

func unread(err error) outcome {
	var out outcome
	switch {
	case errors.Is(err, errTooLarge):
		out = refused(http.StatusRequestEntityTooLarge, err.Error())
	case errors.Is(err, errBusy):
		out = unavailable(err.Error())
	default:
		out = refused(http.StatusBadRequest, "unreadable body: "+err.Error())
	}
	out.bodyUnread = true
	return out
}

// clip returns a printable copy of s, of at most limit bytes.
func clip(s string, limit int) string {
	const ellipsis = "…"
	var b strings.Builder
	for _, r := range s {
		if !unicode.IsPrint(r) {
			r = ' '
		}
		if b.Len()+utf8.RuneLen(r) > limit-len(ellipsis) {
			return b.String() + ellipsis
		}
		b.WriteRune(r)
	}
	return b.String()
}

func clipAll(items []string, limit int) []string {
	var clipped []string
	for _, item := range items[:min(len(items), limit)] {
		clipped = append(clipped, clip(item, maxName))
	}
	return clipped
}
