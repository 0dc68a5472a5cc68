package health

import (
	"strings"
	"testing"
)

func TestConventionsOfCommonOperators(t *testing.T) {
	const (
		gatewayAPI = second + "apiVersion: gateway.networking.k8s.io/v1, "
		route      = gatewayAPI + "kind: HTTPRoute, spec: {parentRefs: [{name: edge}]}, "
	)
	with := func(conditions string) string { return widget + "status: {conditions: [" + conditions + "]}" }
	parent := func(name, conditions string) string {
		return route + "status: {parents: [{parentRef: {name: " + name + "}, conditions: [" + conditions + "]}]}"
	}
	cases := map[string]string{
		with("{type: Available, status: 'True'}, {type: Degraded, status: 'True'}"): "Progressing: Degraded is True",
		with("{type: ResolutionFailed, status: 'True'}"):                            "Progressing: ResolutionFailed is True",
		with("{type: NotReady, status: 'True'}"):                                    "Progressing: NotReady is True",
		with("{type: ACK.Terminal, status: 'True'}"):                                "Failed: ACK.Terminal is True",
		with("{type: Programmed, status: Unknown, reason: Pending}"):                "Progressing: Programmed is Unknown: Pending",
		with("{type: Programmed, status: 'True', observedGeneration: 1}"):           "Progressing: its controller has not seen generation 2",
		with("{type: Synced, status: 'False', observedGeneration: 1}"):              "Progressing: its controller has not seen generation 2",
		widget + "status: {failureMessage: no quota}":                               "Progressing: no quota",
		widget + "status: {phase: Failed}":                                          "Progressing: its phase is Failed",

		with("{type: Degraded, status: 'False'}, {type: Progressing, status: 'False'}, {type: Upgradeable, status: 'False'}"): "Ready",
		with("{type: Ready, status: 'True'}, {type: Active, status: 'False'}, {type: Fallback, status: Unknown}"):             "Ready",
		with("{type: Ready, status: 'True'}, {type: Synced, status: 'False', reason: ReconcilePaused}"):                       "Ready",
		with("{type: Installed, status: 'True', observedGeneration: 1}, {type: Issuing, status: 'False'}"):                    "Ready",

		parent("edge", "{type: Accepted, status: 'True', observedGeneration: 2}"):                                                           "Ready",
		parent("edge", "{type: Accepted, status: 'True', observedGeneration: 1}"):                                                           "Progressing: its controller has not seen generation 2",
		parent("edge", "{type: ResolvedRefs, status: 'False'}"):                                                                             "Progressing: parent edge: ResolvedRefs is False",
		parent("edge", "{type: Accepted, status: 'False', observedGeneration: 1}, {type: Accepted, status: 'True', observedGeneration: 2}"): "Ready",
		parent("former", "{type: Accepted, status: 'False'}"):                                                                               "Ready",

		gatewayAPI + "kind: Gateway, status: {listeners: [{name: tls, conditions: [{type: ResolvedRefs, status: 'False'}]}]}":              "Progressing: listener tls: ResolvedRefs is False",
		widget + "status: {ancestors: [{ancestorRef: {name: edge}, conditions: [{type: Accepted, status: 'False'}]}]}":                     "Progressing: ancestor edge: Accepted is False",
		widget + "status: {ancestors: [{ancestorRef: {name: a}, conditions: [{type: Accepted, status: 'False', observedGeneration: 1}]}]}": "Ready",
		widget + "status: {parents: [odd, {conditions: 1}], listeners: 2}":                                                                 "Ready",
	}
	for kind := range strings.FieldsSeq("Reconciled Installed InfrastructureReady Synced Programmed Accepted Healthy") {
		cases[with("{type: "+kind+", status: 'False'}")] = "Progressing: " + kind + " is False"
		cases[with("{type: "+kind+", status: 'True'}")] = "Ready"
	}
	for fields, want := range cases {
		if got := judge(t, fields); got != want {
			t.Errorf("%s\n got %s\nwant %s", fields, got, want)
		}
	}
	refused := parent("edge", "{type: Accepted, status: 'False', reason: A}")
	if got := judge(t, refused, map[string]string{"type": "Accepted"}); got != "Ready" {
		t.Errorf("an ignored condition of a parent gave %s", got)
	}
	if Stamp(object(t, refused)) == Stamp(object(t, strings.Replace(refused, "reason: A", "reason: B", 1))) {
		t.Error("a parent's condition left the stamp alone")
	}
}
