package apply

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/kube"
)

// leaveRollingUpdate removes the rollingUpdate settings that the server filled
// in, when git picks another strategy. An apply cannot, and would be refused.
func (c *Change) leaveRollingUpdate(ctx context.Context, kind kube.Kind, o *object) error {
	field := droppedRollingUpdate(o)
	if field == "" {
		return nil
	}
	strategy := map[string]any{"type": stringAt(o.want, "spec", field, "type"), "rollingUpdate": nil}
	return c.patch(ctx, kind, o, map[string]any{}, map[string]any{field: strategy})
}

// droppedRollingUpdate names the field of spec in which git replaces RollingUpdate with another strategy, or returns "".
func droppedRollingUpdate(o *object) string {
	if o.live == nil || o.ref.Group != "apps" {
		return ""
	}
	for _, field := range []string{"strategy", "updateStrategy"} {
		wanted, actual := stringAt(o.want, "spec", field, "type"), stringAt(o.live, "spec", field, "type")
		if actual == "RollingUpdate" && wanted != "" && wanted != actual {
			return field
		}
	}
	return ""
}

// onlyRollingUpdateRefused reports whether leaveRollingUpdate would answer all of a dry run's refusal.
func onlyRollingUpdateRefused(o *object, refusal error) bool {
	otherField := func(c metav1.StatusCause) bool { return !strings.HasSuffix(c.Field, ".rollingUpdate") }
	return apierrors.IsInvalid(refusal) && droppedRollingUpdate(o) != "" && !slices.ContainsFunc(causesOf(refusal), otherField)
}
