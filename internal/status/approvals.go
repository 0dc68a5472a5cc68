package status

import (
	"cmp"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// ApprovalRequest narrows what an approval covers. Every field may be left out.
type ApprovalRequest struct {
	// Bundle and Stage choose among the stages that wait.
	Bundle string `json:"bundle,omitempty"`
	Stage  string `json:"stage,omitempty"`
	// Commit, or the start of one, must be the newest, so that nothing is approved unseen.
	Commit string `json:"commit,omitempty"`
	// Removals approves a mass removal, and no stage.
	Removals bool `json:"removals,omitempty"`
	// Expect is that of the question which was asked with the same Bundle, Stage and Removals.
	Expect string `json:"expect,omitempty"`
}

// Approval is what has been approved: removals, as the Items, or stages.
type Approval struct {
	Page[Removal]
	Commit string  `json:"commit"`
	Stages []Asked `json:"stages,omitempty"`
	// Already says who gave the approval that the request's Expect asks for, if it was given before. Nothing is then listed.
	Already string `json:"already,omitempty"`
}

// Asked is a stage that waits for approval.
type Asked struct {
	Bundle   string `json:"bundle"`
	Stage    string `json:"stage"`
	Clusters int    `json:"clusters"`
	// Generations ties the approval to the change that waits on each cluster.
	Generations map[string]int64 `json:"-"`
}

// Asked lists the stages that wait for approval, by bundle.
func (v View) Asked() []Asked {
	var all []Asked
	index := map[[2]string]int{}
	for slot, d := range v.State.Desired.All() {
		if d.Action != model.Deploy || d.Staging == nil || !d.Staging.Asks {
			continue
		}
		key := [2]string{slot.Bundle, d.Staging.Stage}
		i, ok := index[key]
		if !ok {
			i = len(all)
			index[key] = i
			all = append(all, Asked{Bundle: slot.Bundle, Stage: d.Staging.Stage, Generations: map[string]int64{}})
		}
		all[i].Clusters++
		all[i].Generations[slot.Cluster] = d.Staging.NextGeneration
	}
	slices.SortFunc(all, func(a, b Asked) int { return cmp.Or(cmp.Compare(a.Bundle, b.Bundle), cmp.Compare(a.Stage, b.Stage)) })
	return all
}
