package status

import (
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// Queue is the work under way. Lanes, Throughput and Workers describe the whole
// installation; the jobs are those of the namespaces that the caller may read.
type Queue struct {
	Lanes []Lane `json:"lanes"`
	// Throughput counts the jobs that ended in each IntervalSeconds of the last half hour, oldest first.
	Throughput      []queue.Count `json:"throughput"`
	IntervalSeconds int           `json:"intervalSeconds"`
	// Running are the oldest jobs at work, and MoreRunning counts the rest.
	Running     []RunningJob `json:"running"`
	MoreRunning int          `json:"moreRunning"`
	// Retrying are the first jobs whose last run failed, and MoreRetrying counts the rest.
	Retrying     []RetryingJob `json:"retrying"`
	MoreRetrying int           `json:"moreRetrying"`
	Workers      []Worker      `json:"workers"`
}

// Lane is the load of one stream.
type Lane struct {
	Name    queue.Lane `json:"name"`
	Waiting int64      `json:"waiting"`
	Running int64      `json:"running"`
	// OldestSeconds is how long the first waiting job has waited.
	OldestSeconds float64 `json:"oldestSeconds"`
}

// RunningJob is a job at work, as its worker last reported.
type RunningJob struct {
	Job        string     `json:"job"`
	Namespace  string     `json:"namespace"`
	Lane       queue.Lane `json:"lane"`
	Worker     string     `json:"worker"`
	Started    time.Time  `json:"started"`
	AgeSeconds float64    `json:"ageSeconds"`
}

// RetryingJob is a job whose last run failed.
type RetryingJob struct {
	Job       string      `json:"job"`
	Namespace string      `json:"namespace"`
	State     model.State `json:"state"`
	Error     string      `json:"error"`
	Failures  int         `json:"failures"`
	Since     time.Time   `json:"since"`
	NextRetry time.Time   `json:"nextRetry"`
}

// Worker is a process that runs jobs. One that shuts down leaves the list at once, and a silent one after ten minutes.
type Worker struct {
	Name     string    `json:"name"`
	Started  time.Time `json:"started"`
	LastSeen time.Time `json:"lastSeen"`
	Running  int       `json:"running"`
	// Silent means that it has died, hangs, or cannot reach Redis.
	Silent bool `json:"silent"`
}

// RetryRequest names a job of Queue.Retrying.
type RetryRequest struct {
	Job string `json:"job"`
	// Expect is that of the retry's question.
	Expect string `json:"expect,omitempty"`
}

// Retried is the answer to a RetryRequest. Its NextRetry is when the job will run.
type Retried struct {
	RetryingJob
	// Notes say why that is not now.
	Notes []string `json:"notes,omitempty"`
	// Already says who has just asked for the same, if the request's Expect shows it to be a repeat.
	Already string `json:"already,omitempty"`
}
