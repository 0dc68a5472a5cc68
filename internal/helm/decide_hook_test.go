package helm

import (
	"testing"
	"time"

	"helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
)

func hookOfAge(kind string, phase corev1.PodPhase, age time.Duration) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind, "status": map[string]any{"phase": string(phase)}}}
	u.SetAnnotations(map[string]string{manifest.HookAnnotation: "pre-upgrade"})
	u.SetCreationTimestamp(metav1.NewTime(now.Add(-age)))
	return u
}

func TestAHookRunsAgainOnlyIfItsEarlierRunCannotCount(t *testing.T) {
	pod := func(phase corev1.PodPhase) *unstructured.Unstructured { return hookOfAge("Pod", phase, time.Minute) }
	deleted := func(u *unstructured.Unstructured) *unstructured.Unstructured {
		u.SetDeletionTimestamp(new(metav1.NewTime(now)))
		return u
	}
	overdue := hookOfAge("Pod", corev1.PodRunning, time.Hour)
	for name, c := range map[string]struct {
		earlier earlierTry
		want    hookRunVerdict
	}{
		"never started":                {earlierTry{}, createHook},
		"noted as done, and gone":      {earlierTry{succeeded: true}, skipHook},
		"succeeded unnoted":            {earlierTry{live: pod(corev1.PodSucceeded)}, followHook},
		"succeeded, and being deleted": {earlierTry{live: deleted(pod(corev1.PodSucceeded))}, followHook},
		"failed, as was reported":      {earlierTry{live: pod(corev1.PodFailed), sameManifest: true}, createHook},
		"failed after its worker died": {earlierTry{live: pod(corev1.PodFailed), interrupted: true}, followHook},
		"running":                      {earlierTry{live: pod(corev1.PodRunning)}, followHook},
		"running, but being deleted":   {earlierTry{live: deleted(pod(corev1.PodRunning)), interrupted: true}, createHook},
		"past its timeout":             {earlierTry{live: overdue, sameManifest: true}, createHook},
		"past it, with a dead worker":  {earlierTry{live: overdue, interrupted: true}, followHook},
		"the same Secret":              {earlierTry{live: hookOfAge("Secret", "", time.Hour), sameManifest: true}, followHook},
		"a Secret that has changed":    {earlierTry{live: hookOfAge("Secret", "", 0), interrupted: true}, createHook},
		"a Secret being deleted":       {earlierTry{live: deleted(hookOfAge("Secret", "", 0)), sameManifest: true}, createHook},
	} {
		if got := decideHookRun(c.earlier, DefaultTimeout, now); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAnEarlierRunIsAwaitedOnlyWithinItsTimeout(t *testing.T) {
	ordinary := hookOfAge("Pod", corev1.PodRunning, 0)
	ordinary.SetAnnotations(nil)
	for name, c := range map[string]struct {
		live *unstructured.Unstructured
		want bool
	}{
		"recent":  {hookOfAge("Pod", corev1.PodRunning, time.Minute), true},
		"overdue": {hookOfAge("Pod", corev1.PodRunning, time.Hour), false},
		"no hook": {ordinary, false},
		"gone":    {nil, false},
	} {
		if got := isRecentHook(c.live, DefaultTimeout, now); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestOnlyAPodThatDoesNoWorkMayBeOvertaken(t *testing.T) {
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	done := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	waiting := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	}
	for name, c := range map[string]struct {
		init, main corev1.ContainerState
		sidecar    bool
		phase      corev1.PodPhase
		want       bool
	}{
		"not scheduled":             {},
		"in its init container":     {init: running, main: waiting("PodInitializing"), want: true},
		"between two containers":    {init: done, main: waiting("ContainerCreating"), want: true},
		"without its image":         {init: done, main: waiting("ImagePullBackOff")},
		"with only a sidecar going": {init: running, sidecar: true, main: waiting("ImagePullBackOff")},
		"finished":                  {init: done, main: done, phase: corev1.PodSucceeded},
	} {
		pod := corev1.Pod{Status: corev1.PodStatus{
			Phase:                 c.phase,
			InitContainerStatuses: []corev1.ContainerStatus{{Name: "init", State: c.init}},
			ContainerStatuses:     []corev1.ContainerStatus{{Name: "main", State: c.main}},
		}}
		if c.sidecar {
			pod.Spec.InitContainers = []corev1.Container{{Name: "init", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
		}
		if got := podAtWork(pod); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestHooksRunAgainAfterARollbackThatMayHaveUndoneThem(t *testing.T) {
	for name, c := range map[string]struct {
		hook release.Hook
		want bool
	}{
		"a Job for rollbacks":    {release.Hook{Kind: "Job", Events: []release.HookEvent{release.HookPreRollback}}, true},
		"a Job for both ways":    {release.Hook{Kind: "Job", Events: []release.HookEvent{release.HookPreRollback, release.HookPreUpgrade}}, false},
		"a Job for installs":     {release.Hook{Kind: "Job", Events: []release.HookEvent{release.HookPreInstall}}, false},
		"a Secret for rollbacks": {release.Hook{Kind: "Secret", Events: []release.HookEvent{release.HookPreRollback}}, false},
	} {
		if got := revertsHooks(&release.Release{Hooks: []*release.Hook{&c.hook}}); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAGeneratedNameIsNewForEachChangeAndHookAndTheSameForARetry(t *testing.T) {
	name := generatedName("migrate-", "change", "hook")
	if retry := generatedName("migrate-", "change", "hook"); retry != name {
		t.Errorf("a retry gets %s, after %s", retry, name)
	}
	if generatedName("migrate-", "next", "hook") == name || generatedName("migrate-", "change", "other") == name {
		t.Errorf("another change or hook gets %s too", name)
	}
}
