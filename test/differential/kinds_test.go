package differential

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// This file is the generator's data: the kinds in a chart, and the places in each that change. Values are YAML.
// They need not fit together, because the generator drops a change that makes an object invalid.

// A kind describes one object. A chart has at most one of each kind, named "app".
type kind struct {
	name, resource string
	// versions start with the one that base is written in.
	versions []string
	base     string
	places   []place
	// misplaced are fields that the kind does not have.
	misplaced []place
	// refused are values that the server does not accept in an update.
	refused []place
}

// A place is a field that takes one of some values, or a list. An item of a list is one of the keys, merged
// with one of the bodies if there are any.
type place struct {
	path         string
	values       []string
	keys, bodies []string
}

func field(path string, values ...string) place { return place{path: path, values: values} }

// list takes its keys and its bodies separated by "|".
func list(path, keys, bodies string) place {
	p := place{path: path, keys: strings.Split(keys, "|")}
	if bodies != "" {
		p.bodies = strings.Split(bodies, "|")
	}
	return p
}

func kindNamed(name string) kind {
	return kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })]
}

func resourceOf(o object) schema.GroupVersionResource {
	name, _ := o["kind"].(string)
	version, _ := o["apiVersion"].(string)
	return schema.FromAPIVersionAndKind(version, name).GroupVersion().WithResource(kindNamed(name).resource)
}

const (
	pod       = "spec.template.spec."
	container = pod + "containers.0."
	names     = "{name: a}|{name: b}|{name: c}|{name: d}"

	podTemplate = `
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: a, image: "web:1"}]
      volumes: [{name: a, emptyDir: {}}, {name: b, configMap: {name: app}}]`
)

var metadata = []place{
	field("metadata.labels", "{team: a}", "{team: b, tier: web}", "{team: null, tier: web}"),
	field("metadata.annotations", "{note: a}", "{note: b, link: c}", `{note: ""}`),
}

var podPlaces = []place{
	list(container+"env", names,
		`{value: x}|{value: z}|{value: ""}|{value: null}|{valueFrom: {fieldRef: {fieldPath: metadata.name}}}|{valueFrom: {secretKeyRef: {name: app, key: a}}}`),
	list(container+"ports", "{containerPort: 80}|{containerPort: 80, protocol: UDP}|{containerPort: 81, protocol: TCP}|{containerPort: 82}",
		"{}|{name: http}|{name: metrics}|{name: dns}"),
	list(container+"volumeMounts", "{mountPath: /a}|{mountPath: /b}|{mountPath: /c}", "{name: a}|{name: b}|{name: a, readOnly: true}|{name: b, subPath: x}"),
	list(container+"args", "--a|--b|--c", ""),
	list(container+"envFrom", "{configMapRef: {name: app}}|{secretRef: {name: app}}|{secretRef: {name: other}, prefix: X}", ""),
	list(pod+"containers", names, `{image: "web:1"}|{image: "web:2"}|{image: "proxy:1", command: [run]}`),
	list(pod+"initContainers", "{name: first}|{name: second}|{name: third}", `{image: "init:1"}|{image: "init:2", command: [run]}`),
	list(pod+"volumes", names, "{emptyDir: {}}|{emptyDir: {medium: Memory}}|{configMap: {name: app}}|{secret: {secretName: app}}|{}"),
	list(pod+"hostAliases", "{ip: 10.0.0.1}|{ip: 10.0.0.2}|{ip: 10.0.0.3}", "{hostnames: [a]}|{hostnames: [b, c]}"),
	list(pod+"imagePullSecrets", names, ""),
	list(pod+"tolerations", "{key: a, operator: Exists}|{key: a, value: x}|{key: b, effect: NoSchedule}", ""),
	field(container+"livenessProbe", "{httpGet: {port: 80}}", "{httpGet: {port: 80, path: /up}, periodSeconds: 5}", "{tcpSocket: {port: 80}}", "{exec: {command: [check]}}"),
	field(container+"resources", "{limits: {cpu: 1}}", "{limits: {cpu: 1000m, memory: 1Gi}}", "{requests: {cpu: 0.5}, limits: null}", "{requests: {}}"),
	field(container+"securityContext", "{runAsUser: 1}", "{runAsUser: 0, privileged: false}", "{capabilities: {drop: [ALL]}}"),
	field(container+"imagePullPolicy", "Always", "Never", `""`),
	field(pod+"serviceAccountName", "app", "other", `""`),
	field(pod+"securityContext", "{fsGroup: 1}", "{runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}"),
	field(pod+"nodeSelector", "{disk: ssd}", "{disk: hdd, zone: a}"),
	field(pod+"affinity", "{nodeAffinity: {}}", "{podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}"),
	field(pod+"hostNetwork", "true", "false"),
	field(pod+"terminationGracePeriodSeconds", "0", "60"),
	field("spec.template.metadata.annotations", "{checksum: a}", "{checksum: b, scrape: c}"),
	field("spec.replicas", "0", "1", "3"),
}

var misplacedInPod = []place{field(pod+"resources", "{limits: {cpu: 1}}"), field(container+"fsGroup", "1"), field("spec.nodeSelector", "{disk: ssd}")}

var kinds = []kind{
	{
		name: "Deployment", resource: "deployments", versions: []string{"apps/v1"},
		base: "spec:" + podTemplate,
		places: append(slices.Clone(podPlaces),
			field("spec.strategy", "{type: Recreate}", "{type: Recreate, rollingUpdate: null}", "{type: RollingUpdate}", "{rollingUpdate: {maxSurge: 2}}")),
		misplaced: misplacedInPod,
		refused:   []place{field("spec.selector", "{matchExpressions: [{key: app, operator: Exists}]}"), field("spec.replicas", "-1", "many")},
	},
	{
		name: "StatefulSet", resource: "statefulsets", versions: []string{"apps/v1"},
		base: "spec:\n  serviceName: app\n  volumeClaimTemplates:\n  - metadata: {name: data}\n" +
			"    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}" + podTemplate,
		places: append(slices.Clone(podPlaces),
			field("spec.updateStrategy", "{type: OnDelete}", "{type: RollingUpdate}", "{rollingUpdate: {partition: 1}}")),
		misplaced: misplacedInPod,
		refused:   []place{field("spec.serviceName", "other")},
	},
	{
		name: "Service", resource: "services", versions: []string{"v1"},
		base: "spec: {ports: [{name: http, port: 80}]}",
		places: []place{
			list("spec.ports", "{port: 80}|{port: 80, protocol: UDP}|{port: 81, protocol: TCP}|{port: 82}",
				"{name: http}|{name: http, targetPort: web}|{name: dns}|{name: metrics, targetPort: 9090}|{name: admin, appProtocol: http}"),
			field("spec.type", "ClusterIP", "NodePort", "LoadBalancer"),
			field("spec.selector", "{app: web}", "{app: api, tier: back}"),
			field("spec.sessionAffinity", "ClientIP", "None"),
			field("spec.externalTrafficPolicy", "Local", "Cluster"),
			field("spec.clusterIP", `""`),
		},
		misplaced: []place{field("spec.targetPort", "80")},
		refused:   []place{field("spec.clusterIP", "nowhere"), field("spec.type", "Other")},
	},
	{
		name: "ConfigMap", resource: "configmaps", versions: []string{"v1"},
		base: "data: {a: x}",
		places: []place{
			field("data", "{a: x}", "{a: z, b: x}", "{b: null, c: x}"),
			field("data.b", "x", "z", `""`),
			field("binaryData", "{d: eA==}", "{e: eg==}"),
		},
		misplaced: []place{field("spec", "{a: x}"), field("metadata.team", "a")},
		refused:   []place{field("data.a", "1"), field("metadata.labels.team", "not a label")},
	},
	{
		name: "Secret", resource: "secrets", versions: []string{"v1"},
		base: "data: {a: eA==}",
		places: []place{
			field("data", "{a: eA==}", "{a: eg==, b: eA==}", `{b: ""}`),
			field("stringData", "{a: x}", "{b: z}", "{b: x, c: z}"),
			field("type", "Opaque"),
		},
		misplaced: []place{field("spec", "{a: x}")},
		refused:   []place{field("type", "example.test/other"), field("data.z", "not base64")},
	},
	{
		name: "ServiceAccount", resource: "serviceaccounts", versions: []string{"v1"},
		base:      "{}",
		places:    []place{list("secrets", names, ""), list("imagePullSecrets", names, ""), field("automountServiceAccountToken", "true", "false")},
		misplaced: []place{field("annotations", "{role: a}")},
	},
	{
		name: "Role", resource: "roles", versions: []string{"rbac.authorization.k8s.io/v1"},
		base: "{}",
		places: []place{list("rules", `{apiGroups: [""], resources: [pods]}|{apiGroups: [apps], resources: [deployments]}`,
			"{verbs: [get]}|{verbs: [list, get], resourceNames: []}|{verbs: [get], resourceNames: [app]}")},
		misplaced: []place{field("rules.0.namespace", "a")},
	},
	{
		name: "RoleBinding", resource: "rolebindings", versions: []string{"rbac.authorization.k8s.io/v1"},
		base:    "roleRef: {kind: Role, name: app}",
		places:  []place{list("subjects", names, `{kind: ServiceAccount}|{kind: ServiceAccount, apiGroup: ""}|{kind: User}|{kind: Group}`)},
		refused: []place{field("roleRef.name", "other")},
	},
	{
		name: "HorizontalPodAutoscaler", resource: "horizontalpodautoscalers", versions: []string{"autoscaling/v1", "autoscaling/v2"},
		// It scales nothing in the chart: what Pushboat does with an autoscaler's replicas has tests of its own.
		base: "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other}, maxReplicas: 5}",
		places: []place{
			field("spec.minReplicas", "1", "2"),
			field("spec.targetCPUUtilizationPercentage", "50", "70"),
			field("spec.behavior", "{scaleDown: {stabilizationWindowSeconds: 60}}"),
			list("spec.metrics", "{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}|"+
				"{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}", ""),
		},
		refused: []place{field("spec.maxReplicas", "0")},
	},
	{
		name: "Widget", resource: "widgets", versions: []string{"example.test/v1"},
		base: "spec: {size: 1, serial: a}",
		places: []place{
			field("spec.note", "a", "b", `""`),
			field("spec.mode", "fast", "slow"),
			field("spec.optional", "a", "b"),
			field("spec.optionalWithDefault", "a", "usual"),
			field("spec.settings", "{a: x}", "{a: z, b: x}", "{a: null, c: x}"),
			field("spec.selector", "{a: x}", "{a: z, b: x}"),
			field("spec.free", "{a: x}", "{a: {b: x}, c: [1, 2]}", "{a: [x], c: null}", "{a: {}}"),
			field("spec.backup", "{schedule: daily}", "{schedule: null, keep: 3}", "{keep: 7}"),
			list("spec.plain", "a|b|c", ""),
			list("spec.tags", "a|b|c|d", ""),
			list("spec.steps", names, "{}|{value: x}|{value: null}|{value: z, weight: 2}"),
			list("spec.members", names, "{}|{value: x}|{value: null}|{value: z, weight: 2}"),
			list("spec.ports", "{port: 80}|{port: 80, protocol: UDP}|{port: 81, protocol: TCP}", "{}|{value: x}"),
		},
		misplaced: []place{field("spec.keep", "3"), field("spec.members.0.extra", "x")},
		refused:   []place{field("spec.serial", "b"), field("spec.size", "big")},
	},
	{
		name: "Gadget", resource: "gadgets", versions: []string{"example.test/v1", "example.test/v2"},
		base: "spec: {size: 1}",
		places: []place{
			field("spec.note", "a", "b"),
			field("spec.policy", "allow", "deny"),
			list("spec.members", names, "{}|{value: x}|{value: z}"),
		},
		refused: []place{field("spec.size", "big")},
	},
}
