package converge

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestOnlyAnAgentThatRunsOrIsAboutToHoldsATakeover(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	lease := func(name, holder, renewed string) string {
		return "{kind: Lease, metadata: {name: " + name + "}, spec: {holderIdentity: '" + holder + "', leaseDurationSeconds: 30, renewTime: '" + renewed + "'}}"
	}
	for text, want := range map[string]bool{
		"{kind: Deployment, spec: {replicas: 1}}":                                                        true,
		"{kind: StatefulSet, spec: {replicas: 1}}":                                                       true,
		"{kind: Deployment, spec: {replicas: 0}}":                                                        false,
		"{kind: Deployment, metadata: {deletionTimestamp: '2026-01-01T11:00:00Z'}, spec: {replicas: 1}}": false,
		"{kind: Pod, status: {phase: Pending}}":                                                          true,
		"{kind: Pod, metadata: {deletionTimestamp: '2026-01-01T11:00:00Z'}, status: {phase: Running}}":   true,
		"{kind: Pod, status: {phase: Failed}}":                                                           false,
		lease("fleet-agent", "a", "2026-01-01T11:59:45.000000Z"):                                         true,
		lease("fleet-agent-lock", "a", "2026-01-01T11:59:45.000000Z"):                                    true,
		lease("fleet-agent", "a", "2026-01-01T11:59:15.000000Z"):                                         false,
		lease("fleet-agent", "", "2026-01-01T11:59:45.000000Z"):                                          false,
		lease("fleet-agent", "a", ""):                                                                    false,
		lease("fleet-agentmanagement-lock", "a", "2026-01-01T11:59:45.000000Z"):                          false,
	} {
		o := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(text), &o.Object); err != nil {
			t.Fatal(err)
		}
		if got := showsAgent(o, now); got != want {
			t.Errorf("%s shows an agent: %v, want %v", text, got, want)
		}
	}
}
