package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// appName names a bundle's folder and its one ConfigMap.
func appName(i int) string { return fmt.Sprintf("app-%05d", i) }

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  value: %q\n", name, value)
}

// smallBundles returns the files of the bundles from first to before end.
func smallBundles(first, end int, value string) map[string]string {
	files := map[string]string{}
	for i := first; i < end; i++ {
		files["apps/"+appName(i)+"/configmap.yaml"] = configMap(appName(i), value)
	}
	return files
}

// configMapChart returns the files of a bundle whose chart has one ConfigMap, which holds the value "value".
func configMapChart(name, values string) map[string]string {
	dir := "apps/" + name
	return map[string]string{
		dir + "/Chart.yaml":               "apiVersion: v2\nname: app\nversion: 0.1.0\n",
		dir + "/templates/configmap.yaml": configMap("{{ .Release.Name }}", "{{ .Values.value }}"),
		dir + "/fleet.yaml":               fmt.Sprintf("helm: {releaseName: %s, values: %s}\n", name, values),
	}
}

// send returns the body of a 2xx reply.
func send(ctx context.Context, client *http.Client, method, url string, header http.Header, body string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %.200s", method, request.URL.Path, response.Status, strings.TrimSpace(string(data)))
	}
	return data, err
}

func (s *stage) get(url string) ([]byte, error) {
	return send(s.ctx, http.DefaultClient, http.MethodGet, url, nil, "")
}

// apply is one server-side apply, whose reply is not decoded.
func (p place) apply(ctx context.Context, name, value string) error {
	url := p.api.config.Host + "/api/v1/namespaces/" + p.namespace + "/configmaps/" + name + "?fieldManager=floor&force=true"
	body := fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"value":%q}}`, name, value)
	_, err := send(ctx, p.api.http, http.MethodPatch, url, http.Header{"Content-Type": {"application/apply-patch+yaml"}}, body)
	return err
}

// floorParallel is how many applies of a floor are under way at once.
const floorParallel = 32

// bareApply times the floor of a rollout: one apply for each bundle in each place.
func (s *stage) bareApply(places []place, bundles int) time.Duration {
	value := s.newValue()
	group, ctx := errgroup.WithContext(s.ctx)
	group.SetLimit(floorParallel)
	start := time.Now()
	for i := 0; i < bundles && ctx.Err() == nil; i++ {
		for _, p := range places {
			group.Go(func() error { return p.apply(ctx, appName(i), value) })
		}
	}
	s.must(group.Wait())
	took := time.Since(start)
	s.verify(places, bundles, value)
	return took
}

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

// watcher notes when one ConfigMap changes.
type watcher struct {
	*stage
	name    string
	changes chan change
	stop    func()
}

type change struct {
	value string
	at    time.Time
}

// watch returns once the watch is open. The ConfigMap must exist.
func (s *stage) watch(p place, name string) *watcher {
	ctx, cancel := context.WithCancel(s.ctx)
	w := &watcher{stage: s, name: name, changes: make(chan change, 1000), stop: cancel}
	s.t.Cleanup(cancel)
	events, err := p.api.core.ConfigMaps(p.namespace).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	s.must(err)
	go func() {
		defer close(w.changes)
		for event := range events.ResultChan() {
			if object, ok := event.Object.(*corev1.ConfigMap); ok {
				w.changes <- change{object.Data["value"], time.Now()}
			}
		}
	}()
	w.next() // its present state
	return w
}

func (w *watcher) next() change {
	select {
	case c, open := <-w.changes:
		if open {
			return c
		}
	case <-time.After(w.patience):
	}
	w.t.Fatalf("the watch saw no change of ConfigMap %s", w.name)
	return change{}
}

// since waits for a value, and returns how long after start it came.
func (w *watcher) since(start time.Time, value string) time.Duration {
	c := w.next()
	for c.value != value {
		c = w.next()
	}
	if c.at.Before(start) {
		w.t.Fatalf("ConfigMap %s changed before the clock was started", w.name)
	}
	return c.at.Sub(start)
}

// shows reports whether a value has come, without waiting.
func (w *watcher) shows(value string) bool {
	for len(w.changes) > 0 {
		if w.next().value == value {
			return true
		}
	}
	return false
}
