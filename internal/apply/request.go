package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/kube"
)

// An object is written with server-side apply. Where that falls short, it is created or
// patched as Helm would do it. An apply cannot express a repeated key in a list, a null in a custom
// resource or an unknown field, and it leaves behind what git drops if a person has touched it.
// Either way, the write holds only if the object is as it was when its owner was checked.

// absentVersion makes an apply create-only: the server ignores the version when
// it creates an object, and no existing object has this one.
const absentVersion = "1"

var dryRun = []string{metav1.DryRunAll}

// purpose says why an object is sent.
type purpose int

const (
	toWrite purpose = iota
	// toPreview is the dry run of toWrite.
	toPreview
	// toCompare is a dry run that asks only whether the cluster has what git declares.
	toCompare
)

// request is one write of an object, or one dry run.
type request struct {
	*Change
	o       *object
	kind    kube.Kind
	purpose purpose
	body    *unstructured.Unstructured
	manager string
	// entries are the live object's field managers, once the bundle has inherited its predecessors' fields.
	entries   []metav1.ManagedFieldsEntry
	inherited bool
}

// send returns the object as the server has it afterwards. Every write of an object's content, and every dry run of one, goes through it.
func (c *Change) send(ctx context.Context, kind kube.Kind, o *object, why purpose) (*unstructured.Unstructured, error) {
	r, err := c.newRequest(ctx, kind, o, why)
	if err != nil {
		return nil, err
	}
	ctx = o.notingIgnored(ctx)

	o.onlyMarked = why != toCompare && c.adoptsAsItIs(o)
	if o.onlyMarked {
		return r.patch(ctx, withMetadataOf(o.live, r.merged()), r.dryRun())
	}
	if !r.needsPatch() {
		result, err := r.apply(ctx)
		for couldNotMerge(err) && c.schemaMayLag(o.ref) && ctx.Err() == nil {
			time.Sleep(establishTime / 10) // or a patch would have a new field ignored
			result, err = r.apply(ctx)
		}
		if !applyFellShort(err) {
			return result, err
		}
	}
	if o.live == nil {
		return c.session.create(ctx, kind, r.body, metav1.CreateOptions{DryRun: r.dryRun(), FieldManager: r.manager, FieldValidation: c.set.validation()})
	}
	return r.mergeAndPatch(ctx)
}

func (c *Change) newRequest(ctx context.Context, kind kube.Kind, o *object, why purpose) (r request, err error) {
	body, guessed := c.body(o)
	o.guessed = o.guessed || guessed
	c.stampGeneration(o, body, why != toWrite)
	r = request{Change: c, o: o, kind: kind, purpose: why, body: body, manager: managerOf(c.owner, o.ref)}
	if o.live == nil {
		return r, nil
	}
	c.followInjector(o, body)
	mirrorEmptyAccount(o, body)
	if err := c.followAutoscaler(ctx, o, body); err != nil {
		return r, err
	}
	if err := c.keepDroppedReplicas(ctx, o, body); err != nil {
		return r, err
	}
	if why == toCompare {
		r.entries = o.live.GetManagedFields()
	} else {
		r.entries, r.inherited, err = inheritFields(o, r.manager)
	}
	return r, err
}

func (r request) objects() dynamic.ResourceInterface {
	return r.session.Client.Objects(r.kind, r.o.ref.Namespace)
}

func (r request) dryRun() []string {
	if r.purpose == toWrite {
		return nil
	}
	return dryRun
}

// needsPatch reports whether an apply, though the server might take it, would not have the right result.
func (r request) needsPatch() bool {
	o := r.o
	switch {
	case o.live == nil || isNamespace(o.ref):
		return false
	case droppedRollingUpdate(o) != "":
		return true
	case r.purpose == toCompare:
		return false
	case len(r.entries) == 0 && o.previous != nil:
		return true // an apply would take all that it holds for someone else's
	case r.purpose == toPreview && r.hasFieldsToTake():
		return true // the dry run of an apply would not show what goes once the bundle holds these fields
	}
	_, beyondApply := r.mergeBody()
	return beyondApply
}

// hasFieldsToTake reports whether the server does not yet count all of the bundle's fields as applied.
func (r request) hasFieldsToTake() bool {
	return r.inherited || slices.ContainsFunc(r.entries, func(entry metav1.ManagedFieldsEntry) bool {
		return isOf(entry, r.manager) && entry.Operation != metav1.ManagedFieldsOperationApply
	})
}

// dropsAdditions reports whether the force option removes what people have added to git's lists.
// That is no reason to restart pods at a takeover, and a tolerated field may be such an item.
func (r request) dropsAdditions() bool {
	return r.set.Force && marked(r.owner, r.o.live) && len(r.set.Tolerance.Pointers(r.o.ref)) == 0
}

// apply makes the server-side apply.
func (r request) apply(ctx context.Context) (*unstructured.Unstructured, error) {
	if r.purpose == toWrite && r.hasFieldsToTake() {
		if err := r.takeFields(ctx); err != nil {
			return nil, err
		}
	}
	return r.sendApply(ctx, r.body, r.dryRun())
}

// takeFields has the server count all of the bundle's fields as applied. That loses which of
// them are only defaults, which a patch needs to know. So a dry run shows first that none will be needed.
func (r request) takeFields(ctx context.Context) error {
	if _, err := r.sendApply(ctx, r.body, dryRun); err != nil {
		return err
	}
	entries, err := asApplied(r.entries, r.manager)
	if err == nil {
		err = r.patchMetadata(ctx, r.kind, r.o, map[string]any{"managedFields": entries})
	}
	if err != nil {
		return fmt.Errorf("take over its fields: %w", err)
	}
	return nil
}

// sendApply adds the conditions to a copy of body, and applies that.
func (r request) sendApply(ctx context.Context, body *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
	body = &unstructured.Unstructured{Object: maps.Clone(body.Object)}
	metadata, _ := body.Object["metadata"].(map[string]any)
	body.Object["metadata"] = maps.Clone(metadata)
	body.SetResourceVersion(absentVersion)
	if live := r.o.live; live != nil {
		body.SetResourceVersion(live.GetResourceVersion())
		body.SetUID(live.GetUID()) // or an update that lands late would bring a pruned object back
	}
	data, err := body.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return r.objects().Patch(ctx, r.o.ref.Name, types.ApplyPatchType, data, metav1.PatchOptions{
		FieldManager: r.manager, Force: new(true), FieldValidation: r.set.validation(), DryRun: dryRun,
	})
}

// mergeAndPatch writes an existing object without an apply.
func (r request) mergeAndPatch(ctx context.Context) (*unstructured.Unstructured, error) {
	if len(r.entries) == 0 {
		r.entries = r.firstManagers(ctx)
	}
	merged := r.merged()
	if err := holdDeclared(merged, r.body, r.manager); err != nil {
		return nil, err
	}
	result, err := r.patch(ctx, merged, r.dryRun())
	if apierrors.IsInvalid(err) && !isImmutable(err) {
		return r.overrule(ctx, merged, err)
	}
	return result, err
}

// firstManagers returns managers for an object that has none. Only an apply has the server
// list its fields, under untrackedManager, so this makes the dry run of one that declares nothing.
func (r request) firstManagers(ctx context.Context) []metav1.ManagedFieldsEntry {
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(r.body.GroupVersionKind())
	empty.SetName(r.o.ref.Name)
	result, err := r.sendApply(ctx, empty, dryRun)
	if err != nil {
		return nil // the server cannot track this object, and any other fault will meet the patch too
	}
	return result.GetManagedFields()
}

// mergeBody merges the body into the live object, and reports whether an apply would make
// something else. Every update asks that, so it copies neither, and the result must not be changed.
func (r request) mergeBody() (result *unstructured.Unstructured, beyondApply bool) {
	var previous *unstructured.Unstructured
	if r.o.previous != nil {
		previous = r.set.Tolerance.Without(r.o.ref, r.o.previous)
	}
	m := threeWay{keepUndeclared: r.purpose == toCompare, dropAdditions: r.dropsAdditions()}
	result = m.merge(r.body, r.o.live, previous, managersOf(r.entries, r.manager))
	return result, m.beyondApply
}

// merged returns what a patch is to make of the live object.
func (r request) merged() *unstructured.Unstructured {
	o := r.o
	shared, _ := r.mergeBody()
	merged, entries := shared.DeepCopy(), slices.Clone(r.entries)
	if !isBuiltIn(o.ref) {
		// The server converts a custom resource to each of its managers' versions, and forgets all
		// managers if it then has a field that one of those lacks. A default is enough for that.
		for i := range entries {
			entries[i].APIVersion = o.live.GetAPIVersion()
		}
	}
	merged.SetManagedFields(entries)
	if field := droppedRollingUpdate(o); field != "" {
		unstructured.RemoveNestedField(merged.Object, "spec", field, "rollingUpdate")
	}
	return merged
}

// patch makes the live object into merged. Its metadata holds the conditions: the UID and the resourceVersion.
func (r request) patch(ctx context.Context, merged *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	var operations []operation
	for name := range r.o.live.Object {
		if _, stays := merged.Object[name]; !stays {
			// The server works out the patch before it checks the conditions, so the field may be gone already.
			operations = append(operations, operation{Op: "add", Path: health.Below("", name)}, operation{Op: "remove", Path: health.Below("", name)})
		}
	}
	for name, value := range merged.Object {
		operations = append(operations, operation{Op: "add", Path: health.Below("", name), Value: value})
	}
	data, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	result, err := r.objects().Patch(ctx, r.o.ref.Name, types.JSONPatchType, data, metav1.PatchOptions{
		FieldManager: r.manager, FieldValidation: r.set.validation(), DryRun: dryRun,
	})
	if apierrors.IsNotFound(err) && detailsOf(err).Name == r.o.ref.Name {
		return nil, apierrors.NewConflict(r.kind.Resource.GroupResource(), r.o.ref.Name, err) // as an apply is answered
	}
	return result, explainUnreadable(err, r.body)
}

// create creates an object that an apply cannot, or makes the dry run of that.
func (s *Session) create(ctx context.Context, kind kube.Kind, u *unstructured.Unstructured, options metav1.CreateOptions) (*unstructured.Unstructured, error) {
	result, err := s.Client.Objects(kind, u.GetNamespace()).Create(ctx, u, options)
	return result, explainUnreadable(err, u)
}

// droppedRollingUpdate names the field of spec in which git replaces RollingUpdate with another strategy,
// or returns "". The settings that the server filled in must go then, and an apply cannot remove them.
func droppedRollingUpdate(o *object) string {
	if o.live == nil || o.ref.Group != "apps" {
		return ""
	}
	for _, field := range []string{"strategy", "updateStrategy"} {
		wanted, actual := stringAt(o.want, "spec", field, "type"), stringAt(o.live, "spec", field, "type")
		if actual == "RollingUpdate" && wanted != "" && wanted != actual && valueAt(o.want.Object, "spec", field, "rollingUpdate") == nil {
			return field
		}
	}
	return ""
}
