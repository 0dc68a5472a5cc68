package cause

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/model"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// The statuses in these tests stand in for a kubelet's.
const (
	plainSpec   = `{restartPolicy: Always, containers: [{name: web, image: "web:2", resources: {limits: {memory: 64Mi}}}]}`
	onceSpec    = `{restartPolicy: Never, containers: [{name: web, image: "web:2"}]}`
	initSpec    = `{restartPolicy: Always, initContainers: [{name: setup, image: "setup:1"}], containers: [{name: web, image: "web:2"}]}`
	sidecarSpec = `{restartPolicy: Never, initContainers: [{name: setup, image: "setup:1", restartPolicy: Always}], containers: [{name: web, image: "web:2"}]}`

	exitedWith3 = `{terminated: {exitCode: 3, reason: Error, message: "the end of its log"}}`
	backingOff  = `{waiting: {reason: CrashLoopBackOff, message: "back-off 40s restarting failed container=web pod=web-1_shop(42)"}}`
	justStarted = `{running: {startedAt: "2026-01-01T11:59:50Z"}}`
)

func web(state, last string) string {
	return `containerStatuses: [{name: web, restartCount: 4, state: ` + state + `, lastState: ` + last + `}]`
}

func setup(state, last string) string {
	return `initContainerStatuses: [{name: setup, state: ` + state + `, lastState: ` + last + `}], `
}

func waiting(reason, message string) string {
	return `{waiting: {reason: ` + reason + `, message: '` + message + `'}}`
}

func podFrom(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	must(t, yaml.UnmarshalStrict([]byte(text), &pod))
	return &pod
}

func TestPodsStatusGivesItsReason(t *testing.T) {
	const (
		crashes   = "CrashLoopBackOff: container web keeps ending with exit code 3"
		oom       = `{terminated: {exitCode: 137, reason: OOMKilled}}`
		outOfRoom = "OOMKilled: container web keeps ending with exit code 137: it ran out of memory, with a limit of 64Mi"
		noStart   = `{terminated: {exitCode: 128, reason: StartError, message: "exec: no such file"}}`
		notFound  = "ImagePullBackOff: container web cannot pull the image web:2: not found"
	)
	initializing := web(waiting("PodInitializing", ""), "{}")
	for name, c := range map[string]struct{ spec, status, want string }{
		"a pull fails":                 {plainSpec, web(waiting("ErrImagePull", "not found"), "{}"), notFound},
		"and backs off":                {plainSpec, web(waiting("ImagePullBackOff", `Back-off pulling image "web:2": ErrImagePull: not found`), "{}"), notFound},
		"on a kubelet before 1.32":     {plainSpec, web(waiting("ImagePullBackOff", `Back-off pulling image "web:2"`), "{}"), "ImagePullBackOff: container web cannot pull the image web:2"},
		"an image has a bad name":      {plainSpec, web(waiting("InvalidImageName", "invalid reference"), "{}"), "InvalidImageName: container web cannot use the image web:2: invalid reference"},
		"a crash backs off":            {plainSpec, web(backingOff, exitedWith3), crashes},
		"is tried again":               {plainSpec, web(justStarted, exitedWith3), crashes},
		"and has just ended":           {plainSpec, web(exitedWith3, exitedWith3), crashes},
		"a crash long ago":             {plainSpec, web(`{running: {startedAt: "2026-01-01T11:00:00Z"}}`, exitedWith3), "? NotReady: container web runs, but is not ready"},
		"a server that ends well":      {plainSpec, web(`{terminated: {exitCode: 0, reason: Completed}}`, "{}"), "CrashLoopBackOff: container web keeps ending with exit code 0"},
		"out of memory":                {plainSpec, web(oom, "{}"), outOfRoom},
		"out of memory, backing off":   {plainSpec, web(backingOff, oom), outOfRoom},
		"a command that is missing":    {plainSpec, web(waiting("RunContainerError", "exec"), noStart), "CrashLoopBackOff: container web keeps ending with exit code 128: exec: no such file"},
		"a Secret that is missing":     {plainSpec, web(waiting("CreateContainerConfigError", `secret "db" not found`), "{}"), `CreateContainerConfigError: container web cannot start: secret "db" not found`},
		"an init container crashes":    {initSpec, setup(backingOff, exitedWith3) + initializing, "CrashLoopBackOff: init container setup keeps ending with exit code 3"},
		"or takes long":                {initSpec, setup(justStarted, "{}") + initializing, "? PodInitializing: init container setup is still running"},
		"or has succeeded at last":     {initSpec, setup(`{terminated: {exitCode: 0}}`, exitedWith3) + initializing, "? ContainerCreating: container web has yet to start"},
		"a sidecar crashes":            {sidecarSpec, setup(backingOff, exitedWith3) + initializing, "CrashLoopBackOff: sidecar setup keeps ending with exit code 3"},
		"or is killed after a failure": {sidecarSpec, "phase: Failed, " + setup(`{terminated: {exitCode: 143}}`, "{}") + web(exitedWith3, "{}"), "Error: container web ended with exit code 3"},
		"a Job's pod fails":            {onceSpec, "phase: Failed, " + web(exitedWith3, "{}"), "Error: container web ended with exit code 3"},
		"or succeeds":                  {onceSpec, "phase: Succeeded, " + web(`{terminated: {exitCode: 0}}`, "{}"), ""},
		"evicted":                      {plainSpec, "phase: Failed, reason: Evicted, message: low on memory, " + web(exitedWith3, "{}"), "Evicted: the pod was stopped: low on memory"},
		"no node fits": {
			plainSpec, `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes"}]`,
			"Unschedulable: no node can take the pod: 0/3 nodes are available: 3 Insufficient cpu.",
		},
		"a scheduling gate": {
			`{schedulingGates: [{name: example.com/quota}], containers: []}`, `conditions: [{type: PodScheduled, status: "False", reason: SchedulingGated}]`,
			"SchedulingGated: the pod waits for its scheduling gates: example.com/quota",
		},
		"a readiness gate": {
			`{readinessGates: [{conditionType: example.com/lb}], containers: [{name: web}]}`, `containerStatuses: [{name: web, ready: true, state: ` + justStarted + `}]`,
			"ReadinessGatesNotReady: the pod waits for its readiness gate example.com/lb",
		},
		"ready after a crash": {plainSpec, `conditions: [{type: Ready, status: "True"}], containerStatuses: [{name: web, ready: true, state: ` + justStarted + `, lastState: ` + exitedWith3 + `}]`, ""},
		"no status yet":       {plainSpec, "", "? Pending: the pod has yet to start"},
	} {
		v, unready := judge(podFrom(t, "{spec: "+c.spec+", status: {"+c.status+"}}"), noon)
		var got string
		switch {
		case unready && v.explained():
			got = v.String()
		case unready:
			got = "? " + v.String()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestPodIsBlamedForItsDeletionOnlyOnceThatIsOverdue(t *testing.T) {
	pod := podFrom(t, `{metadata: {deletionTimestamp: "2026-01-01T12:00:00Z", finalizers: [example.com/hold]}}`)
	if v, _ := judge(pod, noon); v.explained() {
		t.Errorf("in its grace period: %v", v)
	}
	if v, _ := judge(pod, noon.Add(time.Hour)); !v.explained() || !strings.Contains(v.Summary, "example.com/hold") {
		t.Errorf("an hour later: %v", v)
	}
}

func TestCauseDoesNotFlapWhenALookSaysLess(t *testing.T) {
	full := model.Problem{Reason: imagePullBackOff, Summary: "web:2", Detail: "not found"}
	other := model.Problem{Reason: imagePullBackOff, Summary: "web:3"}
	for name, c := range map[string]struct {
		found Finding
		ended bool
		want  model.Problem
	}{
		"the back-off has no detail": {found: Finding{Problem: model.Problem{Reason: imagePullBackOff, Summary: "web:2"}}, want: full},
		"the list has failed":        {found: Finding{Incomplete: true}, want: full},
		"a Job has deleted its pods": {ended: true, want: full},
		"another image":              {found: Finding{Problem: other}, want: other},
		"the fault is gone":          {},
	} {
		if got := c.found.After(full, c.ended); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
