package standin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

func (c *cluster) serveGet(w io.Writer, r request) error {
	c.mu.Lock()
	o := c.objects[r.kind][r.key]
	c.mu.Unlock()
	if o == nil {
		return apierrors.NewNotFound(r.kind.groupResource(), r.name)
	}
	_, _ = w.Write(r.show(o))
	return nil
}

func (r request) wantsMetadata() bool {
	return strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
}

// shownAs is the type of the objects in the reply.
func (r request) shownAs() (apiVersion, kind string) {
	if r.wantsMetadata() {
		return "meta.k8s.io/v1", "PartialObjectMetadata"
	}
	return r.kind.ToAPIVersionAndKind()
}

// show returns as much of an object as the request asks for.
func (r request) show(o *object) []byte {
	if !r.wantsMetadata() {
		return o.json
	}
	var parts struct{ Metadata json.RawMessage }
	_ = json.Unmarshal(o.json, &parts) // this package encoded it
	apiVersion, kind := r.shownAs()
	return fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":%s}`, apiVersion, kind, parts.Metadata)
}

// selector returns whether an object, which may be nil, is among those that the request is for.
func (r request) selector() (func(*object) bool, error) {
	byLabel, labelErr := labels.Parse(r.URL.Query().Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
	return func(o *object) bool {
		if o == nil || (r.namespace != "" && o.namespace != r.namespace) || !byLabel.Matches(o.labels) {
			return false
		}
		return byField.Empty() || byField.Matches(fields.Set{"metadata.name": o.name, "metadata.namespace": o.namespace})
	}, errors.Join(labelErr, fieldErr)
}

func (c *cluster) list(k *kind, selected func(*object) bool) (found []*object, version int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range c.objects[k] {
		if selected(o) {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, func(x, y *object) int {
		return cmp.Or(cmp.Compare(x.namespace, y.namespace), cmp.Compare(x.name, y.name))
	})
	return found, c.version
}

func (c *cluster) serveList(w io.Writer, r request) error {
	selected, err := r.selector()
	if err != nil {
		return err
	}
	found, version := c.list(r.kind, selected)
	items := make([][]byte, len(found))
	for i, o := range found {
		items[i] = r.show(o)
	}
	apiVersion, kind := r.shownAs()
	fmt.Fprintf(w, `{"apiVersion":%q,"kind":"%sList","metadata":{"resourceVersion":"%d"},"items":[%s]}`, apiVersion, kind, version, bytes.Join(items, []byte(",")))
	return nil
}

func (c *cluster) serveWatch(w http.ResponseWriter, r request) error {
	selected, err := r.selector()
	if err != nil {
		return err
	}
	send := func(event string, object []byte) { fmt.Fprintf(w, "{\"type\":%q,\"object\":%s}\n", event, object) }
	version, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	if version == 0 {
		var present []*object
		present, version = c.list(r.kind, selected)
		for _, o := range present {
			send("ADDED", r.show(o))
		}
	}
	var timeout <-chan time.Time
	if seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds")); seconds > 0 {
		timeout = time.After(time.Duration(seconds) * time.Second)
	}
	for {
		changes, next, ok := c.since(version)
		if !ok {
			status, err := json.Marshal(statusOf(apierrors.NewResourceExpired("too old resource version")))
			send("ERROR", status)
			return err
		}
		version += len(changes)
		for _, made := range changes {
			if event := made.event(selected); made.kind == r.kind && event != "" {
				send(event, r.show(made.after))
			}
		}
		_ = http.NewResponseController(w).Flush() // if the client has gone, the context ends
		select {
		case <-next:
		case <-r.Context().Done():
			return nil
		case <-timeout:
			if apiVersion, kind := r.shownAs(); r.URL.Query().Get("allowWatchBookmarks") == "true" {
				send("BOOKMARK", fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"resourceVersion":"%d"}}`, apiVersion, kind, version))
			}
			return nil
		}
	}
}

// event is what the change is to a watch of some objects; empty if it does not concern them.
func (made change) event(selected func(*object) bool) string {
	was, is := selected(made.before), !made.deleted && selected(made.after)
	switch {
	case was && is:
		return "MODIFIED"
	case was:
		return "DELETED"
	case is:
		return "ADDED"
	}
	return ""
}
