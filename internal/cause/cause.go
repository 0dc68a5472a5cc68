// Package cause finds out why an object is not ready, from its pods' statuses and from warning events.
//
// It only reads, as whoever the context names, and never reads logs. Nothing here fails:
// what cannot be read becomes a note.
package cause

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

const (
	// timeout bounds all the requests about one object.
	timeout = 5 * time.Second
	// A Diagnosis shows maxPods pods and maxEvents events. It reads the events of the first podsWithEvents.
	maxPods        = 5
	maxEvents      = 10
	podsWithEvents = 2
)

// Finder looks for causes in one cluster.
type Finder struct {
	Client *kube.Client
	// Redact masks secrets. All text from the cluster passes through it before it is shortened.
	Redact func(string) string
}

// Finding is the short answer to why an object is not ready.
type Finding struct {
	// Problem is zero if nothing is known to be wrong, as while pods start.
	Problem model.Problem
	// Note says what could not be read. Incomplete means that another try may be able to.
	Note       string
	Incomplete bool
}

// After returns the problem, or the one that an earlier look found if this look says less of the same fault. The
// kubelet may leave out a registry's answer while it backs off, and a Job that has ended may have deleted its pods.
func (f Finding) After(earlier model.Problem, ended bool) model.Problem {
	p := f.Problem
	lostDetail := p.Reason == earlier.Reason && p.Summary == earlier.Summary && p.Detail == ""
	lostPods := p.Reason == "" && (f.Incomplete || ended)
	if lostDetail || lostPods {
		return earlier
	}
	return p
}

// MayExplain reports whether Find may make a request for an object, or find anything.
func MayExplain(live *unstructured.Unstructured) bool {
	w := workloadOf(live)
	return w.selector != "" || w.is("Pod") || w.mayBeExplainedByEvents(census{})
}

// Find returns the likeliest cause, with as few requests as it can: one list of
// pods, and one of events only if the statuses explain nothing.
func (f Finder) Find(ctx context.Context, live *unstructured.Unstructured) Finding {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s := f.newSearch(live)
	found := Finding{Problem: s.problem(ctx), Incomplete: s.incomplete}
	if len(s.notes) > 0 {
		found.Note = s.notes[0]
	}
	return found
}

// Diagnose returns Find's cause with the unready pods and the recent warning events.
// It makes one list of pods for each 250, up to four, and at most seven lists of events.
func (f Finder) Diagnose(ctx context.Context, live *unstructured.Unstructured) model.Diagnosis {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s := f.newSearch(live)
	d := model.Diagnosis{Problem: s.problem(ctx)}

	pods := eachReasonFirst(s.pods(ctx).unready)
	d.MorePods = max(len(pods)-maxPods, 0)
	for i, p := range pods[:min(len(pods), maxPods)] {
		if i < podsWithEvents {
			p = s.withEvents(ctx, p)
		}
		d.Pods = append(d.Pods, s.describePod(p))
	}

	var events []corev1.Event
	for _, about := range s.subjects(pods) {
		events = append(events, s.events(ctx, about)...)
	}
	slices.SortStableFunc(events, newestFirst)
	for _, e := range events[:min(len(events), maxEvents)] {
		d.Events = append(d.Events, s.describeEvent(e))
	}
	d.Notes = s.notes
	return d
}

// search is one look at one object. It makes no request twice.
type search struct {
	Finder
	workload workload
	now      time.Time

	census      *census
	eventsAbout map[subject][]corev1.Event
	// forbidden holds the resources that the account may not list.
	forbidden  map[string]bool
	notes      []string
	incomplete bool
}

func (f Finder) newSearch(live *unstructured.Unstructured) *search {
	return &search{
		Finder: f, workload: workloadOf(live), now: time.Now(),
		eventsAbout: map[subject][]corev1.Event{}, forbidden: map[string]bool{},
	}
}

// problem tries the sources of a cause, the cheapest and surest first.
func (s *search) problem(ctx context.Context) model.Problem {
	w := s.workload
	if w.GetDeletionTimestamp() != nil {
		return model.Problem{}
	}
	if refusal, refused := w.replicaFailure(); refused {
		return s.clean(refusal, nil)
	}
	pods := s.pods(ctx)
	if len(pods.unready) > 0 {
		if p := s.withEvents(ctx, pods.unready[0]); p.explained() {
			return s.clean(p.problem(), p.aliases)
		}
	}
	if w.mayBeExplainedByEvents(pods) {
		return s.clean(w.problemInEvents(s.events(ctx, w.subject()), pods), nil)
	}
	return model.Problem{}
}

// withEvents asks a pod's events for the cause that its status does not give.
func (s *search) withEvents(ctx context.Context, p unreadyPod) unreadyPod {
	if p.explained() || p.terminating {
		return p
	}
	if v, found := verdictOfEvents(p.verdict, s.events(ctx, p.subject)); found {
		p.verdict = v
	}
	return p
}

// subjects lists the objects whose events may bear on the workload.
func (s *search) subjects(pods []unreadyPod) []subject {
	all := []subject{s.workload.subject()}
	if name := s.workload.newestReplicaSet(); name != "" {
		all = append(all, subject{kind: "ReplicaSet", name: name})
	}
	for _, p := range pods[:min(len(pods), podsWithEvents)] {
		if !slices.Contains(all, p.subject) {
			all = append(all, p.subject)
		}
	}
	if len(pods) > 0 && pods[0].Reason == unschedulable {
		const maxClaims = 3
		for _, claim := range pods[0].claims[:min(len(pods[0].claims), maxClaims)] {
			all = append(all, subject{kind: "PersistentVolumeClaim", name: claim})
		}
	}
	return all
}
