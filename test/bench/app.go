package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"sigs.k8s.io/yaml"
)

// appSize is the number of objects in an ordinary app.
const appSize = 20

// application is a bundle of Deployments, Services, ConfigMaps and RBAC.
type application struct {
	name string
	// size is the number of objects, and a multiple of ten.
	size int
	// A chart has each Cluster's own host name among its values.
	isChart bool
	// tag is that of the first Deployment's image, and setting is in the first ConfigMap. Each is in no other object.
	tag, setting string
}

// newApps returns apps of which every other one is a chart.
func (b *bench) newApps(n int) (apps []application) {
	for i := range n {
		apps = append(apps, b.newApp(appName(i), appSize, i%2 == 1))
	}
	return apps
}

func (b *bench) newApp(name string, size int, isChart bool) application {
	return application{name: name, size: size, isChart: isChart, tag: b.newValue(), setting: b.newValue()}
}

// object is a manifest. collection is the path of its kind, with %s for the namespace.
type object struct{ collection, name, manifest string }

const (
	configMapPath  = "/api/v1/namespaces/%s/configmaps"
	deploymentPath = "/apis/apps/v1/namespaces/%s/deployments"
)

// appValues are what differs between Clusters and commits.
type appValues struct {
	Tag     string `json:"tag"`
	Setting string `json:"setting"`
	Host    string `json:"host"`
}

func (a application) valuesOn(cluster string) appValues {
	if !a.isChart {
		cluster = shopName
	}
	return appValues{Tag: a.tag, Setting: a.setting, Host: cluster + ".example.com"}
}

// objects come in parts of ten: two workloads, and the account and the settings that they share.
func (a application) objects(v appValues) (objects []object) {
	add := func(collection, name, template, part string) {
		fill := strings.NewReplacer("$app", a.name, "$part", part, "$name", name, "$tag", v.Tag, "$setting", v.Setting, "$host", v.Host)
		objects = append(objects, object{collection, name, fill.Replace(template)})
	}
	for i := range a.size / 10 {
		part := fmt.Sprintf("%s-%d", a.name, i)
		add("/api/v1/namespaces/%s/serviceaccounts", part, accountTemplate, part)
		add("/apis/rbac.authorization.k8s.io/v1/namespaces/%s/roles", part, roleTemplate, part)
		add("/apis/rbac.authorization.k8s.io/v1/namespaces/%s/rolebindings", part, bindingTemplate, part)
		for _, name := range []string{part + "-web", part + "-api"} {
			add(configMapPath, name, settingsTemplate, part)
			add("/api/v1/namespaces/%s/services", name, serviceTemplate, part)
			add(deploymentPath, name, deploymentTemplate, part)
			v.Tag, v.Setting = "stable", "default"
		}
		add(configMapPath, part, settingsTemplate, part)
	}
	return objects
}

func (a application) dir() string { return "apps/" + a.name }

// files has one file for each object.
func (a application) files() map[string]string {
	files, dir, values := map[string]string{}, a.dir(), a.valuesOn("${ .ClusterName }")
	if a.isChart {
		encoded, _ := json.Marshal(values) // it has only strings
		files, dir = chartBundle(a.name, string(encoded)), dir+"/templates"
		values = appValues{Tag: "{{ .Values.tag }}", Setting: "{{ .Values.setting }}", Host: "{{ .Values.host }}"}
	}
	for i, o := range a.objects(values) {
		files[fmt.Sprintf("%s/%03d.yaml", dir, i)] = o.manifest
	}
	return files
}

func filesOf(apps []application) map[string]string {
	files := map[string]string{}
	for _, a := range apps {
		maps.Copy(files, a.files())
	}
	return files
}

// rendered returns the objects that apps have in a place, as JSON.
func (s *stage) rendered(p place, apps ...application) (objects []object) {
	for _, a := range apps {
		for _, o := range a.objects(a.valuesOn(p.namespace)) {
			data, err := yaml.YAMLToJSON([]byte(o.manifest))
			s.must(err)
			o.manifest = string(data)
			objects = append(objects, o)
		}
	}
	return objects
}
