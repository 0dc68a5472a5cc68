package cause

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/pushboat/pushboat/internal/model"
)

// All text from the cluster leaves the package through this file.

const maxText = 500

// runtimeID matches the ID of a container or a sandbox, which differs with each try. It spares an image's digest.
var runtimeID = regexp.MustCompile(`(^|[^:0-9a-f])[0-9a-f]{64}\b`)

// text redacts a message, puts "<pod>" for a pod's aliases, and makes it one short line.
func (s *search) text(message string, aliases []string) string {
	message = strings.TrimPrefix(s.Redact(message), "(combined from similar events): ")
	for _, alias := range aliases {
		if alias != "" {
			message = regexp.MustCompile(`\b`+regexp.QuoteMeta(alias)+`\b`).ReplaceAllString(message, "<pod>")
		}
	}
	message = runtimeID.ReplaceAllString(message, "$1<id>")
	message = strings.Join(strings.Fields(model.Printable(message)), " ")
	if len(message) > maxText { // causes come last
		message = strings.ToValidUTF8(message[:maxText/2]+" … "+message[len(message)-maxText/2:], "")
	}
	return message
}

func (s *search) clean(p model.Problem, aliases []string) model.Problem {
	return model.Problem{Reason: s.text(p.Reason, nil), Summary: s.text(p.Summary, nil), Detail: s.text(p.Detail, aliases)}
}

func (s *search) describePod(p unreadyPod) model.PodReason {
	problem := s.clean(p.Problem, nil)
	return model.PodReason{
		Pod: s.text(p.subject.name, nil), Container: s.text(p.container, nil), Reason: problem.Reason,
		Message:  model.Problem{Summary: problem.Summary, Detail: problem.Detail}.String(),
		ExitCode: p.exitCode, Restarts: p.restarts, Outdated: p.outdated,
	}
}

func (s *search) describeEvent(e corev1.Event) model.WarningEvent {
	return model.WarningEvent{
		Kind: e.InvolvedObject.Kind, Name: s.text(e.InvolvedObject.Name, nil), Reason: s.text(e.Reason, nil),
		Message: s.text(e.Message, nil), Count: countOf(&e), LastSeen: lastSeen(&e).UTC(),
	}
}
