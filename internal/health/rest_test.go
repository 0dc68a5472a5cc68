package health

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestWhatIsAtRestByDesignIsReady(t *testing.T) {
	const (
		apps      = second + "apiVersion: apps/v1, "
		paused    = apps + "kind: Deployment, spec: {replicas: 3, paused: true, progressDeadlineSeconds: 600}, "
		suspended = widget + "spec: {suspend: true}, "
		notReady  = "status: {conditions: [{type: Ready, status: 'False', reason: NotRunning}]}"
	)
	for _, c := range []struct{ fields, want string }{
		{paused + "status: {observedGeneration: 2}", "Ready"},
		{paused + "status: {observedGeneration: 2, replicas: 3, readyReplicas: 3}", "Ready"},
		{paused + "status: {observedGeneration: 2, replicas: 4, updatedReplicas: 1, readyReplicas: 4, " + deadline + "}", "Ready"},
		{paused + "status: {observedGeneration: 1, replicas: 3, readyReplicas: 3}", "Progressing"},
		{paused + "status: {observedGeneration: 2, replicas: 3, readyReplicas: 2}", "Progressing: 2 of 3 ready"},
		{paused + "status: {observedGeneration: 2, replicas: 4, updatedReplicas: 1, readyReplicas: 3}", "Progressing: 3 of 4 ready"},
		{paused + "status: {observedGeneration: 2, conditions: [{type: ReplicaFailure, status: 'True'}]}", "Progressing: ReplicaFailure"},

		{apps + "kind: Deployment, spec: {replicas: 0}, status: {observedGeneration: 2, " + deadline + "}", "Ready"},
		{apps + "kind: Deployment, spec: {replicas: 0}, status: {observedGeneration: 2, replicas: 1}", "Progressing"},
		{statefulSet + "spec: {replicas: 0}, status: {observedGeneration: 2, currentRevision: a, updateRevision: b}", "Ready"},
		{statefulSet + "spec: {replicas: 2, updateStrategy: {rollingUpdate: {partition: 5}}}, status: {observedGeneration: 2, replicas: 2, readyReplicas: 2}", "Ready"},
		{statefulSet + onDelete + "status: {observedGeneration: 2, replicas: 2, readyReplicas: 2}", "Ready"},
		{daemonSet + "status: {observedGeneration: 2, desiredNumberScheduled: 0}", "Ready"},
		{batchJob + "spec: {suspend: true}", "Ready"},
		{batchJob + "spec: {parallelism: 0}", "Ready"},
		{jobFailed + ", spec: {suspend: true}", "Failed"},
		{second + "apiVersion: batch/v1, kind: CronJob, spec: {suspend: true}", "Ready"},

		{suspended + "status: {observedGeneration: -1}", "Ready"},
		{suspended + "status: {observedGeneration: 1, conditions: [{type: Stalled, status: 'True'}]}", "Ready"},
		{suspended + "status: {conditions: [{type: Ready, status: Unknown}, {type: Reconciling, status: 'True'}]}", "Ready"},
		{suspended + "status: {conditions: [{type: Healthy, status: 'False', reason: RolloutPaused}]}", "Ready"},
		{suspended + "status: {observedGeneration: 2, conditions: [{type: Stalled, status: 'True'}]}", "Failed"},
		{suspended + "status: {conditions: [{type: Ready, status: 'False', reason: SuspendFailed}]}", "Progressing"},
		{suspended + "status: {conditions: [{type: Failed, status: 'True', reason: PauseTimedOut}]}", "Failed"},
		{suspended + notReady, "Progressing: Ready is False"},
		{widget + "spec: {suspend: false}, status: {observedGeneration: 1}", "Progressing"},
		{"apiVersion: kafka.strimzi.io/v1, kind: Kafka, metadata: {generation: 2, annotations: {strimzi.io/pause-reconciliation: 'true'}}, status: {observedGeneration: 1}", "Ready"},
		{"apiVersion: kubevirt.io/v1, kind: VirtualMachine, spec: {runStrategy: Halted}, " + notReady, "Ready"},
		{"apiVersion: kubevirt.io/v1, kind: VirtualMachine, spec: {running: false}, status: {conditions: [{type: Failure, status: 'True'}]}", "Progressing: Failure"},
		{"apiVersion: kubevirt.io/v1, kind: VirtualMachine, spec: {runStrategy: Always}, " + notReady, "Progressing"},
		{"apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {annotations: {cnpg.io/hibernation: 'on'}}, " + notReady, "Ready"},
	} {
		if got := judge(t, c.fields); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s\n got %s\nwant %s", c.fields, got, c.want)
		}
	}
}

func TestAnUnboundClaimIsReadyOnlyWhileItAwaitsItsFirstPod(t *testing.T) {
	list := func(all ...string) (items []unstructured.Unstructured) {
		for _, fields := range all {
			items = append(items, *object(t, fields))
		}
		return items
	}
	const isDefault = "annotations: {storageclass.kubernetes.io/is-default-class: 'true'}"
	classes := ClaimFacts{Classes: list(
		"metadata: {name: now, creationTimestamp: '2025-01-01T00:00:00Z', "+isDefault+"}, volumeBindingMode: Immediate",
		"metadata: {name: late, creationTimestamp: '2026-01-01T00:00:00Z', "+isDefault+"}, volumeBindingMode: WaitForFirstConsumer")}
	withPod := func(claim string) ClaimFacts {
		return ClaimFacts{Classes: classes.Classes, PendingPods: list("metadata: {name: p}, spec: {volumes: [{persistentVolumeClaim: {claimName: " + claim + "}}]}")}
	}
	const late = "metadata: {name: data}, spec: {storageClassName: late}"
	for _, c := range []struct {
		claim string
		facts ClaimFacts
		want  string
	}{
		{late, classes, "Ready"},
		{late, withPod("other"), "Ready"},
		{"metadata: {name: data}", classes, "Ready"},
		{late, ClaimFacts{ClassesUnknown: true, Events: list("reason: WaitForFirstConsumer")}, "Ready"},
		{late, ClaimFacts{ClassesUnknown: true, Events: list("reason: ProvisioningFailed", "reason: WaitForFirstConsumer, involvedObject: {uid: other}")}, "Progressing"},
		{late, withPod("data"), "Progressing: is not bound, and the Pod p waits for it"},
		{"spec: {storageClassName: gone}", classes, "Progressing: is not bound, and there is no StorageClass gone"},
		{"spec: {storageClassName: now}", classes, "Progressing"},
		{"spec: {storageClassName: ''}", classes, "Progressing"},
		{"metadata: {annotations: {volume.beta.kubernetes.io/storage-class: now}}", classes, "Progressing"},
		{"spec: {storageClassName: late, volumeName: gone}", classes, "Progressing"},
		{"metadata: {annotations: {" + selectedNode + ": a}}, spec: {storageClassName: late}", classes, "Progressing"},
	} {
		claim := object(t, "apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Pending}, "+c.claim)
		got := Rules{}.WithClaimFacts(map[string]ClaimFacts{"": c.facts}).Of(claim)
		if !strings.HasPrefix(join(string(got.State), got.Message), c.want) {
			t.Errorf("%s: got %v, want %s", c.claim, got, c.want)
		}
	}
}
