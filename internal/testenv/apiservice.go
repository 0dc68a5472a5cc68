package testenv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// ExtensionServer is a stand-in for an extension API server, such as a metrics
// server, behind a real APIService. It serves only discovery, of one kind.
type ExtensionServer struct {
	t        TB
	name     string // of the APIService
	services dynamic.ResourceInterface
	down     atomic.Bool
}

// ExtensionServer registers group/v1 with the kind, and returns once discovery
// lists it. Its Service is in namespace. A [ControlledCluster] reaches it only
// if started with --enable-aggregator-routing=false.
func (c *KubeCluster) ExtensionServer(t TB, namespace, group, kind string) *ExtensionServer {
	t.Helper()
	e := &ExtensionServer{t: t, name: "v1." + group, services: c.Dynamic.Resource(schema.GroupVersionResource{
		Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices",
	})}
	url := serveHTTP(t, c.cert, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { e.serve(w, r, group, kind) }))
	port, err := strconv.ParseInt(portOf(url), 10, 64)
	must(t, err, "read the extension server's port")

	ctx := context.Background()
	service, err := c.Client.CoreV1().Services(namespace).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "extension-"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "127.0.0.1"},
	}, metav1.CreateOptions{})
	must(t, err, "create the extension server's Service")
	_, err = e.services.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": map[string]any{"name": e.name},
		"spec": map[string]any{
			"group": group, "version": "v1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
			// The certificate is for 127.0.0.1, and the API server expects the Service's name.
			"insecureSkipTLSVerify": true,
			"service":               map[string]any{"namespace": namespace, "name": service.Name, "port": port},
		},
	}}, metav1.CreateOptions{})
	must(t, err, "create an APIService")
	t.Cleanup(func() { _ = e.services.Delete(ctx, e.name, metav1.DeleteOptions{}) }) // the cluster may be gone

	Eventually(t, startTimeout, func() error { return c.discovers(group) })
	return e
}

func (e *ExtensionServer) serve(w http.ResponseWriter, r *http.Request, group, kind string) {
	switch {
	case e.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path != "/apis/"+group+"/v1":
		http.NotFound(w, r)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(metav1.APIResourceList{ // the client may be gone
			TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
			GroupVersion: group + "/v1",
			APIResources: []metav1.APIResource{{Name: strings.ToLower(kind) + "s", Kind: kind, Namespaced: true, Verbs: []string{"get"}}},
		})
	}
}

// SetDown starts or ends an outage, in which every request gets 503. The API server notices a moment later.
func (e *ExtensionServer) SetDown(down bool) {
	e.t.Helper()
	e.down.Store(down)
	// Any change makes the API server look again, sooner than its own minute.
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"down":"%t"}}}`, down)
	_, err := e.services.Patch(context.Background(), e.name, types.MergePatchType, patch, metav1.PatchOptions{})
	must(e.t, err, "touch an APIService")
}

// discovers returns nil once aggregated discovery has current kinds for a group.
func (c *KubeCluster) discovers(group string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	body, err := c.Client.CoreV1().RESTClient().Get().AbsPath("/apis").
		SetHeader("Accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList").DoRaw(ctx)
	if err != nil {
		return err
	}
	type version struct{ Freshness string }
	var groups struct {
		Items []struct {
			Metadata struct{ Name string }
			Versions []version
		}
	}
	if err := json.Unmarshal(body, &groups); err != nil {
		return err
	}
	for _, g := range groups.Items {
		if g.Metadata.Name == group && slices.Contains(g.Versions, version{"Current"}) {
			return nil
		}
	}
	return errors.New("discovery lacks " + group)
}
