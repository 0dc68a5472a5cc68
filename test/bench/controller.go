package main

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/pushboat/pushboat/internal/testenv"
)

// workload is the least Deployment. labels are such as "tier: gold".
func workload(name, tag, labels string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, labels: {%[3]s}}, spec: {selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: "web:%[2]s"}]}}}}`, name, tag, labels)
}

// rolloutStatus is what a controller would say of a Deployment with one replica.
type rolloutStatus struct {
	readyPods                      int
	available, progressing, reason string
}

var (
	rolledOut  = rolloutStatus{1, "True", "True", "NewReplicaSetAvailable"}
	neverReady = rolloutStatus{0, "False", "True", "ReplicaSetUpdated"}
	timedOut   = rolloutStatus{0, "False", "False", "ProgressDeadlineExceeded"}
)

func (p place) reportStatus(ctx context.Context, name string, generation int64, s rolloutStatus) error {
	patch := fmt.Sprintf(`{"status":{"observedGeneration":%d,"replicas":1,"updatedReplicas":1,"readyReplicas":%d,"availableReplicas":%[2]d,
		"conditions":[{"type":"Available","status":%q},{"type":"Progressing","status":%q,"reason":%q}]}}`,
		generation, s.readyPods, s.available, s.progressing, s.reason)
	_, err := send(ctx, p.api.http, http.MethodPatch, p.url(deploymentPath)+"/"+name+"/status", http.Header{"Content-Type": {"application/merge-patch+json"}}, patch)
	return err
}

// stuckLabel keeps a Deployment from ever becoming ready.
const stuckLabel = "stuck"

const controllerNote = "In place of a controller, the benchmark writes each Deployment's status as soon as it sees the change."

// controller stands in for an API server's controller of Deployments. No pod is made.
type controller struct {
	// owed counts the statuses that it has yet to write.
	owed atomic.Int64
	stop func()
}

func (s *stage) startController(api *apiServer) *controller {
	client, err := metadata.NewForConfigAndClient(api.config, api.http)
	s.must(err)
	informer := metadatainformer.NewFilteredMetadataInformer(client, appsv1.SchemeGroupVersion.WithResource("deployments"), "", 0, nil, nil).Informer()
	ctx, cancel := context.WithCancel(s.ctx)
	c := &controller{stop: cancel}
	s.t.Cleanup(cancel)
	var writers errgroup.Group
	writers.SetLimit(floorParallel)
	report := func(d *metav1.PartialObjectMetadata) {
		status := rolledOut
		if d.Labels[stuckLabel] != "" {
			status = neverReady
		}
		c.owed.Add(1)
		writers.Go(func() error {
			defer c.owed.Add(-1)
			if err := (place{api, d.Namespace}).reportStatus(ctx, d.Name, d.Generation, status); err != nil && ctx.Err() == nil {
				s.progress("a Deployment is left without its status: %v", err)
			}
			return nil
		})
	}
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(added any) { report(added.(*metav1.PartialObjectMetadata)) },
		UpdateFunc: func(old, updated any) {
			if d := updated.(*metav1.PartialObjectMetadata); d.Generation != old.(*metav1.PartialObjectMetadata).Generation {
				report(d)
			}
		},
	})
	s.must(err)
	go informer.RunWithContext(ctx)
	return c
}

// awaitIdle keeps the statuses that follow a floor out of the next figure.
func (c *controller) awaitIdle(s *stage) {
	testenv.Eventually(s.t, s.patience, func() error {
		s.sleep(100 * time.Millisecond)
		if n := c.owed.Load(); n > 0 {
			return fmt.Errorf("%d Deployments await their status", n)
		}
		return nil
	})
}
