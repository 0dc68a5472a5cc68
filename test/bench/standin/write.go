package standin

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// coreTypes decodes what client-go's typed clients send.
var coreTypes = func() runtime.Decoder {
	scheme := runtime.NewScheme()
	_ = corev1.AddToScheme(scheme) // it never fails
	return protobuf.NewSerializer(scheme, scheme)
}()

// readJSON returns a request's body, which may come as protobuf or YAML too.
func (r request) readJSON() ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	switch {
	case err != nil || len(body) == 0 || r.Header.Get("Content-Type") == string(types.JSONPatchType):
		return body, err
	case r.Header.Get("Content-Type") != runtime.ContentTypeProtobuf:
		return yaml.ToJSON(body)
	}
	typed, _, err := coreTypes.Decode(body, nil, nil)
	if err != nil {
		return nil, err
	}
	return json.Marshal(typed)
}

func decodeJSON(data []byte) (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	return u, json.Unmarshal(data, &u.Object)
}

// serveWrite creates, updates, patches or applies.
func (c *cluster) serveWrite(w http.ResponseWriter, r request) error {
	body, err := r.readJSON()
	if err != nil {
		return err
	}
	result, created, err := c.write(r, body)
	if err != nil {
		return err
	}
	if created {
		w.WriteHeader(http.StatusCreated)
	}
	_, _ = w.Write(r.show(result))
	return nil
}

func (c *cluster) write(r request, body []byte) (result *object, created bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sent, err := r.sentObject(body, c.objects[r.kind][r.key])
	if err != nil {
		return nil, false, err
	}
	r.name = cmp.Or(r.name, sent.GetName())
	before, live := c.objects[r.kind][r.key], emptyObject(r.kind.GroupVersionKind)
	if before != nil {
		if live, err = before.decode(); err == nil {
			err = r.mayReplace(live, sent)
		}
	} else {
		err = c.mayCreate(r, sent)
	}
	if err != nil {
		return nil, false, err
	}
	uid, version, born := live.GetUID(), live.GetResourceVersion(), live.GetCreationTimestamp()
	if before == nil {
		uid, born = uuid.NewUUID(), metav1.Now()
	}
	next, err := r.merge(live, sent)
	if err != nil {
		return nil, false, err
	}
	next.SetNamespace(r.namespace)
	next.SetName(r.name)
	next.SetUID(uid)
	next.SetCreationTimestamp(born)
	next.SetResourceVersion(version)
	if before != nil || r.URL.Query().Has("dryRun") {
		if result, err = encode(next); err != nil || r.URL.Query().Has("dryRun") || bytes.Equal(result.json, before.json) {
			return result, before == nil, err
		}
	}
	result, err = c.store(change{kind: r.kind, before: before}, next)
	return result, before == nil, err
}

// store needs the lock. It completes a change with the object's next version, and commits it.
func (c *cluster) store(made change, u *unstructured.Unstructured) (_ *object, err error) {
	u.SetResourceVersion(strconv.Itoa(c.version + 1))
	if made.after, err = encode(u); err == nil {
		c.commit(made)
	}
	return made.after, err
}

// sentObject returns the object in a request's body, or what its patch makes of the stored one.
func (r request) sentObject(body []byte, stored *object) (_ *unstructured.Unstructured, err error) {
	switch verb := r.verb(); {
	case stored == nil && (verb == http.MethodPut || verb == http.MethodPatch):
		err = apierrors.NewNotFound(r.kind.groupResource(), r.name)
	case verb != http.MethodPatch:
	case r.Header.Get("Content-Type") == string(types.JSONPatchType):
		var patch jsonpatch.Patch
		if patch, err = jsonpatch.DecodePatch(body); err == nil {
			body, err = patch.Apply(stored.json)
		}
	default: // without a schema, a strategic merge is a plain one
		body, err = jsonpatch.MergePatch(stored.json, body)
	}
	if err != nil {
		return nil, err
	}
	return decodeJSON(body)
}

// mayCreate needs the lock. As in Kubernetes, an apply that creates may name any version.
func (c *cluster) mayCreate(r request, sent *unstructured.Unstructured) error {
	switch {
	case r.name == "":
		return errors.New("the object has no name")
	case r.kind.namespaced && c.objects[namespaces][key{name: r.namespace}] == nil:
		return apierrors.NewNotFound(namespaces.groupResource(), r.namespace)
	case r.verb() == "APPLY" && sent.GetUID() != "":
		return apierrors.NewConflict(r.kind.groupResource(), r.name, errors.New("no object has that UID"))
	}
	return nil
}

func (r request) mayReplace(live, sent *unstructured.Unstructured) error {
	if r.Method == http.MethodPost {
		return apierrors.NewAlreadyExists(r.kind.groupResource(), r.name)
	}
	return r.checkPreconditions(live, sent.GetUID(), sent.GetResourceVersion())
}

func (r request) checkPreconditions(live *unstructured.Unstructured, uid types.UID, version string) error {
	if (uid != "" && uid != live.GetUID()) || (version != "" && version != live.GetResourceVersion()) {
		return apierrors.NewConflict(r.kind.groupResource(), r.name, errors.New("the object has been modified"))
	}
	return nil
}

// merge returns the object to store. To save time, fields are tracked only from the first request that names its manager.
func (r request) merge(live, sent *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	var merged runtime.Object
	var err error
	switch manager := r.URL.Query().Get("fieldManager"); {
	case r.verb() == "APPLY":
		merged, err = r.kind.fields.Apply(live, sent, manager, r.URL.Query().Get("force") == "true")
	case manager != "" || len(live.GetManagedFields()) > 0:
		merged, err = r.kind.fields.Update(live, sent, cmp.Or(manager, "unknown"))
	default:
		return sent, nil
	}
	if err != nil {
		return nil, err
	}
	return merged.(*unstructured.Unstructured), nil
}

func (c *cluster) serveDelete(w io.Writer, r request) error {
	var options struct {
		DryRun        []string `json:"dryRun"`
		Preconditions struct {
			UID     types.UID `json:"uid"`
			Version string    `json:"resourceVersion"`
		} `json:"preconditions"`
	}
	body, err := r.readJSON()
	if err == nil && len(body) > 0 {
		err = json.Unmarshal(body, &options)
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.objects[r.kind][r.key]
	if before == nil {
		return apierrors.NewNotFound(r.kind.groupResource(), r.name)
	}
	live, err := before.decode()
	if err == nil {
		err = r.checkPreconditions(live, options.Preconditions.UID, options.Preconditions.Version)
	}
	if err == nil && len(options.DryRun) == 0 && !r.URL.Query().Has("dryRun") {
		_, err = c.store(change{kind: r.kind, before: before, deleted: true}, live)
	}
	if err == nil {
		_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"Status","status":"Success"}`)
	}
	return err
}
