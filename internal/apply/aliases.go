package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/pushboat/pushboat/internal/model"
)

// accountFields are two spellings of one field. The server fills each in from the
// other, so neither would go when git drops one, unless the bundle holds both.
var accountFields = []string{"serviceAccountName", "serviceAccount"}

// podSpecPath returns where a workload has its pods' spec, or nil if that cannot change.
func podSpecPath(ref model.Ref) []string {
	switch {
	case ref.Is("batch", "CronJob"):
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	case ref.Group == "apps":
		return []string{"spec", "template", "spec"}
	}
	return nil
}

// mirrorServiceAccount declares both spellings, if one is declared.
func mirrorServiceAccount(u *unstructured.Unstructured, ref model.Ref) {
	path := podSpecPath(ref)
	if path == nil {
		return
	}
	pod, _ := valueAt(u.Object, path...).(map[string]any)
	for _, field := range accountFields {
		if name, _ := pod[field].(string); name != "" {
			pod["serviceAccountName"], pod["serviceAccount"] = name, name
			return
		}
	}
}

// mirrorEmptyAccount lets an empty serviceAccountName in body win over one that a person has set.
func mirrorEmptyAccount(o *object, body *unstructured.Unstructured) {
	path := podSpecPath(o.ref)
	pod, _ := valueAt(body.Object, path...).(map[string]any)
	if path != nil && pod["serviceAccountName"] == "" && slices.ContainsFunc(othersWithin(o.live.GetManagedFields(), append(path, "serviceAccount"), fieldManager), isKubectl) {
		pod["serviceAccount"] = ""
	}
}

// withAliases adds to a predecessor's fields those that the server has filled in from them.
func withAliases(ref model.Ref, fields *fieldpath.Set) *fieldpath.Set {
	if !ref.Is("", "Secret") {
		return withAccountAlias(ref, fields)
	}
	folded := &fieldpath.Set{}
	fields.WithPrefix(fieldpath.PathElement{FieldName: new("stringData")}).Iterate(func(key fieldpath.Path) {
		folded.Insert(append(fieldpath.MakePathOrDie("data"), key...))
	})
	return fields.Union(folded)
}

// withAccountAlias returns fields with both spellings, if it has one.
func withAccountAlias(ref model.Ref, fields *fieldpath.Set) *fieldpath.Set {
	var both []fieldpath.Path
	for _, field := range accountFields {
		var path fieldpath.Path
		for _, name := range append(podSpecPath(ref), field) {
			path = append(path, fieldpath.PathElement{FieldName: &name})
		}
		both = append(both, path)
	}
	if podSpecPath(ref) == nil || !slices.ContainsFunc(both, fields.Has) {
		return fields
	}
	return fields.Union(fieldpath.NewSet(both...))
}
