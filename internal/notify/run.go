package notify

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

// run is one look at a GitRepo. It makes at most one request for each channel.
type run struct {
	*Notifier
	config   *config.Snapshot
	repo     *config.Repo
	caBundle []byte
	view     status.View
	ledger   ledger
	now      time.Time

	// again is the delay until the next look.
	again    time.Duration
	warnings []string
}

// post is a request that is owed, with what to note of it in the ledger.
type post struct {
	request
	channel, what string
	budget        state.Budget
	limits        []state.Window
	// needed means that it is more than a rewording, and has been owed from since on.
	needed bool
	since  time.Time
	// failure is that of the attempts before.
	failure *model.Failure
	// begin, if set, is called before the ledger is stored and the request made. end gets a nil failure on success.
	begin func()
	end   func(f *model.Failure, refused bool)

	id  string
	err error
}

// look decides what is owed, and sends what the limits allow. save stores the
// ledger first, so that a worker which dies meanwhile leaves no commit unknown.
func (r *run) look(ctx context.Context, save func() error) error {
	owed, err := r.alert(ctx)
	if err != nil {
		return err
	}
	p, err := r.status(ctx)
	if err != nil {
		return err
	}
	if p != nil {
		owed = append(owed, p)
	}
	posts, err := r.admit(ctx, owed)
	if err == nil && len(posts) > 0 {
		err = r.deliver(ctx, posts, save)
	}
	r.warnOfStatuses()
	if f := r.ledger.Alerts.Webhook.Failure; f != nil {
		r.warn(webhook.name, f.Message)
	}
	if f := r.ledger.Alerts.Slack.Failure; f != nil {
		r.warn(slack.name, f.Message)
	}
	return err
}

// admit returns those of the posts for which their budgets have room.
func (r *run) admit(ctx context.Context, owed []*post) (posts []*post, err error) {
	for _, p := range owed {
		p.id = rand.Text()
		wait, err := r.Store.Spend(ctx, p.budget, p.id, p.limits)
		if err != nil {
			return nil, err
		}
		if wait == 0 {
			posts = append(posts, p)
			continue
		}
		// The longer a backlog lasts, the less often its GitRepos ask for a turn.
		waited := max(r.now.Sub(p.since), 0)
		r.again = min(r.again, wait+resync.Jitter(Pace+waited/4))
		if p.needed && p.failure == nil && waited+wait > requestTimeout {
			r.warn(p.channel, p.what+" waits for the rate limit")
		}
	}
	return posts, nil
}

func (r *run) deliver(ctx context.Context, posts []*post, save func() error) error {
	for _, p := range posts {
		if p.begin != nil {
			p.begin()
		}
	}
	if err := save(); err != nil {
		return err
	}
	var sending sync.WaitGroup
	for _, p := range posts {
		sending.Go(func() { p.err = r.send(ctx, p.request) })
	}
	sending.Wait()
	r.again = min(r.again, Pace) // more may be owed
	var errs []error
	for _, p := range posts {
		errs = append(errs, r.conclude(ctx, p))
	}
	return errors.Join(errs...)
}

// conclude notes the outcome of a request, and when to try again.
func (r *run) conclude(ctx context.Context, p *post) error {
	r.Metrics.Notification(p.channel, p.err == nil)
	if p.err == nil {
		p.end(nil, false)
		return nil
	}
	answer, answered := errors.AsType[*answerError](p.err)
	refused := answered && answer.refused()
	limit := r.RetryMax
	if refused {
		limit *= 10 // a change of the settings or the Secret cuts it short
	}
	f := p.failure.Again(model.Condition{State: model.Failed, Message: fmt.Sprintf("cannot send %s, and will retry: %v", p.what, p.err)}, r.now, limit)
	if p.failure == nil || p.failure.Message != f.Message {
		r.Log.Warn("cannot send a notification; retrying", "gitrepo", r.view.Name.String(), "channel", p.channel, "error", p.err)
	}
	p.end(f, refused)
	switch {
	case answered && answer.wait > 0:
		return r.Store.Hold(ctx, p.budget, answer.wait)
	case !answered || answer.code >= http.StatusInternalServerError:
		// Requests that fail in an outage must not use up the rate limit for the time after it.
		return r.Store.Refund(ctx, p.budget, p.id)
	}
	return nil
}

// lookAgainBy has the next look be no later than a time, unless that has passed.
func (r *run) lookAgainBy(at time.Time) {
	if wait := at.Sub(r.now); wait > 0 {
		r.again = min(r.again, wait)
	}
}

func retryAt(f *model.Failure) time.Time {
	if f == nil {
		return time.Time{}
	}
	return f.Retry
}

func (r *run) warn(channel, text string) {
	r.warnings = append(r.warnings, "notifications."+channel+": "+clip(r.Secrets.Text(text), maxText))
}

// link is the commit's page in the dashboard, or the GitRepo's if there is no commit.
func (r *run) link(commit string) string {
	if r.DashboardURL == "" {
		return ""
	}
	page := r.DashboardURL + "/repos/" + r.view.Name.String()
	if commit != "" {
		page += "/commits/" + commit
	}
	return page
}
