package apply

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
)

// overrule answers the refusal of an object in which git's fields and someone else's do not go
// together, as when a port's number was edited by hand and git's port has the same name. With the
// force option, the refused fields become exactly what git declares. Without it, the error says who changed them.
func (r request) overrule(ctx context.Context, merged *unstructured.Unstructured, refusal error) (*unstructured.Unstructured, error) {
	asDryRun := r.dryRun()
	if !r.set.Force {
		asDryRun = dryRun
	}
	var edits []string
	wanted := r.bodyWithTolerated()
	// Each round settles a field for good, and may show that another one depends on it.
	for err := refusal; apierrors.IsInvalid(err); {
		more := r.restoreRefused(merged, wanted, err)
		if len(more) == 0 {
			break
		}
		edits = append(edits, more...)
		var result *unstructured.Unstructured
		result, err = r.patch(ctx, merged, asDryRun)
		switch {
		case err == nil && r.set.Force:
			return result, nil
		case err == nil:
			return nil, fmt.Errorf("%w. Git's version does not go with what %s: undo that, or set correctDrift.force in fleet.yaml to overwrite it",
				cutToFields(refusal), strings.Join(edits, ", and "))
		case !apierrors.IsInvalid(err):
			return nil, err
		}
	}
	return nil, refusal
}

// bodyWithTolerated returns the body with the tolerated fields that it leaves out because others hold them.
func (r request) bodyWithTolerated() *unstructured.Unstructured {
	body := r.body.DeepCopy()
	root := rootField(body, r.o.live, r.manager)
	for _, pointer := range r.set.Tolerance.Pointers(r.o.ref) {
		root.along(health.Steps(pointer), field.withTheirs)
	}
	return body
}

// restoreRefused gives the refused fields of merged their wanted values, where others have a part in them. It says who had changed what.
func (r request) restoreRefused(merged, wanted *unstructured.Unstructured, refusal error) (edits []string) {
	for _, cause := range causesOf(refusal) {
		path := refusedPath(merged.Object, cause.Field)
		if len(path) == 0 || slices.Contains(sharedFields, path[0]) {
			continue
		}
		others, declared := othersWithin(r.entries, path, r.manager), valueAt(wanted.Object, path...)
		if len(others) == 0 || reflect.DeepEqual(valueAt(merged.Object, path...), declared) {
			continue
		}
		parent, _ := valueAt(merged.Object, path[:len(path)-1]...).(map[string]any)
		with(parent, path[len(path)-1], declared)
		edits = append(edits, fmt.Sprintf("%s has changed in %s", strings.Join(others, " or "), strings.Join(path, ".")))
	}
	return edits
}

// refusedPath finds a refused field in an object, or else the outermost list that it is in. It returns nil if that is absent.
func refusedPath(fields map[string]any, refused string) (path []string) {
	refused, _, _ = strings.Cut(refused, "[")
	for step := range strings.SplitSeq(refused, ".") {
		names := slices.Collect(maps.Keys(fields))
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, step) }) // some validators capitalize a name
		if i < 0 {
			return nil
		}
		path = append(path, names[i])
		fields, _ = fields[names[i]].(map[string]any)
	}
	return path
}
