package render

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
)

// checkSecrets refuses a malformed Secret, because the API server's own refusal would quote its values.
func checkSecrets(out Output) error {
	for _, o := range slices.Concat(out.CRDs, out.Objects, out.Hooks) {
		if o.GetAPIVersion() != "v1" || o.GetKind() != "Secret" || templating.OnlyForTests(o) {
			continue
		}
		if fault := secretFault(o); fault != "" {
			return o.Problemf("Secret %s: %s", o.GetName(), fault)
		}
	}
	return nil
}

// secretFault names a key, and never a value.
func secretFault(secret manifest.Object) string {
	plain, _ := secret.Object["stringData"].(map[string]any)
	for _, field := range []string{"data", "stringData"} {
		entries, isMap := secret.Object[field].(map[string]any)
		if !isMap && secret.Object[field] != nil {
			return field + " must be a map"
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			text, isText := entries[key].(string)
			_, replaced := plain[key]
			switch {
			case entries[key] == nil, field == "data" && replaced:
			case !isText:
				return fmt.Sprintf("the value of %q in %s must be text; quote it", key, field)
			case field == "data" && !isBase64(text):
				return fmt.Sprintf("the value of %q in data must be base64; plain text belongs in stringData", key)
			}
		}
	}
	return ""
}

func isBase64(text string) bool {
	_, err := base64.StdEncoding.DecodeString(text)
	return err == nil
}
