package main

import (
	"fmt"
	"maps"
)

// appName names a bundle's folder and its one ConfigMap.
func appName(i int) string { return fmt.Sprintf("app-%05d", i) }

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  value: %q\n", name, value)
}

// configMapFiles returns one small bundle.
func configMapFiles(bundle, name, value string) map[string]string {
	return map[string]string{"apps/" + bundle + "/configmap.yaml": configMap(name, value)}
}

// smallBundles returns the files of the bundles from first to before end.
func smallBundles(first, end int, value string) map[string]string {
	files := map[string]string{}
	for i := first; i < end; i++ {
		maps.Copy(files, configMapFiles(appName(i), appName(i), value))
	}
	return files
}

// chartBundle returns the files of a bundle that is a chart, but for its templates.
func chartBundle(name, values string) map[string]string {
	return map[string]string{
		"apps/" + name + "/Chart.yaml": "apiVersion: v2\nname: app\nversion: 0.1.0\n",
		"apps/" + name + "/fleet.yaml": fmt.Sprintf("helm: {releaseName: %s, values: %s}\n", name, values),
	}
}

// configMapChart returns a chart of one ConfigMap, which holds the value "value".
func configMapChart(name, values string) map[string]string {
	files := chartBundle(name, values)
	files["apps/"+name+"/templates/configmap.yaml"] = configMap("{{ .Release.Name }}", "{{ .Values.value }}")
	return files
}
