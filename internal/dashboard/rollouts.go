package dashboard

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

// rolloutGroup is the rollouts that stand at the same point, shown as one.
type rolloutGroup struct {
	Bundles []string
	Halted  bool
	// Message is empty unless all have the same.
	Message string
	Stages  []groupStage
}

// groupStage sums up one stage of a group's rollouts, so its counts are of deployments.
type groupStage struct {
	model.Stage
	// Approve means that it has the stage's button. That covers every bundle which awaits the stage, so only one group has it.
	Approve bool
	// Shared means that several bundles await the stage.
	Shared bool
}

// groupRollouts keeps the order in which each group first appears.
func groupRollouts(rollouts []model.Rollout) []*rolloutGroup {
	var groups []*rolloutGroup
	byPoint := map[string]*rolloutGroup{}
	awaiting := map[string]int{} // bundles, by stage
	for _, r := range rollouts {
		for _, s := range r.Stages {
			if s.Phase == model.AwaitingApproval {
				awaiting[s.Name]++
			}
		}
		point := pointOf(r)
		if byPoint[point] == nil {
			byPoint[point] = &rolloutGroup{Halted: r.Halted, Message: r.Message, Stages: make([]groupStage, len(r.Stages))}
			groups = append(groups, byPoint[point])
		}
		byPoint[point].add(r)
	}
	for _, g := range groups {
		for i := range g.Stages {
			if s := &g.Stages[i]; s.Phase == model.AwaitingApproval && awaiting[s.Name] > 0 {
				s.Approve, s.Shared = true, awaiting[s.Name] > 1
				delete(awaiting, s.Name)
			}
		}
	}
	return groups
}

// pointOf is the same for rollouts whose stages have the same names and phases, and wait for the same clusters.
func pointOf(r model.Rollout) string {
	point := []any{r.Halted}
	for _, s := range r.Stages {
		point = append(point, s.Name, s.Phase, s.Blockers, s.MoreBlockers)
	}
	return model.Hash(point)
}

func (g *rolloutGroup) add(r model.Rollout) {
	g.Bundles = append(g.Bundles, r.Bundle)
	if r.Message != g.Message {
		g.Message = ""
	}
	for i, s := range r.Stages {
		sum := g.Stages[i].Stage
		s.Clusters, s.Started, s.Ready = s.Clusters+sum.Clusters, s.Started+sum.Started, s.Ready+sum.Ready
		s.Until = model.Later(s.Until, sum.Until)
		g.Stages[i].Stage = s
	}
}

// withUnlisted adds the bundles that await approval and are not among a plan's first few rollouts.
func withUnlisted(rollouts []model.Rollout, asked []status.Asked) []model.Rollout {
	listed := sets.New[string]()
	for _, r := range rollouts {
		listed.Insert(r.Bundle)
	}
	all := slices.Clone(rollouts)
	for _, a := range asked {
		if !listed.Has(a.Bundle) {
			all = append(all, model.Rollout{Bundle: a.Bundle, Message: "stage " + a.Stage + " waits for approval", Stages: []model.Stage{
				{Name: a.Stage, Phase: model.AwaitingApproval, Clusters: a.Clusters},
			}})
		}
	}
	return all
}
