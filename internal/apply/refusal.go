package apply

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/redact"
)

// This file reads the API server's refusals. Some say what they mean only in their text.

func detailsOf(err error) metav1.StatusDetails {
	var status *apierrors.StatusError
	if errors.As(err, &status) && status.ErrStatus.Details != nil {
		return *status.ErrStatus.Details
	}
	return metav1.StatusDetails{}
}

func causesOf(err error) []metav1.StatusCause { return detailsOf(err).Causes }

// changedMeanwhile reports whether a write was refused since its object is no longer as it was read.
func changedMeanwhile(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// applyFellShort reports whether a patch might succeed where a server-side apply was refused.
func applyFellShort(err error) bool {
	return couldNotMerge(err) || apierrors.IsInvalid(err) || apierrors.IsUnsupportedMediaType(err)
}

// couldNotMerge reports whether the server failed to work out an apply. It gives a reason for every other error.
func couldNotMerge(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code == http.StatusInternalServerError && status.ErrStatus.Reason == metav1.StatusReasonUnknown
}

// decodingFault returns why the server could not decode an object that was created or patched, if that is what err says.
func decodingFault(err error) (reason string, found bool) {
	if causes := causesOf(err); len(causes) == 1 && causes[0].Field == "patch" {
		const endOfObject = `}": `
		if i := strings.LastIndex(causes[0].Message, endOfObject); i >= 0 {
			return causes[0].Message[i+len(endOfObject):], true
		}
		return "the cluster cannot read it", true
	}
	if apierrors.IsBadRequest(err) {
		_, reason, found = strings.Cut(err.Error(), " cannot be handled as a ")
		_, reason, _ = strings.Cut(reason, ": ")
	}
	return reason, found
}

func lacksNamespace(err error, namespace string) bool {
	details := detailsOf(err)
	return apierrors.IsNotFound(err) && details.Kind == "namespaces" && details.Name == namespace
}

// lacksObject reports whether admission refused something for want of the object.
func lacksObject(refusal error, ref model.Ref) bool {
	if !slices.Contains([]string{"ServiceAccount", "PriorityClass", "RuntimeClass", "Role", "ClusterRole"}, ref.Kind) {
		return false
	}
	message := refusal.Error()
	return (apierrors.IsForbidden(refusal) || apierrors.IsNotFound(refusal)) &&
		(strings.Contains(message, fmt.Sprintf("%q not found", ref.Name)) || strings.Contains(message, "with name "+ref.Name+" was found"))
}

// immutableWords are how the API server's validators say that a field is fixed.
var immutableWords = []string{
	"immutable", "may not change", "cannot change", "can not be changed", "cannot be changed",
	"may not be changed", "updates to statefulset spec", "pod updates may not",
}

func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) &&
		slices.ContainsFunc(immutableWords, func(w string) bool { return strings.Contains(err.Error(), w) })
}

// clashesWithOld reports whether a create was refused only because the object that it is to replace holds its name, ports or addresses.
func clashesWithOld(err error) bool {
	return apierrors.IsAlreadyExists(err) || strings.Contains(err.Error(), "already allocated")
}

// rewordedError is an error with other text.
type rewordedError struct {
	error
	text string
}

func (e rewordedError) Error() string { return e.text }
func (e rewordedError) Unwrap() error { return e.error }

// cutToFields cuts a refusal down to the fields at fault, without the whole pod templates that it quotes.
func cutToFields(err error) error {
	const longest = 300
	var lines []string
	for _, cause := range causesOf(err) {
		message := cause.Message
		if i := strings.LastIndex(message, ": "); i >= 0 && len(message) > longest {
			message = message[i+2:]
		}
		lines = append(lines, cause.Field+": "+message)
	}
	return rewordedError{err, cmp.Or(strings.Join(lines, "; "), err.Error())}
}

// withoutValues masks a Secret's values in the cluster's refusal of it, which an
// admission policy may quote. A Helm release keeps this text as its description.
func (o *object) withoutValues(err error) error {
	if !o.ref.Is("", "Secret") || !errors.As(err, new(*apierrors.StatusError)) {
		return err
	}
	var values []string
	data, _ := o.want.Object["data"].(map[string]any)
	for _, value := range data {
		encoded, _ := value.(string)
		plain, _ := base64.StdEncoding.DecodeString(encoded) // rendering has refused what does not decode
		values = append(values, string(plain), encoded)
	}
	return rewordedError{err, redact.Strictly(err.Error(), values)}
}

// kindFails reports whether the cluster is up, and could not serve a request.
func kindFails(err error) bool {
	if kube.Unreachable(err) != nil {
		return false
	}
	return kube.Unanswered(err) || apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) ||
		apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err)
}

var tooOld = regexp.MustCompile(`too old resource version: \d+ \((\d+)\)`)

// oldestVersion returns the version from which the API server can still replay,
// if err refuses an older one. The server gives it only in the message.
func oldestVersion(err error) string {
	if apierrors.IsResourceExpired(err) {
		if match := tooOld.FindStringSubmatch(err.Error()); match != nil {
			return match[1]
		}
	}
	return ""
}
