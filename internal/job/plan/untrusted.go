package plan

import (
	"context"
	"slices"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// withdrawTrust follows the refusal of a commit that has been planned already. Deploy jobs notice other keys
// by themselves, but not a key that has expired or a tag that has changed. The next plan undoes all this.
func (p *planning) withdrawTrust(ctx context.Context, repo *config.Repo, stored state.Planning) error {
	source, summary := stored.Source, stored.Plan
	checked := source.SignersHash == repo.SignersHash
	if !checked || source.ScanIsTrusted(repo.SignersHash) {
		return nil
	}
	withdrawn := map[model.Slot]*model.Desired{}
	for slot, d := range stored.Desired.All() {
		if d.Signers != "" {
			d.Signers = ""
			withdrawn[slot] = new(d)
		}
	}
	if err := p.storeEntries(ctx, withdrawn); err != nil {
		return err
	}
	j := journal{steps: summary.Steps}
	if source.Refused && source.Commit == summary.Commit && j.last() != model.HasFailed {
		p.recordEvent(summary.Commit, model.Event{Step: model.HasFailed, Message: source.Failure.Message})
		summary.Steps = slices.Concat(summary.Steps, []model.Step{model.HasFailed})
		state.PutPlan(&p.Tx, p.name, summary)
	}
	return nil
}
