package testenv

import (
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// KubeletAnnotation in an object's own metadata tells the stand-in kubelet to
// report something other than success. Removing it lets the object recover,
// except for a Job or Pod that has ended.
const KubeletAnnotation = "testenv.pushboat.dev/kubelet"

// Values of [KubeletAnnotation].
const (
	// Unready holds an object in progress.
	Unready = "unready"
	// Failed fails an object. StatefulSets, DaemonSets and claims have no
	// failed status, and stay unready.
	Failed = "failed"
)

// StandInKubelet stands in for the kubelet and the workload controllers, in one
// namespace or, given "", in all. It runs no container: it only writes the status
// of healthy Deployments, ReplicaSets, StatefulSets, DaemonSets, Jobs, Pods and
// PersistentVolumeClaims. It stops when t ends, or when stop is called.
func (c *KubeCluster) StandInKubelet(t TB, namespace string) (stop func()) {
	k := &standIn{t: t, client: c.Client, namespace: namespace}
	ctx, cancel := context.WithCancel(context.Background())
	apps, core := c.Client.AppsV1().RESTClient(), c.Client.CoreV1().RESTClient()

	follow(ctx, k, apps, "deployments", &appsv1.Deployment{}, func(d *appsv1.Deployment) {
		k.report(ctx, "replicasets", d, k.keepReplicaSet(ctx, d))
		settleDeployment(d)
	})
	follow(ctx, k, apps, "replicasets", &appsv1.ReplicaSet{}, settleReplicaSet)
	follow(ctx, k, apps, "statefulsets", &appsv1.StatefulSet{}, settleStatefulSet)
	follow(ctx, k, apps, "daemonsets", &appsv1.DaemonSet{}, settleDaemonSet)
	follow(ctx, k, c.Client.BatchV1().RESTClient(), "jobs", &batchv1.Job{}, settleJob)
	follow(ctx, k, core, "pods", &corev1.Pod{}, settlePod)
	follow(ctx, k, core, "persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, settleClaim)

	stop = func() {
		cancel()
		k.running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

type standIn struct {
	t         TB
	client    *Clientset
	namespace string
	running   sync.WaitGroup
}

type object interface {
	runtime.Object
	metav1.Object
}

// follow watches a resource, and stores the status that settle gives each object.
func follow[T object](ctx context.Context, k *standIn, client rest.Interface, resource string, kind T, settle func(T)) {
	handle := func(item any) {
		seen, ok := item.(T)
		if !ok || seen.GetDeletionTimestamp() != nil {
			return
		}
		settled, _ := seen.DeepCopyObject().(T)
		settle(settled)
		if equality.Semantic.DeepEqual(seen, settled) {
			return
		}
		k.report(ctx, resource, seen, client.Put().Namespace(seen.GetNamespace()).Resource(resource).Name(seen.GetName()).
			SubResource("status").Param("fieldManager", "stand-in-kubelet").Body(settled).Do(ctx).Error())
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, k.namespace, fields.Everything()),
		ObjectType:    kind,
		ResyncPeriod:  30 * time.Second, // retries failed writes
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: handle, UpdateFunc: func(_, item any) { handle(item) }},
	})
	k.running.Go(func() { informer.RunWithContext(ctx) })
}

// report logs an error, unless it only means that a newer event is on its way.
func (k *standIn) report(ctx context.Context, resource string, o object, err error) {
	if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		k.t.Logf("stand-in kubelet: %s for %s/%s: %v", resource, o.GetNamespace(), o.GetName(), err)
	}
}

// keepReplicaSet gives a Deployment one ReplicaSet that mirrors it, because Helm
// judges a Deployment's readiness by its ReplicaSet.
func (k *standIn) keepReplicaSet(ctx context.Context, d *appsv1.Deployment) error {
	if d.Status.ObservedGeneration == d.Generation { // a changed annotation also bumps it
		return nil
	}
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name:            "stand-in-" + string(d.UID),
			Labels:          d.Spec.Template.Labels,
			Annotations:     map[string]string{KubeletAnnotation: outcome(d)},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment"))},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: d.Spec.Replicas, Selector: d.Spec.Selector, Template: d.Spec.Template},
	}
	sets := k.client.AppsV1().ReplicaSets(d.Namespace)
	_, err := sets.Create(ctx, set, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		_, err = sets.Update(ctx, set, metav1.UpdateOptions{})
	}
	return err
}
