package kube

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/testenv"
)

var widget = model.Ref{Group: "test.example", Version: "v1", Kind: "Widget"}

func TestKindsAreLookedUpOnce(t *testing.T) {
	c, proxy := connect(t, Options{})
	for name, namespaced := range map[string]bool{"Endpoints": true, "Node": false, "Pod": true} {
		if kind, err := c.Kind(t.Context(), model.Ref{Version: "v1", Kind: name}); err != nil || kind.Namespaced != namespaced {
			t.Errorf("%s: got %+v, %v", name, kind, err)
		}
	}
	if sent := proxy.Requests(); len(sent) != 1 {
		t.Errorf("sent %v", sent)
	}
	for _, ref := range []model.Ref{{Group: "apps", Version: "v1", Kind: "Scale"}, {Version: "v9", Kind: "Pod"}, {Group: "..", Version: "api", Kind: "Pod"}} {
		if _, err := c.AnyKind(t.Context(), ref); !errors.Is(err, ErrNotServed) {
			t.Errorf("%v: got %v", ref, err)
		}
	}
	kind, err := c.AnyKind(t.Context(), model.Ref{Group: "batch", Version: "v1beta1", Kind: "CronJob"})
	if err != nil || kind.Resource.Version != "v1" {
		t.Errorf("a removed version gave %+v, %v", kind, err)
	}
}

func TestStableKindsAreAsTheClusterServesThem(t *testing.T) {
	c, proxy := connect(t, Options{})
	for gv, kinds := range stableKinds {
		assumed := map[model.Ref]Kind{}
		proxy.Reset()
		for name := range kinds {
			ref := model.Ref{Group: gv.Group, Version: gv.Version, Kind: name}
			kind, err := c.Kind(t.Context(), ref)
			must(t, err)
			assumed[ref] = kind
		}
		c.ForgetKind(model.Ref{Group: gv.Group, Version: gv.Version})
		for ref, want := range assumed {
			if kind, err := c.Kind(t.Context(), ref); kind != want || err != nil {
				t.Errorf("assumed %+v, but the cluster says %+v, %v", want, kind, err)
			}
		}
		if sent := proxy.Requests(); len(sent) != 1 {
			t.Errorf("%s: want a request only after ForgetKind, have %v", gv, sent)
		}
	}
}

// The answer goes into applied digests, so it must not depend on the way in which it is asked for.
func TestServedIsWhatClientGoDiscovers(t *testing.T) {
	c, proxy := connect(t, Options{})
	compare := func() {
		t.Helper()
		testenv.Eventually(t, 30*time.Second, func() error { // other tests add CRDs
			served, err := c.Served(t.Context(), time.Now())
			must(t, err)
			found, err := c.readEachVersion(t.Context())
			must(t, err)
			want, err := found.served(served.KubeVersion)
			if !reflect.DeepEqual(served, want) || !slices.Contains(served.APIVersions, "v1/Pod") {
				return fmt.Errorf("got %v, want %v", served, want)
			}
			return err
		})
	}
	compare()
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Set("Accept", "application/json") // as a server without aggregated discovery
		next.ServeHTTP(w, r)
	})
	compare()
}

func TestNewCRDIsSeen(t *testing.T) {
	c, proxy := connect(t, Options{})
	widget := widget
	widget.Group = c.Namespace + ".example" // the cluster is shared
	if _, err := c.Kind(t.Context(), widget); !errors.Is(err, ErrNotServed) {
		t.Fatalf("got %v", err)
	}
	before, err := c.Served(t.Context(), time.Now())
	if err != nil || before.KubeVersion == "" || !slices.Contains(before.APIVersions, "apps/v1/Deployment") || !slices.Contains(before.APIVersions, "v1") {
		t.Fatalf("got %+v, %v", before, err)
	}
	proxy.Reset()
	if _, err := c.Served(t.Context(), time.Time{}); err != nil || len(proxy.Requests()) > 0 {
		t.Errorf("a recent answer was not reused: %v", err)
	}

	var crd unstructured.Unstructured
	must(t, crd.UnmarshalJSON([]byte(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": {"name": "widgets.`+widget.Group+`"},
		"spec": {"group": "`+widget.Group+`", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
			"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`)))
	crds, err := c.Kind(t.Context(), model.Ref{Group: "apiextensions.k8s.io", Version: "v1", Kind: crd.GetKind()})
	must(t, err)
	_, err = c.Objects(crds, c.Namespace).Create(leased(t.Context()), &crd, metav1.CreateOptions{})
	must(t, err)
	testenv.Eventually(t, 30*time.Second, func() error {
		if _, err := c.Kind(t.Context(), widget); err != nil {
			return err
		}
		served, err := c.Served(t.Context(), time.Now())
		if must(t, err); !slices.Contains(served.APIVersions, widget.Group+"/v1/Widget") {
			return fmt.Errorf("no Widget among %d versions", len(served.APIVersions))
		}
		return nil
	})
}
