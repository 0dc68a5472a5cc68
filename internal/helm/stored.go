package helm

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/release"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// This file turns objects and hooks into the text that a revision stores, and back.

func manifestOf(objects []manifest.Object) (string, error) {
	var text strings.Builder
	for _, o := range objects {
		data, err := yaml.Marshal(o.Object)
		if err != nil {
			return "", o.Problemf("%v", err)
		}
		fmt.Fprintf(&text, "---\n# Source: %s\n%s", strings.Trim(strconv.Quote(o.File), `"`), data)
	}
	return text.String(), nil
}

// sourceLine starts each document of a stored manifest, and names its template.
var sourceLine = regexp.MustCompile(`(?m)^---\n# Source: (.*)\n`)

func objectsOf(r *release.Release) ([]manifest.Object, error) {
	var objects []manifest.Object
	sources := sourceLine.FindAllStringSubmatch(r.Manifest, -1)
	for i, text := range sourceLine.Split(r.Manifest, -1) {
		file := fmt.Sprintf("revision %d", r.Version)
		if i > 0 {
			file = sources[i-1][1]
		}
		parsed, err := manifest.ParseGenerated(file, []byte(text))
		if err != nil {
			return nil, err
		}
		objects = append(objects, parsed...)
	}
	for _, o := range objects {
		dropFleetMarks(o)
	}
	return objects, nil
}

func refsOf(objects []manifest.Object) []model.Ref {
	var refs []model.Ref
	for _, o := range objects {
		refs = append(refs, manifest.RefOf(o.Unstructured))
	}
	return refs
}

// placedObjects returns a revision's objects, unless it is unusable. A cluster that does
// not answer is an error: to carry on would make a needless revision.
func placedObjects(r *release.Release, place Placer) (objects []manifest.Object, usable bool, err error) {
	objects, err = objectsOf(r)
	if err == nil {
		err = place(objects)
	}
	if errors.As(err, &manifest.Problem{}) {
		return nil, false, nil
	}
	return manifest.LastCopies(objects), err == nil, err
}

func hooksOf(objects []manifest.Object) ([]*release.Hook, error) {
	var hooks []*release.Hook
	for _, o := range objects {
		text, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, o.Problemf("%v", err)
		}
		annotations := o.GetAnnotations()
		hook := &release.Hook{Name: o.GetName(), Kind: o.GetKind(), Path: o.File, Manifest: string(text)}
		hook.Weight, _ = strconv.Atoi(annotations[release.HookWeightAnnotation])
		for _, event := range words(annotations[release.HookAnnotation]) {
			hook.Events = append(hook.Events, release.HookEvent(strings.TrimSuffix(event, "-success")))
		}
		for _, policy := range words(annotations[release.HookDeleteAnnotation]) {
			hook.DeletePolicies = append(hook.DeletePolicies, release.HookDeletePolicy(policy))
		}
		hooks = append(hooks, hook)
	}
	return hooks, nil
}

func words(list string) []string {
	return strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " ")))
}

func parseHook(hook *release.Hook) (manifest.Object, error) {
	objects, err := manifest.ParseGenerated(hook.Path, []byte(hook.Manifest))
	if err != nil || len(objects) != 1 {
		return manifest.Object{}, cmp.Or(err, fmt.Errorf("%s does not hold one object", hook.Path))
	}
	return objects[0], nil
}
