package templating

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/manifest"
)

// addObjects splits a template's output by Helm's rule, which is looser than
// YAML's: charts rely on it to repair a "---" that lost its line break.
func (r *Rendered) addObjects(file, text string) error {
	docs := releaseutil.SplitManifests(text)
	keys := slices.Collect(maps.Keys(docs))
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	for _, key := range keys {
		objects, err := parseDocument(file, docs[key]+"\n")
		if err != nil {
			return err
		}
		r.Objects = append(r.Objects, objects...)
	}
	return nil
}

// parseDocument follows Helm, which decides by a whole document whether it is a hook,
// and reads no more than the head of one that it does not create.
func parseDocument(file, text string) ([]manifest.Object, error) {
	objects, err := manifest.ParseGenerated(file, []byte(text))
	if !strings.Contains(text, release.HookAnnotation) || (err == nil && len(objects) == 1 && objects[0].IsHook()) {
		return objects, err
	}
	var head releaseutil.SimpleHead
	if yaml.Unmarshal([]byte(text), &head) != nil || head.Metadata == nil {
		return objects, err
	}
	marks := head.Metadata.Annotations
	events, isHook := marks[release.HookAnnotation]
	switch {
	case !isHook:
		return objects, err
	case err != nil && (onlyTests(events) || hasUnknownEvent(events)):
		return nil, nil
	}
	maps.DeleteFunc(marks, func(key, _ string) bool { return !strings.HasPrefix(key, release.HookAnnotation) })
	for _, item := range objects { // The document is a List.
		annotations := maps.Clone(marks)
		maps.Copy(annotations, item.GetAnnotations())
		item.SetAnnotations(annotations)
	}
	return objects, err
}
