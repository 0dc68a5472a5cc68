package apply

import (
	"context"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

// repeatedEnv is a container's field that only a patch can write.
const repeatedEnv = "env: [{name: A, value: a}, {name: A, value: b}], "

var forgetManagers = put("/metadata/managedFields", "[{}]")

func withReplicas(text, count string) string {
	return strings.Replace(text, "spec: {", "spec: {replicas: "+count+", ", 1)
}

func TestPatchRemovesWhatGitDropsThoughItWasThereBefore(t *testing.T) {
	t.Parallel()
	full := deploymentWith(repeatedEnv+"workingDir: /a, resources: {limits: {cpu: '1', memory: 1Gi}}, ports: [{containerPort: 80}, {containerPort: 81}]", "")
	for name, untracked := range map[string]bool{"written by kubectl": false, "with no managers": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, adopting)
			s.createAs("kubectl-create", full)
			s.edit("kubectl-edit", put(container+"/args", `["theirs"]`), put(container+"/ports/2", `{"containerPort":9}`))
			if untracked {
				s.edit("restore", forgetManagers)
			}
			before := model.Hash(valueAt(s.live().Object, "spec"))
			s.commit(full)
			wantVerdict(t, model.Hash(valueAt(s.live().Object, "spec")), before)
			s.commit(deploymentWith(repeatedEnv+"resources: {limits: {cpu: '1'}}, ports: [{containerPort: 81}]", ""))
			s.want("{MAIN.workingDir}{MAIN.resources.limits} {MAIN.ports[*].containerPort} {MAIN.args[0]}", `{"cpu":"1"} 81 9 theirs`)
		})
	}
}

func TestPatchedNamespaceKeepsALabelThatAnotherBundleDrops(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{AllowUnknownFields: true})
	namespace := func(labels, rest string) string {
		return "{apiVersion: v1, kind: Namespace, metadata: {name: " + s.client.Namespace + ", labels: {" + labels + "}}, " + rest + "}"
	}
	applyAsOther := func(labels string) {
		o := s.parse(namespace(labels, ""))[0]
		_, err := s.objects(s.refOf(namespace("", ""))).Apply(s.ctx(), o.GetName(), o.Unstructured, metav1.ApplyOptions{FieldManager: "pushboat-other"})
		must(t, err)
	}
	applyAsOther("first: x, second: x, theirs: x")
	s.commit(namespace("first: x, second: x", "unknown: x"))
	s.commit(namespace("first: x", "unknown: x"))
	const labels = "{.metadata.labels.first},{.metadata.labels.second},{.metadata.labels.theirs}"
	s.want(labels, "x,x,x")
	applyAsOther("theirs: x")
	s.want(labels, "x,,x")
}

func TestReturnOfAPatchedObjectIsNoDrift(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{AllowUnknownFields: true})
	text := objectWith("ConfigMap", "unknown: x")
	s.commit(text)
	s.commit(objectWith("ServiceAccount", "")) // which drops it, and prunes nothing
	session, set := s.open(text)
	_, err := session.Begin(s.ctx(), set)
	must(t, err)
	s.last = text
	s.wantDrift("")
}

func TestToleratedImageIsNoDriftOfAPatchedObject(t *testing.T) {
	inBothForms(t, func(s *site) {
		s.options.Tolerance = []bundle.ComparePatch{{JSONPointers: []string{container + "/image"}}}
		s.commit(deploymentWith(repeatedEnv+"resources: {limits: {cpu: 0.5}}", ""))
		s.edit("updater", put(container+"/image", `"web:latest"`))
		s.wantDrift("")
	})
}

func TestCountOfAnObjectWithNoManagersStaysWhenAChartDropsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{Helm: true})
	s.commit(withReplicas(deploymentWith("", ""), "2"))
	s.edit("restore", forgetManagers, put("/spec/replicas", "5"))
	s.commit(deploymentWith("", ""))
	s.want("{.spec.replicas}", "5")
}

func TestPatchedObjectKeepsADroppedCountOnlyWhileAnAutoscalerMayCome(t *testing.T) {
	inBothForms(t, func(s *site) {
		s.commit(withReplicas(deploymentWith(repeatedEnv, ""), "3"))
		sibling := "scaler"
		s.options.PendingSibling = func(context.Context) (string, error) { return sibling, nil }
		change := s.commit(deploymentWith(repeatedEnv, ""))
		waiting, err := change.HandOverReplicas(s.ctx())
		must(s.t, err)
		wantReason(s.t, strings.Join(waiting, "\n"), "keeps its 3 replicas")

		sibling = ""
		change, _ = s.look()
		_, err = change.HandOverReplicas(s.ctx())
		must(s.t, err)
		s.want("{.spec.replicas}", "1")
	})
}

func TestForceKeepsToleratedFieldsInWhatItOverwrites(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{Force: true, Tolerance: []bundle.ComparePatch{{JSONPointers: []string{"/spec/ports/1/targetPort"}}}})
	service := func(target string) string {
		return objectWith("Service", "spec: {ports: [{name: http, port: 80, targetPort: "+target+"}, {name: admin, port: 90, targetPort: 9000}]}")
	}
	s.commit(service("8080"))
	s.edit("kubectl-edit", put("/spec/ports/0/port", "83"), put("/spec/ports/1/targetPort", "9001"))
	s.commit(service("8081"))
	s.want("{range .spec.ports[*]}{.port}:{.targetPort} {end}", "80:8081 90:9001 ")
}

func TestPatchKeepsWhatTheServerAllocated(t *testing.T) {
	inBothForms(t, func(s *site) {
		s.options.AllowUnknownFields = true
		service := func(spec string) string {
			return objectWith("Service", "spec: {unknown: x, ports: [{name: http, port: 80}], "+spec+"}")
		}
		s.commit(service("type: NodePort"))
		address, port := stringAt(s.live(), "spec", "clusterIP"), valueAt(s.live().Object, "spec", "ports", "0", "nodePort")
		for _, spec := range []string{"externalTrafficPolicy: Local, type: NodePort", "type: LoadBalancer, clusterIP: ''", "type: NodePort"} {
			s.commit(service(spec))
			wantVerdict(s.t, valueAt(s.live().Object, "spec", "ports", "0", "nodePort"), port)
		}
		s.commit(service(""))
		s.want("{.spec.type} {.spec.clusterIP}{.spec.ports[0].nodePort}", "ClusterIP "+address)
		s.commit(service("type: ExternalName, externalName: a.test"))
		s.commit(service("clusterIP: None"))
	})
}

// The field unknown has each object created and patched, until the last commit applies it.
func TestPatchDoesNotTripOnFieldsThatCannotChange(t *testing.T) {
	const pod = "{restartPolicy: Never, containers: [{name: main, image: 'web:1', resources: {limits: {cpu: '1'}}}]}"
	for _, rest := range []string{
		"apiVersion: batch/v1, kind: Job, spec: {template: {spec: " + pod + "}}",
		"apiVersion: v1, kind: Pod, spec: " + pod,
		"apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
		"apiVersion: v1, kind: ConfigMap, immutable: true, data: {a: x}",
		"apiVersion: v1, kind: Secret, immutable: true, stringData: {a: x}",
	} {
		t.Run(strings.TrimSuffix(strings.Fields(rest)[3], ","), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, Set{Helm: true})
			s.createAs("operator", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
			for _, step := range []string{"{a: x}}, unknown: x", "{b: x}}, unknown: x", "{c: x}}"} {
				s.commit("{metadata: {name: web, labels: " + step + ", " + rest + "}")
			}
			s.want("{.metadata.labels.a},{.metadata.labels.b},{.metadata.labels.c}", ",,x")
		})
	}
}

func TestUndoOfAPatchLeavesNoDrift(t *testing.T) {
	inBothForms(t, func(s *site) {
		first := deploymentWith(repeatedEnv+"workingDir: /a, resources: {limits: {cpu: 0.5}}", "")
		s.commit(first)
		change := s.commit(deploymentWith(repeatedEnv+"args: [x]", ""))
		must(s.t, change.Undo(s.ctx()))
		s.last = first
		s.want("{MAIN.workingDir}{MAIN.args}", "/a")
		s.wantDrift("")
		s.commit(deploymentWith(repeatedEnv, ""))
		s.want("{MAIN.workingDir}{MAIN.resources.limits}", "")
	})
}

func TestRefusedPatchOfASecretShowsNoValue(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{})
	s.commit(objectWith("Secret", "stringData: {a: old-password}"))
	message := s.refused(objectWith("Secret", "stringData: {a: new-password}, unknown: x"), "has no field unknown")
	if strings.Contains(message, "password") || strings.Contains(message, "data") {
		t.Errorf("the error quotes the Secret: %s", message)
	}
}

func TestPatchKeepsWhatControllersFillIn(t *testing.T) {
	for name, c := range map[string]struct{ rest, path, value, template, want string }{
		"injected CA": {
			`apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: [{name: a.example.com, sideEffects: None,
  admissionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {name: a, namespace: a}}}]`,
			"/webhooks/0/clientConfig/caBundle", `"Y2E="`, "{.webhooks[0].clientConfig.caBundle}", "Y2E=",
		},
		"aggregated rules": {
			"apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [], aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: GROUP}}]}",
			"/rules", `[{"apiGroups":[""],"resources":["pods"],"verbs":["get"]}]`, "{.rules[*].resources[*]}", "pods",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBothForms(t, func(s *site) {
				s.options.AllowUnknownFields = true
				text := func(step string) string { return "{metadata: {name: GROUP, labels: " + step + ", " + c.rest + "}" }
				s.commit(text("{a: x}}, unknown: x"))
				s.edit("operator", put(c.path, c.value))
				s.wantDrift("")
				for _, step := range []string{"{b: x}}, unknown: x", "{c: x}}"} {
					s.commit(text(step))
					s.want(c.template, c.want)
				}
			})
		})
	}
}

func TestPatchedCRDAndItsClusterScopedObjectDeployTogether(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{Helm: true})
	crd := func(more string) string {
		return strings.Replace(thingCRD(more), "scope: Namespaced", "scope: Cluster, unknown: x", 1)
	}
	// The object has a namespace, as when it is rendered before the cluster knows its kind.
	_, err := s.tryUntilServed(crd("") + thing("v2", "size: 1, ip: null, limits: {a: b}"))
	must(t, err)
	s.wantDrift("")
	s.commit(crd("color: {type: string}") + thing("v2", "size: 2, ip: null"))
	s.want("{.spec}", `{"policy":"deny","size":2}`)
}

func TestGitsVolumeSourceReplacesOneThatWasSetByHand(t *testing.T) {
	inBothForms(t, func(s *site) {
		text := deploymentWith("", "volumes: [{name: v, configMap: {name: c}}]")
		s.commit(text)
		s.edit("kubectl-edit", put("/spec/template/spec/volumes", `[{"name":"v","secret":{"secretName":"s"}}]`))
		s.wantDrift("volumes[0].configMap")
		s.commit(text)
		s.want("{POD.volumes[0].configMap.name}{POD.volumes[0].secret}", "c")
	})
}

func TestMapThatBecomesNullGoesWithItsDefaults(t *testing.T) {
	inBothForms(t, func(s *site) {
		s.createAs("operator", thingCRD("backup: {type: object, properties: {at: {type: string}, keep: {type: integer, default: 7}}}"))
		s.objects(s.refOf(thing("v2", "")))
		s.commit(thing("v2", "backup: {at: noon}"))
		s.commit(thing("v2", "backup: null"))
		s.want("{.spec}", `{"policy":"deny"}`)
	})
}

func TestEmptyServiceAccountReplacesOneThatWasSetByHand(t *testing.T) {
	inBothForms(t, func(s *site) {
		text := deploymentWith("", "serviceAccountName: ''")
		s.commit(text)
		s.edit("kubectl-edit", put("/spec/template/spec/serviceAccountName", `"admin"`))
		s.wantDrift("serviceAccountName")
		s.commit(text)
		s.want("{POD.serviceAccountName}", "")
	})
}

func TestNextChangeUndoesAnEditWithinAListThatIsOneValue(t *testing.T) {
	inBothForms(t, func(s *site) {
		text := deploymentWith("", "tolerations: [{key: a, operator: Exists}]")
		s.commit(text)
		s.edit("kubectl-edit", put("/spec/template/spec/tolerations/0/effect", `"NoSchedule"`))
		s.commit(text)
		s.want("{POD.tolerations[0].effect}", "")
	})
}

func TestChartDropsAnItemFromAnObjectWithNoManagers(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{Helm: true})
	s.commit(deploymentWith("env: [{name: A, value: a}, {name: B, value: b}]", ""))
	s.edit("restore", put("/metadata/managedFields", "[{}]"))
	s.commit(deploymentWith("env: [{name: B, value: b}]", ""))
	s.want(envList, "B=b ")
}
