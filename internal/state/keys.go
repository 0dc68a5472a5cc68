package state

import (
	"strings"

	"github.com/pushboat/pushboat/internal/model"
)

// JobKind starts the key of a job.
type JobKind string

// The kinds of job.
const (
	FetchJob  JobKind = "fetch"
	PlanJob   JobKind = "plan"
	DeployJob JobKind = "deploy"
	CheckJob  JobKind = "check"
	ReportJob JobKind = "report"
	NotifyJob JobKind = "notify"
	// DescribeJob is queued only while someone looks at a deployment.
	DescribeJob JobKind = "describe"
	AncestryJob JobKind = "ancestry"
	// ControlJob and PreviewJob are calls.
	ControlJob JobKind = "control"
	PreviewJob JobKind = "preview"
)

// FetchKey is the job that reads a GitRepo's ref and bundles.
func FetchKey(repo model.Name) string { return string(FetchJob) + ":" + repo.String() }

// PlanKey is the job that decides which of a GitRepo's bundles go where.
func PlanKey(repo model.Name) string { return string(PlanJob) + ":" + repo.String() }

// DeployKey is the job that makes one deployment match its plan.
func DeployKey(d model.Deployment) string { return string(DeployJob) + ":" + d.String() }

// DescribeKey is the job that reads one deployment's objects for whoever looks at it.
func DescribeKey(d model.Deployment) string { return string(DescribeJob) + ":" + d.String() }

// CheckKey is the job that looks for changes on a Cluster.
func CheckKey(cluster model.Name) string { return string(CheckJob) + ":" + cluster.String() }

// ReportKey is the job that writes to one Kubernetes object, such as one of "gitrepos".
func ReportKey(plural string, name model.Name) string {
	return string(ReportJob) + ":" + plural + "/" + name.String()
}

// NotifyKey is the job that sends a GitRepo's commit statuses and alerts.
func NotifyKey(repo model.Name) string { return string(NotifyJob) + ":" + repo.String() }

// AncestryKey is the job that finds out which commits a GitRepo's tip contains.
func AncestryKey(repo model.Name) string { return string(AncestryJob) + ":" + repo.String() }

// SplitKey returns a job's kind and the name of its subject.
func SplitKey(key string) (JobKind, string) {
	kind, subject, _ := strings.Cut(key, ":")
	return JobKind(kind), subject
}
