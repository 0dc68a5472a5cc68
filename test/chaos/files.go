package main

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/testenv"
)

// repoName is the GitRepo's name.
const repoName = "shop"

// fullName is the name of a bundle in the status, and of its Helm release.
func fullName(bundle string) string { return repoName + "-apps-" + bundle }

// bundleNamed is the reverse of fullName.
func bundleNamed(full string) (string, bool) { return strings.CutPrefix(full, fullName("")) }

// flaws fail at different steps: reading the bundle, rendering it, applying it, and running its hook.
var flaws = []struct{ what, file, content string }{
	{"an unreadable fleet.yaml", "fleet.yaml", "helm: [\n"},
	{"a syntax error", "flaw.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: [\n"},
	{"an object that the server refuses", "flaw.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: flaw}\ndata: {'not a key': x}\n"},
	failingHook: {"a hook that fails", "flaw.yaml", manifest(behindFailedHook, "applied")},
}

// failingHook is the last of the flaws, which only the hooked bundle can have.
const failingHook = 3

// flawPrefix starts the name of an object that the server refuses, and its bundle's name ends it.
const flawPrefix = "flaw-"

// hookJob is the hooked bundle's hook. The real Job controller runs it.
func (t tree) hookJob() string {
	outcome, expiry := "", ""
	if t.broken == hookedBundle && t.flaw == failingHook {
		outcome = testenv.Failed
	}
	if t.hookExpires {
		expiry = "ttlSecondsAfterFinished: 0"
	}
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata:
  name: hook
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    %s: %q
spec:
  backoffLimit: 0
  %s
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: example.invalid/hook}]
`, testenv.KubeletAnnotation, outcome, expiry)
}

// Each cluster's extension server has a group of its own, as clusters may share an API server.
const extensionDomain, extensionKind = ".example.com", "Gauge"

func ifExtensionIsServed(content string) string {
	return fmt.Sprintf("{{ if .Capabilities.APIVersions.Has (print .Release.Namespace %q) }}\n%s{{ end }}\n", extensionDomain+"/v1/"+extensionKind, content)
}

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
		switch o := t.objects[r]; {
		case o.bundle != name:
		case r == conditional:
			add(r.name+".yaml", ifExtensionIsServed(manifest(r, o.value)))
		default:
			add(r.name+".yaml", manifest(r, o.value))
		}
	}
	if name == hookedBundle {
		add("hook.yaml", t.hookJob())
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
