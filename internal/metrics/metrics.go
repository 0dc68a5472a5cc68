// Package metrics exposes Pushboat's work to Prometheus. No label holds a name
// that a user chose, so the number of series is fixed.
package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/webhook"
)

// Metrics holds one process's series.
type Metrics struct {
	*prometheus.Registry
	deliveries *prometheus.CounterVec
	jobs       *prometheus.HistogramVec
	failures   *prometheus.CounterVec
	notices    *prometheus.CounterVec
	ready      prometheus.Histogram
	noticed    prometheus.Counter
	watched    prometheus.Gauge
}

// New returns the counters of this process, with those of the Go runtime.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	m := &Metrics{
		Registry: registry,
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "pushboat_job_failures_total", Help: "Jobs that failed and will be retried, by kind.",
		}, []string{"kind"}),
		notices: with.NewCounterVec(prometheus.CounterOpts{
			Name: "pushboat_notifications_total", Help: "Requests for commit statuses and alerts, by channel and result.",
		}, []string{"channel", "result"}),
		noticed: with.NewCounter(prometheus.CounterOpts{
			Name: "pushboat_watch_changes_total", Help: "Deploy jobs that were queued because a watch saw a change.",
		}),
		watched: with.NewGauge(prometheus.GaugeOpts{Name: "pushboat_watched_clusters", Help: "Clusters that this worker watches."}),
		ready: with.NewHistogram(prometheus.HistogramOpts{
			Name: "pushboat_push_to_ready_seconds", Help: "Time from first hearing of a commit until it is ready everywhere.",
			Buckets: prometheus.ExponentialBuckets(0.25, 2, 14),
		}),
		deliveries: with.NewCounterVec(prometheus.CounterOpts{
			Name: "pushboat_deliveries_total", Help: "Webhook deliveries, by provider and result.",
		}, []string{"provider", "result"}),
		jobs: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "pushboat_job_duration_seconds", Help: "How long jobs ran, by kind.",
			Buckets: prometheus.ExponentialBuckets(0.005, 3, 11),
		}, []string{"kind"}),
	}
	for _, kind := range []state.JobKind{state.FetchJob, state.PlanJob, state.DeployJob, state.CheckJob} {
		m.failures.WithLabelValues(string(kind)) // a counter that starts at zero shows its first rise
	}
	return m
}

// Failure counts a job that will be retried.
func (m *Metrics) Failure(kind state.JobKind) { m.failures.WithLabelValues(string(kind)).Inc() }

// Notification counts a request for a commit status or an alert.
func (m *Metrics) Notification(channel string, sent bool) {
	result := "failed"
	if sent {
		result = "sent"
	}
	m.notices.WithLabelValues(channel, result).Inc()
}

// Ready records how long a commit took to be ready everywhere.
func (m *Metrics) Ready(took time.Duration) { m.ready.Observe(took.Seconds()) }

// Noticed counts the jobs that a watch has queued.
func (m *Metrics) Noticed(jobs int) { m.noticed.Add(float64(jobs)) }

// Watched records how many Clusters this worker watches.
func (m *Metrics) Watched(clusters int) { m.watched.Set(float64(clusters)) }

// Delivery counts a webhook delivery.
func (m *Metrics) Delivery(d webhook.Delivery) {
	m.deliveries.WithLabelValues(d.Provider, d.Result).Inc()
}

// Job records how long a job ran.
func (m *Metrics) Job(kind state.JobKind, took time.Duration) {
	m.jobs.WithLabelValues(string(kind)).Observe(took.Seconds())
}

// Memory adds a worker's limit, and how each of its pools stands.
func (m *Metrics) Memory(limit int64, pools map[string]*memory.Pool) {
	with := promauto.With(m.Registry)
	with.NewGauge(prometheus.GaugeOpts{
		Name: "pushboat_memory_limit_bytes", Help: "The most that this worker and its rendering processes take together.",
	}).Set(float64(limit))
	for name, pool := range pools {
		gauge := func(metric, help string, read func(memory.Usage) int64) {
			options := prometheus.GaugeOpts{Name: metric, Help: help, ConstLabels: prometheus.Labels{"pool": name}}
			with.NewGaugeFunc(options, func() float64 { return float64(read(pool.Usage())) })
		}
		gauge("pushboat_memory_pool_bytes", "The memory that jobs, or renders, may claim.", func(u memory.Usage) int64 { return u.Size })
		gauge("pushboat_memory_claimed_bytes", "The memory that they have claimed.", func(u memory.Usage) int64 { return u.Claimed })
		gauge("pushboat_memory_waiting", "How many of them wait for memory.", func(u memory.Usage) int64 { return int64(u.Waiting) })
	}
}

// Installation reads the state of the whole installation from Redis at each
// scrape, so every process that serves it gives the same values.
type Installation struct {
	Config *config.Live
	Queue  *queue.Queue
	Store  *state.Store
	// Gathered is as for config.Snapshot.WebhookSecrets.
	Gathered model.Name
}

var (
	upDesc          = prometheus.NewDesc("pushboat_redis_up", "Whether Redis could be read for this scrape.", nil, nil)
	waitingDesc     = prometheus.NewDesc("pushboat_queue_waiting", "Jobs waiting, by lane.", []string{"lane"}, nil)
	oldestDesc      = prometheus.NewDesc("pushboat_queue_oldest_seconds", "Age of the oldest waiting job, by lane.", []string{"lane"}, nil)
	runningDesc     = prometheus.NewDesc("pushboat_queue_running", "Jobs running, by lane.", []string{"lane"}, nil)
	reposDesc       = prometheus.NewDesc("pushboat_gitrepos", "GitRepos, by state.", []string{"state"}, nil)
	deploymentsDesc = prometheus.NewDesc("pushboat_deployments", "Desired deployments, by state.", []string{"state"}, nil)
	overdueDesc     = prometheus.NewDesc("pushboat_polls_overdue", "GitRepos whose poll is overdue.", nil, nil)
	missedDesc      = prometheus.NewDesc("pushboat_webhooks_missed", "GitRepos whose webhooks have stopped arriving.", nil, nil)
)

// Describe implements prometheus.Collector.
func (Installation) Describe(descs chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{upDesc, waitingDesc, oldestDesc, runningDesc, reposDesc, deploymentsDesc, overdueDesc, missedDesc} {
		descs <- d
	}
}

// Collect implements prometheus.Collector.
func (in Installation) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Second)
	defer cancel()
	snapshot := in.Config.Current()
	if snapshot == nil {
		return
	}
	repos, deployments, overdue, missed := map[model.State]int{}, map[model.State]int{}, 0, 0
	depths, err := in.Queue.Depths(ctx)
	if err == nil {
		err = status.Each(ctx, in.Store, snapshot.RepoNames(), func(v status.View) {
			r := v.Repo(snapshot.Repo(v.Name), snapshot.WebhookSecrets(in.Gathered))
			repos[r.State]++
			for s, n := range r.Deployments.States {
				deployments[s] += n
			}
			if r.PollOverdue {
				overdue++
			}
			if r.WebhooksMissed {
				missed++
			}
		})
	}
	if err != nil {
		gauge(upDesc, 0)
		return
	}
	gauge(upDesc, 1)
	for _, d := range depths {
		gauge(waitingDesc, int(d.Waiting), string(d.Lane))
		metrics <- prometheus.MustNewConstMetric(oldestDesc, prometheus.GaugeValue, d.Oldest.Seconds(), string(d.Lane))
		gauge(runningDesc, int(d.Running), string(d.Lane))
	}
	for _, s := range model.States() {
		gauge(reposDesc, repos[s], string(s))
		gauge(deploymentsDesc, deployments[s], string(s))
	}
	gauge(overdueDesc, overdue)
	gauge(missedDesc, missed)
}
