package main

import (
	"encoding/json"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// verify fails unless the first bundles hold value in every place.
func (s *stage) verify(places []place, bundles int, value string) {
	want := map[string]string{}
	for i := range bundles {
		want[appName(i)] = value
	}
	for _, p := range places {
		s.verifyEach(p, want)
	}
}

// gone is the value of a ConfigMap that must not exist.
const gone = ""

// verifyEach fails unless each ConfigMap holds its value.
func (s *stage) verifyEach(p place, want map[string]string) {
	list, err := p.api.core.ConfigMaps(p.namespace).List(s.ctx, metav1.ListOptions{})
	s.must(err)
	have := map[string]string{}
	for _, object := range list.Items {
		have[object.Name] = object.Data["value"]
	}
	for name, value := range want {
		if have[name] != value {
			s.t.Fatalf("ConfigMap %s/%s holds %q, want %q", p.namespace, name, have[name], value)
		}
	}
}

// verifyApps fails unless a place has every field of every object of the apps.
func (s *stage) verifyApps(p place, apps ...application) {
	live := map[string]map[string]map[string]any{}
	for _, o := range s.rendered(p, apps...) {
		if live[o.collection] == nil {
			live[o.collection] = s.list(p, o.collection)
		}
		var want map[string]any
		s.must(json.Unmarshal([]byte(o.manifest), &want))
		// The items of a list have neither.
		delete(want, "apiVersion")
		delete(want, "kind")
		if have := live[o.collection][o.name]; !equality.Semantic.DeepDerivative(want, have) {
			s.t.Fatalf("%s/%s is %.2000s, want %s", p.url(o.collection), o.name, fmt.Sprint(have), o.manifest)
		}
	}
}

// list returns a collection's objects by name.
func (s *stage) list(p place, collection string) map[string]map[string]any {
	data, err := send(s.ctx, p.api.http, http.MethodGet, p.url(collection), nil, "")
	s.must(err)
	var page struct{ Items []map[string]any }
	s.must(json.Unmarshal(data, &page))
	objects := map[string]map[string]any{}
	for _, item := range page.Items {
		objects[item["metadata"].(map[string]any)["name"].(string)] = item
	}
	return objects
}
