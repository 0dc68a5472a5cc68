package apply

import (
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// tidy removes what belongs to the server or to controllers, and so must
// neither be applied nor compared.
func tidy(u *unstructured.Unstructured, ref model.Ref) {
	manifest.DropServerFields(u)
	for _, field := range []string{"labels", "annotations"} {
		if valueAt(u.Object, "metadata", field) == nil {
			unstructured.RemoveNestedField(u.Object, "metadata", field)
		}
	}
	mirrorServiceAccount(u, ref)
	dropEmptyCAs(u, ref)
	switch {
	case ref.Is("", "Secret"):
		foldStringData(u)
	case ref.Is("rbac.authorization.k8s.io", "ClusterRole") && u.Object["aggregationRule"] != nil:
		delete(u.Object, "rules")
	}
}

// foldStringData moves stringData into data. The server does the same, but
// then forgets who wrote the keys, and would never remove one.
func foldStringData(secret *unstructured.Unstructured) {
	plain, _ := secret.Object["stringData"].(map[string]any)
	data, ok := secret.Object["data"].(map[string]any)
	if !ok && secret.Object["data"] != nil {
		return
	}
	for key, value := range plain {
		if text, ok := value.(string); ok || value == nil {
			if data == nil {
				data = map[string]any{}
				secret.Object["data"] = data
			}
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	if plain != nil && len(plain) == 0 {
		delete(secret.Object, "stringData")
	}
}
