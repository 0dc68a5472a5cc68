package deploy

import (
	"context"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/converge"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// ending is what a run's error, or the lack of one, means for the deployment.
type ending struct {
	kind    endingKind
	message string
	cause   model.Cause
	problem model.Problem
	// generation is the one that a newer cluster holds.
	generation int64
	// unanswered means that a write which failed may yet be carried out.
	unanswered bool
	// newOutage means that the cluster's check does not know yet that it is unreachable.
	newOutage bool
	// agent is the Fleet agent that a takeover waits for.
	agent model.Ref
	// sibling is the bundle whose object is waited for.
	sibling string
}

type endingKind int

const (
	succeeded      endingKind = iota
	failed                    // the bundle's or the cluster's fault
	unreachable               // the cluster does not answer
	waiting                   // for a sibling, a CRD, git, someone's Helm or Fleet's agent; no failure
	superseded                // a newer change has taken this one's place
	clusterIsNewer            // the cluster holds a change that the plan does not know of
)

// explain sorts a run's error. Two sorts take a look at Redis.
func (d *deploying) explain(ctx context.Context, err error) (ending, error) {
	if owned, ok := errors.AsType[*apply.OwnedError](err); ok {
		busy, readErr := d.siblingIsBusy(ctx, owned.Owner)
		if busy || readErr != nil {
			return ending{kind: waiting, message: owned.Error() + ", which may be about to let go of it", sibling: owned.Owner.Bundle}, readErr
		}
	}
	if known, ok := errors.AsType[*knownOutageError](err); ok {
		return ending{kind: unreachable, message: known.message}, nil
	}
	end := endingOf(err)
	if end.kind != unreachable {
		return end, nil
	}
	check, readErr := d.Store.Check(ctx, d.id.ClusterName())
	end.newOutage = check.Failure == nil
	end.message = job.UnreachableMessage(kube.Unreachable(err), model.Later(check.ContactAt, d.client.LastContact()))
	return end, readErr
}

func endingOf(err error) ending {
	if err == nil {
		return ending{kind: succeeded}
	}
	end := ending{kind: failed, message: err.Error(), unanswered: unanswered(err)}
	if explained, ok := errors.AsType[*explainedError](err); ok {
		end.problem = explained.problem
	}
	newer, isNewer := errors.AsType[*apply.NewerError](err)
	running, awaitsAgent := errors.AsType[*converge.AgentError](err)
	switch {
	case isNewer:
		end.kind, end.generation = clusterIsNewer, newer.Generation
	case awaitsAgent:
		end.kind, end.agent = waiting, running.Agent
	case errors.Is(err, errAwaitsGit), errors.Is(err, apply.ErrAwaitsCRD), errors.As(err, new(*helm.BusyError)):
		end.kind = waiting
	case errors.Is(err, errSuperseded):
		end.kind = superseded
	case kube.Unreachable(err) != nil:
		end.kind = unreachable
	case errors.As(err, new(*apierrors.StatusError)):
		end.cause = model.CauseRefused
	case errors.As(err, new(manifest.Problem)):
		end.cause = model.CauseRender
	}
	return end
}

func unanswered(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	fromProxy := ok && (status.ErrStatus.Code == http.StatusGatewayTimeout || status.ErrStatus.Code == http.StatusBadGateway)
	return fromProxy || kube.Unanswered(err)
}
