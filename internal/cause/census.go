package cause

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pushboat/pushboat/internal/model"
)

// census is what is kept of a workload's pods.
type census struct {
	// unready is sorted, the pod that most likely holds the workload up first.
	unready []unreadyPod
	// alive counts the pods that have not ended, and lastCreated is when the youngest was made.
	alive       int64
	lastCreated time.Time
	// partial means that there are more pods than were looked at.
	partial bool
}

// unreadyPod is one pod with its verdict.
type unreadyPod struct {
	verdict
	subject subject
	created time.Time
	// aliases are its name and addresses, which a Problem leaves out.
	aliases []string
	claims  []string

	outdated, ended, terminating bool
	// otherImages is set if nothing but its images can tell the pod's revision, and they are not the template's.
	otherImages bool
}

func (p unreadyPod) problem() model.Problem {
	problem := p.Problem
	if p.outdated {
		problem.Summary = "in a pod of an earlier revision, " + problem.Summary
	}
	return problem
}

// counter builds a census from one pod at a time.
type counter struct {
	workload workload
	now      time.Time

	census
	// templateRuns means that some pod has the template's images, so no webhook rewrites them.
	templateRuns bool
}

func newCounter(w workload, now time.Time) *counter { return &counter{workload: w, now: now} }

func (c *counter) add(pod *corev1.Pod) {
	w := c.workload
	ended := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	if !ended {
		c.alive++
	}
	c.lastCreated = model.Later(c.lastCreated, pod.CreationTimestamp.Time)
	hasTemplateImages := w.hasTemplateImages(pod)
	c.templateRuns = c.templateRuns || hasTemplateImages

	v, unready := judge(pod, c.now)
	// An evicted pod stays until it is collected, long after another has taken its place.
	replaced := ended && !w.is("Pod", job) && c.now.Sub(lastChange(pod)) > recently
	if !unready || replaced {
		return
	}
	newest, known := w.isNewest(pod)
	p := unreadyPod{
		verdict: v, subject: subject{kind: "Pod", name: pod.Name, uid: pod.UID}, created: pod.CreationTimestamp.Time,
		outdated: known && !newest, otherImages: !known && !hasTemplateImages, ended: ended, terminating: pod.DeletionTimestamp != nil,
	}
	if !w.is("Pod") {
		p.aliases = []string{string(pod.UID), pod.Name}
	}
	if pod.Status.PodIP != "" {
		p.aliases = append(p.aliases, pod.Status.PodIP)
	}
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			p.claims = append(p.claims, claim.ClaimName)
		}
	}
	c.unready = append(c.unready, p)
}

// hasCause reports whether a pod that is surely of the newest revision explains itself.
func (c *counter) hasCause() bool {
	return slices.ContainsFunc(c.unready, func(p unreadyPod) bool { return p.explained() && !p.outdated && !p.otherImages && !p.ended })
}

func (c *counter) result() census {
	imagesTell := c.templateRuns || c.workload.statusIsStale()
	for i, p := range c.unready {
		c.unready[i].outdated = p.outdated || (p.otherImages && imagesTell)
	}
	slices.SortFunc(c.unready, likeliestFirst)
	return c.census
}

// likeliestFirst orders pods by how likely they are to hold their workload up. A pod of the newest revision that
// is merely starting comes before a broken one of an earlier revision, whose fault a push may just have fixed.
func likeliestFirst(a, b unreadyPod) int {
	return cmp.Or(
		falseFirst(a.terminating, b.terminating),
		falseFirst(a.outdated, b.outdated),
		falseFirst(!a.explained(), !b.explained()),
		falseFirst(a.ended, b.ended),
		byAge(a, b),
		cmp.Compare(a.subject.name, b.subject.name),
	)
}

// eachReasonFirst moves the first pod with each reason to the front, so that many pods with one fault hide no other.
func eachReasonFirst(pods []unreadyPod) []unreadyPod {
	var first, rest []unreadyPod
	seen := map[string]bool{}
	for _, p := range pods {
		if seen[p.Reason] {
			rest = append(rest, p)
		} else {
			first = append(first, p)
		}
		seen[p.Reason] = true
	}
	return append(first, rest...)
}

// byAge prefers the youngest pod that explains itself, as the latest try. Of the others, the oldest is the likeliest to have events.
func byAge(a, b unreadyPod) int {
	if a.explained() {
		return b.created.Compare(a.created)
	}
	return a.created.Compare(b.created)
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// lastChange is when a pod's status last moved.
func lastChange(pod *corev1.Pod) time.Time {
	last := pod.CreationTimestamp.Time
	for _, c := range pod.Status.Conditions {
		last = model.Later(last, c.LastTransitionTime.Time)
	}
	return last
}
