package health

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// object reads the fields of a YAML flow mapping, with whole numbers as int64, as a client does.
func object(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &u.Object); err != nil {
		t.Fatal(err)
	}
	return u
}

const (
	second      = "metadata: {name: web, generation: 2}, "
	deployment  = second + "apiVersion: apps/v1, kind: Deployment, spec: {replicas: 3, progressDeadlineSeconds: 600}, "
	statefulSet = second + "apiVersion: apps/v1, kind: StatefulSet, "
	daemonSet   = second + "apiVersion: apps/v1, kind: DaemonSet, "
	batchJob    = second + "apiVersion: batch/v1, kind: Job, "
	pod         = "apiVersion: v1, kind: Pod, "
	widget      = second + "apiVersion: example.com/v1, kind: Widget, "

	allThree  = "observedGeneration: 2, replicas: 3, updatedReplicas: 3, readyReplicas: 3, availableReplicas: 3, "
	rolledOut = "conditions: [{type: Available, status: 'True'}, {type: Progressing, status: 'True', reason: NewReplicaSetAvailable}]"
	deadline  = "conditions: [{type: Available, status: 'True'}, {type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]"
	jobFailed = batchJob + "status: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}"
	onDelete  = "spec: {replicas: 2, updateStrategy: {type: OnDelete}}, "
)

func judge(t *testing.T, fields string, ignore ...map[string]string) string {
	t.Helper()
	c := Of(object(t, fields), ignore)
	return join(string(c.State), c.Message)
}

func TestReadinessSaysWhatItWaitsFor(t *testing.T) {
	for _, c := range []struct{ fields, want string }{
		{"apiVersion: v1, kind: ConfigMap", "Ready"},
		{"apiVersion: v1, kind: ConfigMap, metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}", "Progressing: is being deleted"},
		{"apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Pending}", "Progressing: PVC is not Bound. phase: Pending"},
		{second + "apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, status: {observedGeneration: 1}", "Ready"},

		{deployment, "Progressing: 0 of 3 updated"},
		{deployment + "status: {" + allThree + rolledOut + "}", "Ready"},
		{deployment + "status: {observedGeneration: 1, replicas: 3, updatedReplicas: 3, " + deadline + "}", "Progressing: 0 of 3 updated"},
		{deployment + "status: {observedGeneration: 2, replicas: 4, updatedReplicas: 1, readyReplicas: 3}", "Progressing: 1 of 3 updated"},
		{deployment + "status: {observedGeneration: 2, replicas: 3, updatedReplicas: 3, readyReplicas: 2, " + rolledOut + "}", "Progressing: 2 of 3 ready"},
		{deployment + "status: {observedGeneration: 2, replicas: 4, updatedReplicas: 3, readyReplicas: 3}", "Progressing: Pending termination: 1"},
		{deployment + "status: {observedGeneration: 2, updatedReplicas: 1, " + deadline + "}", "Failed: Progress deadline exceeded: 1 of 3 updated"},
		{deployment + "status: {conditions: [{type: ReplicaFailure, status: 'True', message: over quota}]}", "Progressing: ReplicaFailure is True: over quota"},

		{statefulSet + "spec: {replicas: 3}, status: {" + allThree + "currentReplicas: 3}", "Ready"},
		{
			statefulSet + "spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, " +
				"status: {observedGeneration: 2, replicas: 3, updatedReplicas: 1, readyReplicas: 2}", "Progressing: 2 of 3 ready",
		},
		{statefulSet + onDelete + "status: {observedGeneration: 2, replicas: 2}", "Progressing: 0 of 2 ready"},
		{statefulSet + onDelete + "status: {observedGeneration: 2, replicas: 2, readyReplicas: 2}", "Ready"},
		{daemonSet + "status: {observedGeneration: 2, desiredNumberScheduled: 5, updatedNumberScheduled: 4}", "Progressing: 4 of 5 updated"},
		{daemonSet + "status: {observedGeneration: 2, desiredNumberScheduled: 0}", "Ready"},
		{daemonSet + onDelete + "status: {observedGeneration: 2, desiredNumberScheduled: 5, numberReady: 5}", "Ready"},

		{batchJob + "spec: {completions: 3}, status: {startTime: '2026-01-01T00:00:00Z', succeeded: 1}", "Progressing: 1 of 3 completed"},
		{batchJob + "status: {conditions: [{type: Complete, status: 'True'}]}", "Ready"},
		{batchJob + "spec: {suspend: true}", "Ready"},
		{jobFailed, "Failed: Failed is True: BackoffLimitExceeded"},
		{pod + "status: {phase: Failed}", "Failed: has failed"},
		{pod + "status: {phase: Succeeded}", "Ready"},
		{pod + "status: {phase: Unknown}", "Progressing: unknown phase Unknown"},

		{widget, "Ready"},
		{widget + "status: ok", "Ready"},
		{widget + "status: {conditions: [odd, 1, null]}", "Ready"},
		{widget + "status: {observedGeneration: 2, conditions: [{type: Ready, status: 'True'}]}", "Ready"},
		{widget + "status: {observedGeneration: 1, conditions: [{type: Stalled, status: 'True'}]}", "Progressing: its controller has not seen generation 2"},
		{widget + "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", "Progressing: its controller has not seen generation 2"},
		{widget + "status: {observedGeneration: abc, conditions: [{type: Ready, status: Unknown}]}", "Progressing: Ready is Unknown"},
		{widget + "status: {conditions: [{type: Ready, status: true}]}", "Ready"},
		{widget + "status: {conditions: [{type: Available, status: false, reason: NoPods}]}", "Progressing: Available is False: NoPods"},
		{widget + "status: {conditions: [{type: Reconciling, status: 'True'}]}", "Progressing: Reconciling is True"},
		{widget + "status: {conditions: [{type: Ready, status: 'False'}, {type: Failed, status: 'True', message: no disk}]}", "Failed: Failed is True: no disk"},
	} {
		if got := judge(t, c.fields); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.fields, got, c.want)
		}
	}
}

func TestIgnoredConditionsNeitherFailNorHoldUp(t *testing.T) {
	type pairs = map[string]string
	const unready = widget + "status: {conditions: [{type: Ready, status: 'False', reason: Idle}]}"
	for _, c := range []struct {
		fields string
		ignore pairs
		want   string
	}{
		{unready, pairs{"type": "Ready", "reason": "Idle"}, "Ready"},
		{unready, pairs{"type": "Ready", "reason": "Other"}, "Progressing: Ready is False: Idle"},
		{unready, pairs{}, "Progressing: Ready is False: Idle"},
		{deployment + "status: {" + allThree + rolledOut + "}", pairs{"type": "Available"}, "Ready"},
		{deployment + "status: {" + allThree + deadline + "}", pairs{"type": "Progressing"}, "Ready"},
		{deployment + "status: {observedGeneration: 2, " + deadline + "}", pairs{"type": "Progressing"}, "Progressing: 0 of 3 updated"},
		{pod + "status: {phase: Running, conditions: [{type: Ready, status: 'False'}]}", pairs{"type": "Ready"}, "Ready"},
		{jobFailed, pairs{"type": "Failed"}, "Ready"},
	} {
		if got := judge(t, c.fields, c.ignore); got != c.want {
			t.Errorf("%s, ignoring %v\n got %s\nwant %s", c.fields, c.ignore, got, c.want)
		}
	}
}

func TestStampFollowsHealthAndNotHeartbeats(t *testing.T) {
	stamp := func(condition string) string {
		return Stamp(object(t, widget+"status: {conditions: [{type: Ready, "+condition+"}]}"))
	}
	if stamp("status: 'True', lastProbeTime: a") != stamp("status: 'True', lastProbeTime: b") {
		t.Error("a heartbeat changed the stamp")
	}
	if stamp("status: 'False', reason: Idle") == stamp("status: 'False', reason: Broken") {
		t.Error("a reason, which may be ignored, left the stamp alone")
	}
}
