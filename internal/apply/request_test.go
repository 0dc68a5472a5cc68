package apply

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/testenv"
)

const (
	container = "/spec/template/spec/containers/0"
	envList   = "{range MAIN.env[*]}{.name}={.value} {end}"
)

var adopting = Set{Adoption: Adoption{TakeOwnership: true}}

// inBothForms runs a test for a plain bundle, and for a chart.
func inBothForms(t *testing.T, test func(*site)) {
	t.Parallel()
	for name, options := range map[string]Set{"plain": {}, "chart": {Helm: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, options))
		})
	}
}

func TestOrdinaryObjectIsWrittenByOneServerSideApply(t *testing.T) {
	inBothForms(t, func(s *site) {
		for _, env := range []string{"env: [{name: A, value: a}]", "env: [{name: B, value: b}]", ""} {
			_, err := s.try(deploymentWith(env, ""))
			must(s.t, err)
		}
		writes := slices.DeleteFunc(s.proxy.Requests(), func(r testenv.Request) bool {
			return r.Method == http.MethodGet || !strings.Contains(r.Path, "/deployments")
		})
		wantVerdict(s.t, len(writes), 3)
		wantVerdict(s.t, s.live().GetManagedFields()[0].Operation, metav1.ManagedFieldsOperationApply)
	})
}

func TestRepeatedListKeysDeployAndUpgrade(t *testing.T) {
	inBothForms(t, func(s *site) {
		s.commit(deploymentWith(`imagePullPolicy: Always, args: [x], env: [{name: A, value: a}, {name: B, value: b}, {name: A, value: c}],
  ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80}]`,
			"hostAliases: [{ip: 127.0.0.1, hostnames: [a.test]}, {ip: 127.0.0.1, hostnames: [b.test]}]"))
		s.want(envList+"{MAIN.ports[*].name} {POD.hostAliases[*].hostnames[0]}", "A=a B=b A=c http metrics a.test b.test")

		s.edit("injector", put(container+"/env/2", `{"name":"THEIRS","value":"t"}`), put("/spec/replicas", "4"))
		s.commit(deploymentWith("env: [{name: A, value: a}, {name: B, value: b}, {name: A, value: d}]", ""))
		s.want(envList+"{.spec.replicas} {MAIN.imagePullPolicy}{MAIN.args}{MAIN.ports}{POD.hostAliases}", "A=a B=b THEIRS=t A=d 4 IfNotPresent")

		s.edit("kubectl-edit", put(container+"/env/3/value", `"edited"`))
		s.wantDrift("env[3].value changed")
		change, drift := s.look()
		must(s.t, change.Repair(s.ctx(), drift))
		s.want(envList, "A=a B=b THEIRS=t A=d ")

		s.commit(deploymentWith("env: [{name: A, value: a}]", ""))
		s.want(envList, "A=a THEIRS=t ")
		s.commit(deploymentWith("env: [{name: A, value: a}, {name: A, value: a}]", ""))
		s.commit(deploymentWith("", ""))
		s.want(envList, "THEIRS=t ")
	})
}

func TestObjectWithRepeatedKeysIsTakenOverUntouched(t *testing.T) {
	t.Parallel()
	s := newSite(t, adopting)
	repeated := "env: [{name: A, value: a}, {name: A, value: b}]"
	s.createAs("helm", deploymentWith(repeated+", args: [x]", ""))
	s.edit("kubectl-set", put(container+"/resources", `{"limits":{"cpu":"1"}}`))
	before := valueAt(s.live().Object, "spec")
	s.commit(deploymentWith(repeated+", args: [x]", ""))
	wantVerdict(t, model.Hash(valueAt(s.live().Object, "spec")), model.Hash(before))
	wantVerdict(t, heldByPredecessor(s.live()), false)
	s.commit(deploymentWith(repeated, ""))
	s.want("{MAIN.args}{MAIN.resources.limits.cpu}", "1")
}

func TestNullsAndEmptiedMapsInACustomResource(t *testing.T) {
	inBothForms(t, func(s *site) {
		s.define()
		s.commit(thing("v2", "size: 1, ip: null, note: null, limits: {a: b}, rules: [{name: r, host: null}]"))
		s.want("{.spec}", `{"limits":{"a":"b"},"note":null,"policy":"deny","rules":[{"name":"r"}],"size":1}`)
		s.edit("operator", put("/spec/ip", `"10.0.0.1"`))
		s.wantDrift("")
		s.commit(thing("v2", "size: null, ip: null, limits: {a: b}"))
		s.want("{.spec}", `{"ip":"10.0.0.1","limits":{"a":"b"},"policy":"deny"}`)
		s.commit(thing("v2", "size: 2, limits: {a: b}"))
		s.commit(thing("v2", "size: 2, limits: {}"))
		s.want("{.spec}", `{"ip":"10.0.0.1","limits":{},"policy":"deny","size":2}`)
	})
}

func TestEmptiedMapStays(t *testing.T) {
	inBothForms(t, func(s *site) {
		s.commit(deploymentWith("", "affinity: {podAntiAffinity: {}}, volumes: [{name: v, emptyDir: {medium: Memory}}]"))
		s.commit(deploymentWith("", "affinity: {}, volumes: [{name: v, emptyDir: {}}]"))
		s.want("{POD.affinity} {POD.volumes[0].emptyDir}", "{} {}")
	})
}

func TestCustomResourceMovesToAVersionWithOneMoreDefault(t *testing.T) {
	for name, first := range map[string]string{"applied": "size: 1, limits: {a: b}", "patched": "size: 1, ip: null, limits: {a: b}"} {
		t.Run(name, func(t *testing.T) {
			inBothForms(t, func(s *site) {
				s.define()
				s.commit(thing("v1", first))
				s.edit("operator", put("/spec/note", `"theirs"`))
				s.commit(thing("v2", "size: 2, rules: []"))
				s.want("{.spec}", `{"note":"theirs","policy":"deny","rules":[],"size":2}`)
				s.commit(thing("v2", "size: 3"))
				s.want("{.spec}", `{"note":"theirs","policy":"deny","size":3}`)
			})
		})
	}
}

func TestUnknownFieldIsAWarningForAChartAndAnErrorForPlainYAML(t *testing.T) {
	t.Parallel()
	const field = "spec.template.spec.imagePullPolicy"
	misplaced := deploymentWith("", "imagePullPolicy: Always")
	for _, options := range []Set{{Helm: true}, {AllowUnknownFields: true}} {
		s := newSite(t, options)
		wantReason(t, s.preview(misplaced).Note, "has no field "+field)
		wantReason(t, strings.Join(s.commit(misplaced).Warnings(), "\n"), "all.yaml: "+s.subject.String()+": its kind has no field "+field)
		later, _ := s.look()
		wantReason(t, strings.Join(later.Warnings(), "\n"), field)
		wantReason(t, strings.Join(s.commit(deploymentWith("", "")).Warnings(), "\n"), "")
	}
	s := newSite(t, Set{})
	s.refused(misplaced, "Deployment", "its kind has no field "+field, "allowUnknownFields")
	s.commit(deploymentWith("", ""))
	if message := s.refused(misplaced, "its kind has no field "+field); strings.Contains(message, "web:1") {
		t.Errorf("the error quotes the object: %s", message)
	}
}

func TestNewFieldIsNotIgnoredWhenItsCRDChangesAlongWithIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{Helm: true})
	_, err := s.tryUntilServed(thingCRD("") + thing("v2", "size: 1"))
	must(t, err)
	next := thingCRD("color: {type: string}") + thing("v2", "size: 1, color: red")
	wantVerdict(t, s.preview(next).Note, awaitsCRDNote)
	change, err := s.try(next)
	must(t, err)
	s.want("{.spec.color}", "red")
	wantVerdict(t, len(change.Warnings()), 0)
}

func TestWrongTypeNamesTheFieldAndChangesNothing(t *testing.T) {
	t.Parallel()
	const main = "spec.template.spec.containers[0]"
	for text, want := range map[string]string{
		objectWith("ConfigMap", "data: {a: x, port: 1}"):            "data.port must be text: put its value in quotes",
		objectWith("ConfigMap", "data: {a: {b: c}}"):                "data.a must be text, not a map or a list",
		objectWith("ConfigMap", "data: [a]"):                        "data must be a map",
		objectWith("ConfigMap", "immutable: 'true'"):                "immutable must be true or false, without quotes",
		objectWith("ConfigMap", "binaryData: {a: '!'}"):             "binaryData.a must be base64",
		deploymentWith("env: [{name: A}, {name: B, value: 1}]", ""): main + ".env[1].value must be text",
		deploymentWith("env: {A: b}", ""):                           main + ".env must be a list",
		deploymentWith("ports: [{containerPort: '80'}]", ""):        main + ".ports[0].containerPort must be a whole number",
		deploymentWith("resources: {limits: {memory: 1GB}}", ""):    main + ".resources.limits.memory must be a quantity",
	} {
		s := newSite(t, Set{Helm: true})
		s.refused(objectWith("ServiceAccount", "")+"\n---\n"+text, "/web: "+want)
		s.subject.Group, s.subject.Kind = "", "ServiceAccount"
		wantVerdict(t, s.live() == nil, true)
	}
}

func TestForceMakesGitWinOverAHandEdit(t *testing.T) {
	t.Parallel()
	service := func(target string) string {
		return objectWith("Service", "spec: {type: NodePort, ports: [{name: http, port: 80, targetPort: "+target+"}]}")
	}
	const ports = "{range .spec.ports[*]}{.name}:{.port}:{.targetPort} {end}"
	for _, editor := range []string{"kubectl-edit", "dashboard"} {
		s := newSite(t, Set{})
		s.commit(service("8080"))
		uid, nodePort := s.live().GetUID(), valueAt(s.live().Object, "spec", "ports", "0", "nodePort")
		s.edit(editor, put("/spec/ports/0/port", "83"))
		s.wantDrift("spec.ports[0].port changed")
		s.refused(service("9090"), "spec.ports[1].name: Duplicate value", editor+" has changed in spec.ports", "correctDrift.force")

		s.options.Force = true
		change, drift := s.look()
		must(t, change.Repair(s.ctx(), drift))
		s.want(ports, "http:80:8080 ")
		s.edit(editor, put("/spec/ports/0/port", "83"))
		s.commit(service("9090"))
		s.want(ports, "http:80:9090 ")
		wantVerdict(t, s.live().GetUID(), uid)
		wantVerdict(t, valueAt(s.live().Object, "spec", "ports", "0", "nodePort"), nodePort)
	}

	s := newSite(t, Set{Force: true})
	s.commit(service("8080"))
	s.edit("kubectl-edit", put("/spec/ports/0/port", "83"), put("/spec/ports/0/name", `"web"`))
	change, drift := s.look()
	must(t, change.Repair(s.ctx(), drift))
	s.want(ports, "http:80:8080 ")
	s.edit("kubectl-edit", put("/spec/ports/1", `{"name":"debug","port":9}`))
	s.wantDrift("") // an addition alone is none
}

func TestFieldThatGitDropsGoesThoughKubectlWroteItToo(t *testing.T) {
	t.Parallel()
	s := newSite(t, adopting)
	s.createAs("kubectl-client-side-apply", objectWith("ConfigMap", "data: {a: x, debug: x, theirs: x}"))
	s.commit(objectWith("ConfigMap", "data: {a: x, debug: x}"))
	s.commit(objectWith("ConfigMap", "data: {a: x}"))
	s.want("{.data}", `{"a":"x","theirs":"x"}`)
	s.commit(objectWith("ConfigMap", ""))
	s.want("{.data}", `{"theirs":"x"}`)

	s = newSite(t, adopting)
	full := deploymentWith("livenessProbe: {tcpSocket: {port: 80}}, env: [{name: A, value: a}, {name: B, value: b}]",
		"serviceAccountName: robot, volumes: [{name: v, configMap: {name: c}}]")
	s.createAs("kubectl-client-side-apply", full)
	s.commit(full)
	s.commit(deploymentWith("env: [{name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]", "volumes: [{name: v, emptyDir: {}}]"))
	s.want(envList+"{MAIN.livenessProbe}{POD.serviceAccountName}{POD.volumes}", `B= [{"emptyDir":{},"name":"v"}]`)
}

func TestWhatGitDropsAfterSomeoneChangedIt(t *testing.T) {
	inBothForms(t, func(s *site) {
		s.commit(strings.Replace(deploymentWith("workingDir: /a, terminationMessagePath: /a, env: [{name: A, value: a}]", ""), "spec: {", "spec: {replicas: 2, ", 1))
		s.edit("kubectl-edit", put(container+"/workingDir", `"/b"`), put(container+"/env/0/value", `"b"`), put("/spec/replicas", "5"))
		s.edit("operator", put(container+"/terminationMessagePath", `"/b"`))
		s.commit(deploymentWith("", ""))
		s.want("{MAIN.env}{MAIN.terminationMessagePath} {.spec.replicas}", "/b 5")
		// Only a chart's previous revision shows that git had the field.
		s.want("{MAIN.workingDir}", map[bool]string{false: "/b"}[s.options.Helm])
	})
}

func TestToleratedFieldSurvivesAPatch(t *testing.T) {
	inBothForms(t, func(s *site) {
		s.options.Tolerance = []bundle.ComparePatch{{JSONPointers: []string{container + "/workingDir"}}}
		s.commit(deploymentWith("workingDir: /a, env: [{name: A}, {name: A}]", ""))
		s.edit("kubectl-edit", put(container+"/workingDir", `"/b"`))
		s.commit(deploymentWith("workingDir: /a, env: [{name: B}, {name: B}]", ""))
		s.want(envList+"{MAIN.workingDir}", "B= B= /b")
	})
}

func TestServiceAccountGoesWithTheFirstCommitAfterATakeover(t *testing.T) {
	t.Parallel()
	for _, predecessor := range predecessors {
		s := newSite(t, adopting)
		s.createAs(predecessor, deploymentWith("", "serviceAccountName: robot"))
		s.commit(deploymentWith("", ""))
		s.want("{POD.serviceAccountName}{POD.serviceAccount}", "")
	}
}

func TestTakeoverKeepsWhatHelmFailedToRemove(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{Helm: true, Adoption: adopting.Adoption})
	// An earlier revision had the account, and Helm's patch has left it through its alias.
	const ports = "ports: [{containerPort: 80}]"
	s.createAs("helm", deploymentWith(ports, "serviceAccountName: robot"))
	s.last = deploymentWith(ports, "")
	s.commit(s.last)
	wantVerdict(t, valueAt(s.live().Object, "spec", "template", "spec", "serviceAccountName"), "robot")
	s.options.Helm = false // so that only the inherited fields tell what was declared
	s.commit(deploymentWith("", ""))
	s.want("{MAIN.ports}", "")
}

func TestTakeoverOfWhatGitDeclaresOnlyMarksIt(t *testing.T) {
	inBothForms(t, func(s *site) {
		text := deploymentWith("args: [x], workingDir: /a", "")
		s.createAs("fleetagent", strings.Replace(text, "{name: web}", "{name: web, annotations: {"+fleetIDAnnotation+": "+fleetID(me.Bundle, "")+"}}", 1))
		s.edit("kubectl-set", put(container+"/image", `"web:hotfix"`))
		before := model.Hash(valueAt(s.live().Object, "spec"))
		s.options.AppliedBefore = s.options.Helm
		s.options.ReadPrevious = func() ([]manifest.Object, error) { return s.parse(text), nil }

		wantVerdict(s.t, model.Hash(valueAt(s.preview(text).After.Object, "spec")), before)
		change, err := s.try(text)
		must(s.t, err)
		wantVerdict(s.t, model.Hash(valueAt(s.live().Object, "spec")), before)
		wantVerdict(s.t, marked(me, s.live()) && s.live().GetAnnotations()[fleetIDAnnotation] == "", true)
		drift, err := change.Drift(s.ctx())
		must(s.t, err)
		wantReason(s.t, drift.String(), "image changed")

		s.options.AppliedBefore = false
		s.commit(deploymentWith("args: [x]", ""))
		s.want("{MAIN.image}{MAIN.workingDir}", "web:1")
	})
}

func TestDefaultUnderAnEmptyMapIsNoDriftAfterATakeover(t *testing.T) {
	database := func(args string) string {
		return strings.NewReplacer("Deployment", "StatefulSet", "spec: {selector", "spec: {updateStrategy: {type: RollingUpdate, rollingUpdate: {}}, selector").
			Replace(deploymentWith("resources: {limits: {cpu: 0.5}}, args: ["+args+"]", ""))
	}
	inBothForms(t, func(s *site) {
		s.options.Adoption.TakeOwnership, s.last = true, database("a")
		s.createAs("helm", database("a"))
		for _, args := range []string{"a", "a", "a", "b", "b"} {
			s.commit(database(args))
			s.want("{.spec.updateStrategy.rollingUpdate.partition}", "0")
		}
	})
}

func TestChartsNullIsFollowedByWhatComesNext(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{Helm: true, Adoption: adopting.Adoption})
	s.last = objectWith("ConfigMap", "data: {a: null, b: x}")
	s.createAs("helm", s.last)
	s.commit(objectWith("ConfigMap", "data: {b: x}"))
	s.want("{.data}", `{"b":"x"}`)

	s.commit(deploymentWith("", "affinity: null"))
	s.commit(deploymentWith("", "affinity: {}"))
	s.want("{POD.affinity}", "{}")
}

func TestStrategyLeavesItsDefaultsBehind(t *testing.T) {
	inBothForms(t, func(s *site) {
		s.commit(deploymentWith("", ""))
		s.commit(strings.Replace(deploymentWith("", ""), "spec: {", "spec: {strategy: {type: Recreate}, ", 1))
		s.want("{.spec.strategy}", `{"type":"Recreate"}`)
	})
}

func TestEmptyReplicasDoNotResetAnAutoscalersCount(t *testing.T) {
	inBothForms(t, func(s *site) {
		empty := func(args string) string {
			return strings.Replace(deploymentWith(args, ""), "spec: {", "spec: {replicas: null, ", 1)
		}
		s.commit(empty(""))
		s.edit("kube-controller-manager", put("/spec/replicas", "5"))
		s.commit(empty("args: [x]"))
		s.want("{.spec.replicas}", "5")
	})
}

func TestPatchAndCreateHoldOnlyIfTheObjectIsAsItWasRead(t *testing.T) {
	t.Parallel()
	repeated := func(value string) string { return deploymentWith("env: [{name: A}, {name: A, value: "+value+"}]", "") }
	for _, existed := range []bool{false, true} {
		s := newSite(t, Set{})
		if existed {
			s.commit(repeated("a"))
		}
		// Just before the request lands, another bundle has made its own object of that name.
		swap := sync.OnceFunc(func() {
			_ = s.objects(s.subject).Delete(s.ctx(), "web", metav1.DeleteOptions{})
			s.createAs("rival", strings.Replace(deploymentWith("", ""), "{name: web}", "{name: web, annotations: {"+OwnerAnnotation+": "+otherCluster.String()+"}}", 1))
		})
		s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			fallsBack := r.Method == http.MethodPost || strings.Contains(r.Header.Get("Content-Type"), "json-patch")
			if fallsBack && strings.Contains(r.URL.Path, "/deployments") && r.URL.Query().Get("fieldManager") == fieldManager {
				swap()
			}
			next.ServeHTTP(w, r)
		})
		_, err := s.try(repeated("b"))
		wantVerdict(t, errors.As(err, new(*OwnedError)), true)
		s.want("{MAIN.env}", "")
	}
}

func TestImmutableFieldNeverAdvisesDeletingData(t *testing.T) {
	t.Parallel()
	claimOf := func(mode string) string {
		return objectWith("PersistentVolumeClaim", "spec: {accessModes: ["+mode+"], resources: {requests: {storage: 1Gi}}}")
	}
	s := newSite(t, Set{})
	s.commit(claimOf("ReadWriteOnce"))
	if message := s.refused(claimOf("ReadWriteMany"), "Set the field back in git"); strings.Contains(message, "delete") || strings.Contains(message, "force") {
		t.Errorf("the advice would lose the volume: %s", message)
	}
	database := func(service string) string {
		return strings.NewReplacer("Deployment", "StatefulSet", "spec: {selector", "spec: {serviceName: "+service+", selector").Replace(deploymentWith("", ""))
	}
	s.commit(database("a"))
	s.refused(database("b"), "Set the field back in git", "--cascade=orphan")
}

func TestRetryOfATakeoverLeavesEditsToo(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{Helm: true, AppliedBefore: true})
	s.last = deploymentWith("", "")
	release := "{name: web, annotations: {" + helmNameAnnotation + ": web, " + helmNamespaceAnnotation + ": " + s.client.Namespace + "}}"
	s.createAs("helm", strings.Replace(s.last, "{name: web}", release, 1))
	s.edit("kubectl-set", put(container+"/image", `"web:hotfix"`))
	for range 2 { // neither try gets as far as completing the record
		_, err := s.try(s.last)
		must(t, err)
		s.want("{MAIN.image}", "web:hotfix")
	}
	s.wantDrift("image changed")
}

func TestAdditionGoesOnlyWithTheWholeListThatGitDrops(t *testing.T) {
	inBothForms(t, func(s *site) {
		s.commit(deploymentWith("env: [{name: A, value: a}]", ""))
		s.edit("kubectl-set", put(container+"/env/1", `{"name":"DEBUG","value":"on"}`))
		s.commit(deploymentWith("env: [{name: B, value: b}]", ""))
		s.want("{MAIN.env[?(@.name=='DEBUG')].value}", "on")
		s.commit(deploymentWith("", ""))
		s.want(envList, "")
	})
}
