package main

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// repoName is the GitRepo's name.
const repoName = "shop"

// fullName is the name of a bundle in the status, and of its Helm release.
func fullName(bundle string) string { return repoName + "-apps-" + bundle }

// flaws fail at different steps: reading the bundle, rendering it, and applying it.
var flaws = []struct{ what, file, content string }{
	{"an unreadable fleet.yaml", "fleet.yaml", "helm: [\n"},
	{"a syntax error", "flaw.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: [\n"},
	{"an object that the server refuses", "flaw.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: flaw}\ndata: {'not a key': x}\n"},
}

// flawPrefix starts the name of an object that the server refuses, and its bundle's name ends it.
const flawPrefix = "flaw-"

const hookJob = `apiVersion: batch/v1
kind: Job
metadata:
  name: hook
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: example.invalid/hook}]
`

func manifest(r ref, value string) string {
	switch r.kind {
	case "Secret":
		return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {value: %s}\n", r.name, value)
	case "Deployment":
		return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}, annotations: {value: %[2]s}}
    spec:
      containers: [{name: main, image: example.invalid/app}]
`, r.name, value)
	default:
		return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {value: %s}\n", r.name, value)
	}
}

// files writes the tree out, by path.
func (t tree) files() map[string]string {
	all := map[string]string{}
	for name := range t.bundles {
		for file, content := range t.bundleFiles(name) {
			all[path.Join("apps", name, file)] = content
		}
	}
	return all
}

func (t tree) bundleFiles(name string) map[string]string {
	files, manifests := map[string]string{"fleet.yaml": "{}\n"}, map[string]string{}
	if name == dependentBundle {
		files["fleet.yaml"] = "dependsOn: [{name: " + fullName(baseBundle) + "}]\n"
	}
	if slices.Contains(stagedBundles, name) {
		files["fleet.yaml"] = "rolloutStrategy: {maxUnavailable: 0, partitions: [{clusterName: " + canary + "}]}\n"
	}
	var resources []string
	add := func(file, content string) { manifests[file], resources = content, append(resources, file) }
	for _, r := range t.refs() {
		if o := t.objects[r]; o.bundle == name {
			add(r.name+".yaml", manifest(r, o.value))
		}
	}
	if name == hookedBundle {
		add("hook.yaml", hookJob)
	}
	if flaw := flaws[t.flaw]; t.broken == name && flaw.file == "fleet.yaml" {
		files[flaw.file] = flaw.content
	} else if t.broken == name {
		add(flaw.file, strings.Replace(flaw.content, "name: flaw", "name: "+flawPrefix+name, 1))
	}

	dir := ""
	switch t.bundles[name] {
	case kustomized:
		files["kustomization.yaml"] = "resources: [" + strings.Join(resources, ", ") + "]\n"
	case chart:
		dir, files["Chart.yaml"] = "templates", "apiVersion: v2\nname: "+name+"\nversion: 0.1.0\n"
	}
	for file, content := range manifests {
		files[path.Join(dir, file)] = content
	}
	return files
}
