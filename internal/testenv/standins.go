package testenv

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// standIns play the parts of a cluster that need machines. They only write to the API server.
type standIns struct {
	client  *Clientset
	running sync.WaitGroup
}

var asStandIn = metav1.UpdateOptions{FieldManager: "stand-in"}

func (c *KubeCluster) startStandIns(t TB) {
	t.Helper()
	s := &standIns{client: c.Client}
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() {
		cancel()
		s.running.Wait()
	})
	for _, name := range nodeNames {
		must(t, s.registerNode(ctx, name), "register a Node")
	}
	core := c.Client.CoreV1().RESTClient()
	follow(ctx, s, core, "pods", &corev1.Pod{}, s.advancePod)
	follow(ctx, s, c.Client.BatchV1().RESTClient(), "jobs", &batchv1.Job{}, s.advancePodsOf)
	follow(ctx, s, core, "persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, s.bindClaim)
	follow(ctx, s, core, "services", &corev1.Service{}, s.nameLoadBalancer)
}

type object interface {
	runtime.Object
	metav1.Object
}

// follow calls act with a copy of each object of a resource, whenever it changes.
// For an object that needs nothing act must write nothing, or each write would cause another.
func follow[T object](ctx context.Context, s *standIns, client rest.Interface, resource string, kind T, act func(context.Context, T) error) {
	handle := func(item any) {
		seen, ok := item.(T)
		if !ok {
			return
		}
		own, _ := seen.DeepCopyObject().(T)
		err := act(ctx, own)
		newerEventFollows := apierrors.IsConflict(err) || apierrors.IsNotFound(err)
		if err != nil && !newerEventFollows && ctx.Err() == nil {
			// Not to a test's log: a shared cluster outlives the test that started it.
			fmt.Fprintf(os.Stderr, "stand-in for %s: %s/%s: %v\n", resource, seen.GetNamespace(), seen.GetName(), err)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything()),
		ObjectType:    kind,
		ResyncPeriod:  30 * time.Second, // retries failed writes
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: handle, UpdateFunc: func(_, item any) { handle(item) }},
	})
	s.running.Go(func() { informer.RunWithContext(ctx) })
}

// bindClaim is a stand-in for a volume provisioner. It reports a claim as bound,
// whatever its class, unless it has a [KubeletAnnotation]. It makes no volume.
func (s *standIns) bindClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Status.Phase == corev1.ClaimBound || claim.Annotations[KubeletAnnotation] != "" {
		return nil
	}
	claim.Status.Phase = corev1.ClaimBound
	claim.Status.AccessModes, claim.Status.Capacity = claim.Spec.AccessModes, claim.Spec.Resources.Requests
	_, err := s.client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, asStandIn)
	return err
}

// nameLoadBalancer is a stand-in for a cloud's load balancers. It reports a host name that leads nowhere.
func (s *standIns) nameLoadBalancer(ctx context.Context, service *corev1.Service) error {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
		return nil
	}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "stand-in.invalid"}}
	_, err := s.client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, asStandIn)
	return err
}
