package e2e

import (
	"fmt"
	"maps"
	"strings"

	"github.com/pushboat/pushboat/internal/testenv"
)

func merged(parts ...files) files {
	all := files{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

// configMap is a manifest whose one key, "value", WantValue reads back.
func configMap(name, value string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  value: %q\n", name, value)
}

// app is the bundle apps/NAME, with one ConfigMap of that name.
func app(name, value string) files {
	return files{"apps/" + name + "/" + name + ".yaml": configMap(name, value)}
}

// oldApps is the bundles apps/old/a0 and so on, and the names of their ConfigMaps.
func oldApps(n int) (all files, names []string) {
	all = files{}
	for i := range n {
		name := fmt.Sprint("a", i)
		all["apps/old/"+name+"/map.yaml"], all["apps/old/"+name+"/fleet.yaml"] = configMap(name, "1"), "{}"
		names = append(names, name)
	}
	return all, names
}

// chart is a Helm chart in dir, whose ConfigMap is named after the release and
// holds .Values.value.
func chart(dir string) files {
	return files{
		dir + "/Chart.yaml":               "apiVersion: v2\nname: greeter\nversion: 0.1.0\n",
		dir + "/values.yaml":              "value: chart-default\n",
		dir + "/templates/configmap.yaml": strings.TrimPrefix(configMap("{{ .Release.Name }}", "{{ .Values.value }}"), "---\n"),
	}
}

// releaseOfWeb is apps/web, released as "web", with more keys for its helm block.
func releaseOfWeb(options string) files {
	f := chart("apps/web")
	f["apps/web/fleet.yaml"] = "helm: {releaseName: web, " + options + "}\n"
	return f
}

func publishedWeb(version string) testenv.Chart { return testenv.Chart{Name: "web", Version: version} }

// remoteChartApp is the bundle apps/NAME, with these keys in its helm block.
// The chart "web" gives it the ConfigMap NAME-web, which holds the version.
func remoteChartApp(name, format string, args ...any) files {
	return files{"apps/" + name + "/fleet.yaml": fmt.Sprintf("helm: {releaseName: %s, %s}\n", name, fmt.Sprintf(format, args...))}
}

// workload is a Deployment that becomes ready only on a Cluster with controllers.
func workload(name, image string, replicas int) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[3]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers: [{name: main, image: %[2]s}]
`, name, image, replicas)
}

// annotatedWorkload is a workload of one Pod, which has an annotation such as heldByKubelet.
func annotatedWorkload(name, image, annotation string) string {
	text := strings.Replace(workload(name, image, 1), "metadata: {labels:", "metadata: {annotations: {"+annotation+"}, labels:", 1)
	if annotation == failedByKubelet {
		// A Deployment fails only at its deadline. A healthy one could miss so short a deadline too.
		text += "  progressDeadlineSeconds: 1\n"
	}
	return text
}

// deploymentYAML is a Deployment; spec holds more lines of its spec, and pod of its pod's.
func deploymentYAML(name, spec, pod string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
spec:
  selector: {matchLabels: {app: %[1]s}}
  %[2]s
  template:
    metadata:
      labels: {app: %[1]s}
    spec:
      containers: [{name: main, image: "web:1"}]
      %[3]s
`, name, spec, pod)
}

// jobYAML is a Job that fails with its first Pod. Its annotations may hold one for the stand-in kubelet.
func jobYAML(name, image, annotations string) string {
	return fmt.Sprintf(`---
apiVersion: batch/v1
kind: Job
metadata:
  name: %s
  annotations: {%s}
spec:
  backoffLimit: 0
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}
`, name, annotations, image)
}

func crdYAML(group, kind, description string) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[3]ss.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[2]s, plural: %[3]ss}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: %[4]q}}}
`, group, kind, strings.ToLower(kind), description)
}

const claimYAML = `---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

// The annotations go on a Pod, in a pod template or on a Job. letKubeletGo is a patch for a Pod or a Job.
const (
	heldByKubelet   = testenv.KubeletAnnotation + ": " + testenv.Unready
	failedByKubelet = testenv.KubeletAnnotation + ": " + testenv.Failed
	letKubeletGo    = `{"metadata":{"annotations":{"` + testenv.KubeletAnnotation + `":null}}}`
	// outcomeValue lets the value "outcome" decide what the stand-in kubelet reports.
	outcomeValue = testenv.KubeletAnnotation + `: "{{ .Values.outcome }}"`
)
