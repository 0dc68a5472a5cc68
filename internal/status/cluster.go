package status

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// Cluster is the status of a Cluster itself, whatever that of its deployments.
type Cluster struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	State     model.State       `json:"state"`
	Message   string            `json:"message"`
	Paused    bool              `json:"paused"`
	Labels    map[string]string `json:"labels,omitempty"`
	// PausedAt is when the pause was first seen. PausedBy is empty if it was made by editing the configuration.
	PausedAt time.Time `json:"pausedAt,omitzero"`
	PausedBy string    `json:"pausedBy,omitempty"`
	PauseFields
	// Deployments counts those that have been observed there.
	Deployments int       `json:"deployments"`
	LastChecked time.Time `json:"lastChecked,omitzero"`
	LastContact time.Time `json:"lastContact,omitzero"`
	// UnreachableSince is the first attempt after LastContact that failed. It is zero unless the Cluster is Unreachable.
	UnreachableSince time.Time `json:"unreachableSince,omitzero"`
	// Unwatched says what cannot be watched there, and why. Changes to that show only at the next check.
	Unwatched string `json:"unwatched,omitempty"`
	// Window is set if a Schedule applies to all GitRepos there.
	Window *Window `json:"window,omitempty"`
	// Agent is set for a Cluster that is reached through a tunnel.
	Agent *model.Agent `json:"agent,omitempty"`
	// Failures counts the checks that have failed in a row, since FailingSince.
	Failures     int       `json:"failures"`
	FailingSince time.Time `json:"failingSince,omitzero"`
	NextRetry    time.Time `json:"nextRetry,omitzero"`
}

// CheckCondition is what a Cluster's last check says of it.
func CheckCondition(check model.Check) model.Condition {
	switch {
	case check.Failure != nil:
		return check.Failure.Condition
	case check.At.IsZero():
		return model.Condition{State: model.Pending, Message: "waiting for its first check"}
	case check.Unwatched != "":
		return model.Condition{State: model.Ready, Message: "some changes show only at the next periodic check: " + check.Unwatched}
	}
	return model.Condition{State: model.Ready}
}

// ClusterOf sums a Cluster up.
func ClusterOf(cluster *config.Cluster, check model.Check, deployments int) Cluster {
	c := CheckCondition(check)
	if cluster.Spec.Paused {
		c = c.Or(model.Condition{State: model.Paused, Message: "changes are held" + cluster.Controls().PauseTerms().Text()})
	}
	out := Cluster{
		Namespace: cluster.Namespace, Name: cluster.Name, State: c.State, Message: c.Message, Paused: cluster.Spec.Paused, Labels: cluster.Labels,
		Deployments: deployments, LastChecked: check.At, LastContact: check.ContactAt, UnreachableSince: check.Outage().Since,
		Unwatched: check.Unwatched, Agent: agentOf(cluster, check),
	}
	out.PauseFields = pauseFieldsOf(cluster.Controls())
	if f := check.Failure; f != nil {
		out.Failures, out.FailingSince, out.NextRetry = f.Count, f.Since, f.Retry
	}
	return out
}

func agentOf(cluster *config.Cluster, check model.Check) *model.Agent {
	t := cluster.Tunnel()
	if t == nil {
		return nil
	}
	agent := *cmp.Or(check.Agent, &model.Agent{})
	agent.UsesPreviousKey = slices.Index(t.PublicKeys, agent.PublicKey) > 0
	return &agent
}

// AgentNotes say what a person should see to about a Cluster's agent, beyond what its message says.
func (c Cluster) AgentNotes() (notes []string) {
	if c.Agent == nil {
		return nil
	}
	if c.Agent.UsesPreviousKey {
		notes = append(notes, "its agent uses an earlier key than the newest")
	}
	if c.Agent.NeedsPreviousSecret {
		notes = append(notes, "its agent still needs the previous gateway secret")
	}
	if c.Agent.Connected && c.Agent.Refusal != "" {
		notes = append(notes, "another agent was refused at "+c.Agent.RefusedAt.UTC().Format(time.RFC3339)+": "+c.Agent.Refusal)
	}
	return notes
}

// ClusterDeployment is a deployment with the name of its GitRepo.
type ClusterDeployment struct {
	Namespace string `json:"namespace"`
	Repo      string `json:"repo"`
	Deployment
}

// OnCluster lists a Cluster's deployments by GitRepo and bundle, each as its GitRepo's own list has it.
// The orphans of GitRepos that have vanished are among them.
func OnCluster(ctx context.Context, store *state.Store, snapshot *config.Snapshot, cluster model.Name) ([]ClusterDeployment, error) {
	names, err := reposOn(ctx, store, snapshot, cluster)
	if err != nil {
		return nil, err
	}
	checks, err := store.Checks(ctx)
	if err != nil {
		return nil, err
	}
	repos, err := store.OnCluster(ctx, cluster.Name, names)
	if err != nil {
		return nil, err
	}
	checks = map[model.Name]model.Check{cluster: checks[cluster]}
	var all []ClusterDeployment
	for i, name := range names {
		for _, d := range (View{Name: name, State: repos[i], Checks: checks, Now: time.Now()}).Deployments() {
			all = append(all, ClusterDeployment{Namespace: name.Namespace, Repo: name.Name, Deployment: d})
		}
	}
	return all, nil
}

// reposOn returns, in order, the GitRepos that have been observed on a Cluster, and those that may be about to be.
func reposOn(ctx context.Context, store *state.Store, snapshot *config.Snapshot, cluster model.Name) ([]model.Name, error) {
	hosted, err := store.Hosted(ctx, cluster)
	if err != nil {
		return nil, err
	}
	configured := slices.DeleteFunc(slices.Clone(snapshot.RepoNames()), func(n model.Name) bool { return n.Namespace != cluster.Namespace })
	heads, err := store.Heads(ctx, configured)
	if err != nil {
		return nil, err
	}
	var names []model.Name
	for _, d := range hosted {
		names = append(names, d.Repo)
	}
	for i, name := range configured {
		if heads[i].Entries != heads[i].Observations {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, model.Name.Compare)
	return slices.Compact(names), nil
}
