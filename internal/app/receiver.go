package app

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/pushboat/pushboat/internal/dashboard"
	"github.com/pushboat/pushboat/internal/metrics"
	"github.com/pushboat/pushboat/internal/program"
	"github.com/pushboat/pushboat/internal/server"
	"github.com/pushboat/pushboat/internal/webhook"
)

// DefaultAPIAddress is where the status API listens unless told otherwise.
const DefaultAPIAddress = "127.0.0.1:8081"

// Receiver takes webhooks, and serves the dashboard and the status API on a second port.
type Receiver struct {
	Listen, APIListen      string
	WebhookSecret          string
	PreviousWebhookSecret  string
	APIToken, APIReadToken string
	DashboardURL           string

	login loginFlags
}

// Flags registers the settings, except for DashboardURL, whose flag a worker has too. Listen's present value is its default.
func (r *Receiver) Flags(f *pflag.FlagSet) {
	f.StringVar(&r.Listen, "listen", r.Listen, "address for webhooks")
	f.StringVar(&r.APIListen, "api-listen", DefaultAPIAddress, "address for the dashboard, the status API and metrics")
	f.StringVar(&r.WebhookSecret, "webhook-secret", "", "secret for the GitRepos that name no webhookSecret")
	f.StringVar(&r.PreviousWebhookSecret, "previous-webhook-secret", "", "a second such secret, valid during a rotation")
	f.StringVar(&r.APIToken, "api-token", "", "bearer token that may do everything in the API")
	f.StringVar(&r.APIReadToken, "api-read-token", "", "bearer token that may only read")
	r.login.register(f)
}

func (r *Receiver) secrets() []string {
	return []string{r.WebhookSecret, r.PreviousWebhookSecret, r.APIToken, r.APIReadToken, r.login.secret()}
}

func (r *Receiver) prepare(p *process) ([]func(context.Context) error, error) {
	login, err := r.login.open(r.DashboardURL, p.home != nil)
	if err != nil {
		return nil, err
	}
	authenticates := r.APIToken != "" || r.APIReadToken != "" || p.home != nil || login != nil
	if !authenticates && !server.Loopback(r.APIListen) {
		return nil, fmt.Errorf("--api-listen %s is not a loopback address, so the API needs authentication: set --api-token or --oidc-issuer", r.APIListen)
	}
	hookPort, err := listen("listen", r.Listen)
	if err != nil {
		return nil, err
	}
	apiPort, err := listen("api-listen", r.APIListen)
	if err != nil {
		return nil, err
	}
	hooks := &server.Webhooks{Base: p.Base, Config: p.config, Queue: p.queue, Gathered: p.gathered, Count: p.metrics.Delivery, Global: webhook.Secret{}}
	for key, value := range map[string]string{"token": r.WebhookSecret, "previous-token": r.PreviousWebhookSecret} {
		if value != "" {
			hooks.Global[key] = []byte(value)
		}
	}
	p.metrics.MustRegister(metrics.Installation{Config: p.config, Queue: p.queue, Store: p.store, Gathered: p.gathered})
	api := &server.API{
		Base: p.Base, Config: p.config, Queue: p.queue, Store: p.store, Metrics: p.metrics, Gathered: p.gathered,
		Token: r.APIToken, ReadToken: r.APIReadToken, Login: login, Loopback: server.Loopback(r.APIListen),
	}
	if p.home != nil {
		p.kubernetes.OnlySecret = p.gathered
		if api.Reviewer, err = server.NewReviewer(p.home); err != nil {
			return nil, err
		}
	}
	p.Log.Info("receiver started", "version", program.Version(), "webhooks", "http://"+hookPort.Addr().String()+"/webhook", "api", "http://"+apiPort.Addr().String(),
		"dashboard", "http://"+apiPort.Addr().String()+"/")
	tasks := []func(context.Context) error{
		func(ctx context.Context) error { return p.Serve(ctx, hookPort, hooks.Handler()) },
		func(ctx context.Context) error { return p.Serve(ctx, apiPort, dashboard.Handler(ctx, api)) },
	}
	if login != nil {
		tasks = append(tasks, p.reportLogin(login))
	}
	return tasks, nil
}
