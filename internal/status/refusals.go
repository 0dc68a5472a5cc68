package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/webhook"
)

// Refusals counts the webhooks that named a GitRepo's URL and were refused. Anyone may have
// sent them, so they decide no state, and this holds none of their text.
type Refusals struct {
	// Repo is "namespace/name".
	Repo  string    `json:"repo"`
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// refusalsMatter is how long a refusal is pointed out, unless a webhook is accepted sooner.
const refusalsMatter = 7 * 24 * time.Hour

// RefusalsOf counts the recent refusals that followed the GitRepo's last accepted webhook. It returns nil if there are none.
func RefusalsOf(repo model.Name, accepted, now time.Time, deliveries []webhook.Delivery) *Refusals {
	out := Refusals{Repo: repo.String()}
	since := model.Later(accepted, now.Add(-refusalsMatter))
	for _, d := range deliveries {
		if d.Time.After(since) && slices.Contains(d.Claims, out.Repo) {
			out.Count++
			out.Last = model.Later(out.Last, d.Time)
		}
	}
	if out.Count == 0 {
		return nil
	}
	return &out
}

// Headline says how many there are.
func (r Refusals) Headline() string {
	if r.Count == 1 {
		return "1 webhook for the URL of " + r.Repo + " was refused"
	}
	return fmt.Sprintf("%d webhooks for the URL of %s were refused", r.Count, r.Repo)
}

// Advice adds the command that lists them.
func (r Refusals) Advice() string {
	return r.Headline() + ": `pushboat deliveries " + r.Repo + "` says why"
}
