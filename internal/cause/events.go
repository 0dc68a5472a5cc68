package cause

import (
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/model"
)

// This file reads warning events. It makes no request.

const (
	failedCreate = "FailedCreate"
	// eventLife is how long an API server keeps an event, unless it is told otherwise.
	eventLife = time.Hour
)

// subject is an object that events may be about.
type subject struct {
	kind, name string
	uid        types.UID
}

// concerns tells an event about the subject from one about an earlier object of its name.
func (s subject) concerns(e *corev1.Event) bool {
	return s.uid == "" || e.InvolvedObject.UID == "" || e.InvolvedObject.UID == s.uid
}

// lastSeen covers both of Kubernetes' event APIs, which fill different fields.
func lastSeen(e *corev1.Event) time.Time {
	last := model.Later(e.LastTimestamp.Time, e.EventTime.Time)
	if e.Series != nil {
		last = model.Later(last, e.Series.LastObservedTime.Time)
	}
	if last.IsZero() {
		return e.CreationTimestamp.Time
	}
	return last
}

func countOf(e *corev1.Event) int32 {
	if e.Series != nil {
		return e.Series.Count
	}
	return max(e.Count, 1)
}

func newestFirst(a, b corev1.Event) int { return lastSeen(&b).Compare(lastSeen(&a)) }

var probeFailure = regexp.MustCompile(`(?s)(Readiness|Startup|Liveness) probe (?:failed|errored)[^:]*:?\s*(.*)`)

// verdictOfEvents looks among a pod's events, newest first, for one that fits how far
// the pod has got: a volume that once failed to mount does not hold up a container that runs.
func verdictOfEvents(v verdict, events []corev1.Event) (verdict, bool) {
	var found model.Problem
	for _, e := range events {
		p, fits := problemOfEvent(v, e)
		// The kubelet reports its own timeout in turn with the error that says what it waits for.
		vague := strings.HasPrefix(found.Detail, "Unable to attach or mount volumes")
		if fits && (found.Reason == "" || vague) {
			found = p
		}
	}
	v.Problem, v.phase = found, faulty
	return v, found.Reason != ""
}

func problemOfEvent(v verdict, e corev1.Event) (p model.Problem, fits bool) {
	switch e.Reason {
	case "Unhealthy":
		match := probeFailure.FindStringSubmatch(e.Message)
		if match == nil {
			return p, false
		}
		who := "a container"
		if _, name, named := strings.Cut(strings.TrimSuffix(e.InvolvedObject.FieldPath, "}"), "{"); named {
			who = "container " + name
		}
		// A failing liveness probe shows as a restart, and leaves readiness alone.
		fits = v.phase == running && match[1] != "Liveness"
		return model.Problem{Reason: e.Reason, Summary: who + " fails its " + strings.ToLower(match[1]) + " probe", Detail: match[2]}, fits
	case "NodeNotReady":
		return model.Problem{Reason: e.Reason, Summary: "the pod's node is not ready"}, v.container == ""
	case "FailedMount", "FailedAttachVolume", "FailedMapVolume":
		return model.Problem{Reason: e.Reason, Summary: "the pod cannot get a volume", Detail: e.Message}, v.phase == starting
	case "FailedCreatePodSandBox", "NetworkNotReady", "FailedCreatePodContainer", "FailedPrepareDynamicResources":
		return model.Problem{Reason: e.Reason, Summary: "the node cannot set the pod up", Detail: e.Message}, v.phase == starting
	}
	return p, false
}

// refusalPrefix is what controllers and the API server put before the cause of a refusal. It names the pod, which differs with each try.
var refusalPrefix = regexp.MustCompile(`^(\(combined from similar events\): )?(Error creating: |[Cc]reate Pod \S+ in StatefulSet \S+ failed error: )?([Pp]ods? "[^"]*" is (forbidden|invalid): )?`)

// refusal describes the API server's refusal to create a pod.
func refusal(message string) model.Problem {
	return model.Problem{Reason: failedCreate, Summary: "the cluster refuses to create a pod", Detail: refusalPrefix.ReplaceAllString(message, "")}
}
