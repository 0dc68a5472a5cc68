package converge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// A Fleet agent that runs undoes what Pushboat applies, and uninstalls a release once Fleet
// no longer lists its bundle. So a bundle is taken over from Fleet only when no agent runs.

const (
	agentName = "fleet-agent"
	// oldAgentLease is the name of the agent's Lease until Fleet 0.9.
	oldAgentLease = "fleet-agent-lock"
)

// usualAgentNamespaces are Fleet's default, that of Rancher's management cluster, and the default of early versions.
var usualAgentNamespaces = []string{kube.DefaultAgentNamespace, "cattle-fleet-local-system", "fleet-system"}

// AgentError means that a takeover waits for Fleet's agent to stop.
type AgentError struct {
	// Agent is the Deployment, StatefulSet, Pod or Lease that shows the agent to be running.
	Agent model.Ref
}

func (e *AgentError) Error() string {
	return "the takeover waits, as " + DescribeAgent(e.Agent)
}

// DescribeAgent says how a running agent shows, and what stops it.
func DescribeAgent(agent model.Ref) string {
	step := "stop Fleet's controllers, so that they do not bring it back, and then run: kubectl -n " + agent.Namespace +
		" scale " + map[string]string{"Deployment": "deployment", "StatefulSet": "statefulset"}[agent.Kind] + " " + agentName + " --replicas=0"
	switch agent.Kind {
	case "Pod":
		step = "wait for that Pod to end, or stop whatever runs it"
	case "Lease":
		step = "wait for that Lease to expire, or stop the process that renews it"
	}
	return fmt.Sprintf("Fleet's agent still runs (%s): %s", agent, step)
}

// AgentSearch is what a look for Fleet's agent has found.
type AgentSearch struct {
	// Agent is nil if none was seen to run.
	Agent *model.Ref
	// Forbidden lists the namespaces in which the account may not look, so that an agent may run there unseen.
	Forbidden []string
}

// FindAgent looks for a running agent in the given namespaces, which may be empty, and in the usual ones.
func FindAgent(ctx context.Context, client *kube.Client, now time.Time, namespaces ...string) (AgentSearch, error) {
	ctx = kube.As(ctx, "") // a bundle's own account has no business in those namespaces
	var search AgentSearch
	searched := map[string]bool{"": true}
	for _, namespace := range slices.Concat(namespaces, usualAgentNamespaces) {
		if searched[namespace] {
			continue
		}
		searched[namespace] = true
		agent, forbidden, err := findAgentIn(ctx, client, now, namespace)
		if err != nil {
			return search, fmt.Errorf("look for Fleet's agent in the namespace %s: %w", namespace, err)
		}
		if agent != nil {
			return AgentSearch{Agent: agent}, nil
		}
		if forbidden {
			search.Forbidden = append(search.Forbidden, namespace)
		}
	}
	return search, nil
}

// agentSigns are the objects by which an agent shows, starting with those that a person would act on.
// It is a StatefulSet in Fleet 0.10 and 0.11. An agent that runs outside the cluster has only its Lease.
var agentSigns = []struct {
	model.Ref
	resource string
	options  metav1.ListOptions
}{
	{model.Ref{Group: "apps", Version: "v1", Kind: "Deployment"}, "deployments", metav1.ListOptions{FieldSelector: "metadata.name=" + agentName}},
	{model.Ref{Group: "apps", Version: "v1", Kind: "StatefulSet"}, "statefulsets", metav1.ListOptions{FieldSelector: "metadata.name=" + agentName}},
	{model.Ref{Version: "v1", Kind: "Pod"}, "pods", metav1.ListOptions{LabelSelector: "app=" + agentName}},
	{model.Ref{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}, "leases", metav1.ListOptions{}},
}

// findAgentIn reports forbidden if the account may not list Pods there, nor both kinds that own an agent's Pods.
func findAgentIn(ctx context.Context, client *kube.Client, now time.Time, namespace string) (agent *model.Ref, forbidden bool, err error) {
	refused := map[string]bool{}
	for _, sign := range agentSigns {
		resource := schema.GroupVersionResource{Group: sign.Group, Version: sign.Version, Resource: sign.resource}
		list, err := client.Dynamic.Resource(resource).Namespace(namespace).List(ctx, sign.options)
		if apierrors.IsForbidden(err) {
			refused[sign.Kind] = true
			continue
		}
		if err != nil {
			return nil, false, err
		}
		for _, item := range list.Items {
			if showsAgent(&item, now) {
				found := sign.Ref
				found.Namespace, found.Name = namespace, item.GetName()
				return &found, false, nil
			}
		}
	}
	return nil, refused["Pod"] && (refused["Deployment"] || refused["StatefulSet"]), nil
}

// showsAgent decides whether one of agentSigns means that an agent runs, or is about to.
func showsAgent(o *unstructured.Unstructured, now time.Time) bool {
	switch o.GetKind() {
	case "Pod":
		phase, _, _ := unstructured.NestedString(o.Object, "status", "phase")
		return phase != "Succeeded" && phase != "Failed"
	case "Lease":
		holder, _, _ := unstructured.NestedString(o.Object, "spec", "holderIdentity")
		seconds, _, _ := unstructured.NestedInt64(o.Object, "spec", "leaseDurationSeconds")
		renewTime, _, _ := unstructured.NestedString(o.Object, "spec", "renewTime")
		renewed, _ := time.Parse(time.RFC3339, renewTime) // one that was never renewed has expired
		isAgents := o.GetName() == agentName || o.GetName() == oldAgentLease
		return isAgents && holder != "" && now.Before(renewed.Add(time.Duration(seconds)*time.Second))
	}
	replicas, _, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
	return replicas > 0 && o.GetDeletionTimestamp() == nil
}

// AgentStillRuns makes one request for the object that an AgentError has named.
// It returns false after an error too, which a full search will then meet and explain.
func AgentStillRuns(ctx context.Context, client *kube.Client, now time.Time, agent model.Ref) bool {
	live, _ := apply.Get(ctx, client, agent)
	return live != nil && showsAgent(live, now)
}

// awaitAgent is called when the bundle has met something of Fleet's. It returns an AgentError if an agent runs, unless
// the bundle has been taken over already. knownNamespace is where Fleet's release says that its agent runs, or "".
//
// An account that may not look goes ahead, with a warning: such an account could never see the agent stop.
func (d *Deployment) awaitAgent(ctx context.Context, a apply.Adoption, knownNamespace string) error {
	if d.Session.Record.Installed || d.agentSearched[knownNamespace] {
		return nil
	}
	search, err := FindAgent(ctx, d.Session.Client, time.Now(), knownNamespace, a.AgentNamespace)
	if err != nil {
		return err
	}
	if search.Agent != nil {
		return &AgentError{Agent: *search.Agent}
	}
	d.agentSearched = map[string]bool{"": true, knownNamespace: true}
	if likeliest := cmp.Or(knownNamespace, a.AgentNamespace, kube.DefaultAgentNamespace); slices.Contains(search.Forbidden, likeliest) {
		d.AgentWarning = "taken over from Fleet without knowing that its agent is stopped, since the cluster's account may not list Pods in the namespace " +
			likeliest + ": make sure of that before you delete any of Fleet's objects, as a running agent would uninstall the workloads"
	}
	return nil
}

// awaitAgentForObjects is awaitAgent for a change that may adopt objects which Fleet made.
func (d *Deployment) awaitAgentForObjects(ctx context.Context, set apply.Set, change *apply.Change) error {
	if !change.TakesFromFleet() {
		return nil
	}
	return d.awaitAgent(ctx, set.Adoption, "")
}

// awaitAgentForRelease is awaitAgent for a chart whose release may be Fleet's.
func (d *Deployment) awaitAgentForRelease(ctx context.Context, decision Decision) error {
	if decision.Release == nil {
		return nil
	}
	if marks := decision.Release.FleetMarks(); marks.Bundle != "" {
		return d.awaitAgent(ctx, decision.Set.Adoption, marks.AgentNamespace)
	}
	return nil
}
