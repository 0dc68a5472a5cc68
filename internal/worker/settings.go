package worker

import (
	"time"

	"github.com/pushboat/pushboat/internal/chartrepo"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/notify"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/report"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/sandbox"
	"github.com/pushboat/pushboat/internal/source"
)

// Settings are an operator's choices.
type Settings struct {
	// Installation is part of the owner's mark on every object.
	Installation string
	// Lease is how long a silent worker keeps its jobs.
	Lease time.Duration
	// DriftInterval is the time between checks of a cluster.
	DriftInterval time.Duration
	Safety        plan.Safety
	// WidenTargets lets overrideTargets reach clusters that the GitRepo does not.
	WidenTargets bool
	// ChartDNS lets charts look up host names.
	ChartDNS bool
}

// Parts are what a worker's handlers are built from.
type Parts struct {
	job.Services
	Config   *config.Live
	Sweeper  *resync.Sweeper
	Git      *source.Git
	Charts   *chartrepo.Downloader
	Renderer *sandbox.Pool
	Clusters *kube.Pool
	// Budget is the worker's memory, and Memory the part of it that jobs claim.
	Budget   memory.Budget
	Memory   *memory.Pool
	Notifier *notify.Notifier
	// Reporter is nil unless the configuration is in Kubernetes.
	Reporter *report.Reporter
}
