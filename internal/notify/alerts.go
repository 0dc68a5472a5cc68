package notify

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

// A channel is a format in which failure and recovery are told.
type channel struct {
	name string
	// keys are those that its Secret needs.
	keys    []string
	limits  []state.Window
	request func(secret map[string]string, m message, now time.Time) request
}

// message tells of an event. It is the generic webhook's body.
type message struct {
	ID        string      `json:"id"`
	Event     event       `json:"event"`
	Time      time.Time   `json:"time"`
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	Commit    string      `json:"commit"`
	State     model.State `json:"state"`
	Message   string      `json:"message"`
	URL       string      `json:"url,omitempty"`
}

// alerts is the part of a ledger that is about failure and recovery.
type alerts struct {
	Incident incident `json:"incident"`
	// Doubt means that the ledger may replace one that was lost, so that a
	// failure may have been told already. It lasts while the commit is DoubtAt.
	Doubt   bool   `json:"doubt,omitempty"`
	DoubtAt string `json:"doubtAt,omitempty"`
	// Opening is the message that began the incident, for a channel that is added during it.
	Opening message `json:"opening,omitzero"`
	Webhook outbox  `json:"webhook,omitzero"`
	Slack   outbox  `json:"slack,omitzero"`
}

// outbox is what one channel has yet to be told, oldest first.
type outbox struct {
	// Access is a hash of how it is reached; empty until it is configured.
	Access   string    `json:"access,omitempty"`
	Messages []message `json:"messages,omitempty"`
	// Doubted is the ID of a message that may be a repeat.
	Doubted string         `json:"doubted,omitempty"`
	Failure *model.Failure `json:"failure,omitempty"`
}

// maxOwed keeps the last two incidents for a receiver that is down.
const maxOwed = 4

// repeats is how many messages that may be repeats one address gets.
var repeats = []state.Window{{Span: time.Hour, Limit: 3}}

// alert returns the next request for each channel that is owed one.
func (r *run) alert(ctx context.Context) ([]*post, error) {
	a, settings := &r.ledger.Alerts, r.repo.Spec.Notifications
	if settings.Webhook == nil && settings.Slack == nil {
		*a = alerts{}
		return nil, nil
	}
	news := r.news(r.view.Repo(r.repo, r.config.WebhookSecrets(model.Name{})))
	var posts []*post
	for _, to := range []struct {
		*channel
		receiver *v1alpha1.AlertReceiver
		box      *outbox
	}{{&webhook, settings.Webhook, &a.Webhook}, {&slack, settings.Slack, &a.Slack}} {
		if to.receiver == nil {
			*to.box = outbox{}
			continue
		}
		switch {
		case to.box.Access == "" && a.Incident.Open:
			to.box.add(a.Opening, a.Doubt)
		case news != nil:
			to.box.add(*news, a.Doubt)
		}
		p, err := r.nextAlert(ctx, to.channel, to.receiver.SecretName, to.box)
		if err != nil {
			return nil, err
		}
		if p != nil {
			posts = append(posts, p)
		}
	}
	return posts, nil
}

// news returns the message that the GitRepo's status calls for, or nil.
func (r *run) news(s status.Repo) *message {
	a := &r.ledger.Alerts
	if a.DoubtAt == "" {
		a.DoubtAt = s.Commit
	}
	if s.State == model.Ready || s.Commit != a.DoubtAt {
		a.Doubt = false
	}
	e := a.Incident.observe(s.State, s.Failures, r.now)
	if !a.Incident.Open && !a.Incident.Failing.IsZero() {
		r.due(a.Incident.Failing.Add(sureAfter))
	}
	if e == "" {
		return nil
	}
	m := message{
		ID: rand.Text(), Event: e, Time: r.now.UTC(), Namespace: s.Namespace, Name: s.Name,
		Commit: s.Commit, State: s.State, Message: clip(r.Secrets.Text(s.Message), maxText), URL: r.link(s.Commit),
	}
	if a.Opening = m; e == recovery {
		a.Opening, m.Message = message{}, fmt.Sprintf("%d of %d deployments ready", s.Deployments.Ready, s.Deployments.Desired)
	}
	return &m
}

func (o *outbox) add(m message, doubt bool) {
	if o.Messages = append(o.Messages, m); len(o.Messages) > maxOwed {
		o.Messages = slices.Delete(o.Messages, 0, 2) // two, so that failure and recovery still take turns
	}
	if doubt {
		o.Doubted = m.ID
	}
}

func (r *run) nextAlert(ctx context.Context, c *channel, secretName string, box *outbox) (*post, error) {
	secret, fault := secretOf(r.config, r.repo, secretName, c.keys...)
	address, err := url.Parse(secret["url"])
	if fault == nil && (err != nil || address.Hostname() == "" || (address.Scheme != "https" && address.Scheme != "http")) {
		fault = fmt.Errorf("the key \"url\" of the Secret %s/%s is not an https:// or http:// URL", r.repo.Namespace, secretName)
	}
	budget := budgetOf(c.name, secret["url"])
	if access := model.Hash(budget, budgetOf(c.name, secret["signingKey"]), r.caBundle); access != box.Access {
		box.Access, box.Failure = access, nil
	}
	if fault != nil {
		r.warn(c.name, fault.Error())
		return nil, nil
	}
	if len(box.Messages) > 0 && box.Messages[0].ID == box.Doubted {
		wait, err := r.Store.Spend(ctx, budget+":repeats", box.Doubted, repeats)
		if err != nil {
			return nil, err
		}
		if box.Doubted = ""; wait > 0 {
			r.Log.Warn("left out an alert that may have been sent before Redis lost its data", "gitrepo", r.repo.Key().String(), "channel", c.name)
			box.Messages = box.Messages[1:]
		}
	}
	if len(box.Messages) == 0 || !r.due(retryAt(box.Failure)) {
		return nil, nil
	}
	req := c.request(secret, box.Messages[0], time.Now())
	req.url = secret["url"]
	req.private = true
	req.trust = outbound.Trust{CABundle: r.caBundle}
	return &post{
		request: req, channel: c.name, what: "the " + string(box.Messages[0].Event) + " message", budget: budget, limits: c.limits,
		needed: true, since: box.Messages[0].Time, failure: box.Failure,
		end: func(f *model.Failure, _ bool) {
			if box.Failure = f; f == nil {
				box.Messages = box.Messages[1:]
			}
		},
	}, nil
}
