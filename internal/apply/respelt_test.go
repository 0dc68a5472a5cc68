package apply

import "testing"

const respeltContainer = `resources: {limits: {cpu: 0.5, memory: 1024Mi}}, env: [{name: A, value: ""}], tty: false,
  ports: [{containerPort: 80, hostPort: 0}], securityContext: {allowPrivilegeEscalation: false}`

var respeltWorkload = deploymentWith(respeltContainer, `affinity: null, hostNetwork: false, priorityClassName: "", nodeSelector: {}, tolerations: [{operator: Exists, value: ""}]`)

func TestValuesThatTheServerRespellsCostNoRequest(t *testing.T) {
	s := newSite(t, Set{})
	s.install(respeltWorkload)
	s.edit("controller", put("/metadata/annotations/revision", `"1"`))
	s.wantLook(0, 1)

	s.proxy.Reset()
	s.install(respeltWorkload)
	if writes := s.proxy.Writes(); len(writes) > 0 {
		t.Errorf("the object was written again: %v", writes)
	}
}

// Helm's manager also holds the map around a field, and the bundle inherits that.
func TestRemovalOfAFalseValueIsDriftAfterATakeover(t *testing.T) {
	s := newSite(t, Set{Adoption: Adoption{TakeOwnership: true}})
	s.createAs("helm", respeltWorkload)
	s.commit(respeltWorkload)
	s.edit("kubectl-edit", `{"op":"replace","path":"/spec/template/spec/containers/0/securityContext","value":{}}`)
	s.wantDrift("allowPrivilegeEscalation")
}

func TestEditOfAValueThatLooksRespeltIsDrift(t *testing.T) {
	const pod = "/spec/template/spec"
	s := newSite(t, Set{})
	for field, edit := range map[string]string{
		"allowPrivilegeEscalation": `{"op":"remove","path":"` + pod + `/containers/0/securityContext/allowPrivilegeEscalation"}`,
		"securityContext":          `{"op":"remove","path":"` + pod + `/containers/0/securityContext"}`,
		"tty":                      put(pod+"/containers/0/tty", "true"),
		"cpu":                      put(pod+"/containers/0/resources/limits/cpu", `"1"`),
	} {
		s.commit(respeltWorkload)
		s.edit("kubectl-edit", edit)
		s.wantDrift(field)
	}
	s.commit(respeltWorkload)
	s.want("{MAIN.securityContext.allowPrivilegeEscalation} {MAIN.resources.limits.cpu}", "false 500m")
}

func TestEditOfAWholeValueIsDriftBesideARespeltOne(t *testing.T) {
	const pod = "/spec/template/spec"
	workload := deploymentWith(`resources: {limits: {cpu: 0.5}}`, `nodeSelector: {zone: a}, tolerations: [{key: spot, operator: Exists}]`)
	for field, edit := range map[string]string{
		"nodeSelector": put(pod+"/nodeSelector/disk", `"ssd"`),
		"tolerations":  put(pod+"/tolerations/0/effect", `"NoSchedule"`),
	} {
		t.Run(field, func(t *testing.T) {
			s := newSite(t, Set{})
			s.commit(workload)
			s.edit("kubectl-edit", edit)
			s.wantDrift(field)
		})
	}
}
