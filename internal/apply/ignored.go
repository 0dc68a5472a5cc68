package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// notingIgnored returns a context in which to send the object. It notes the fields that the server then ignores as unknown.
func (o *object) notingIgnored(ctx context.Context) context.Context {
	o.ignored = nil
	return kube.OnWarning(ctx, func(text string) { o.ignored = append(o.ignored, unknownFields(text)...) })
}

// warnOfIgnored returns one warning if the server has ignored any fields, and otherwise none.
func (o *object) warnOfIgnored() []string {
	if len(o.ignored) == 0 {
		return nil
	}
	return []string{o.fail(errors.New(describeIgnored(o.ignored))).Error()}
}

func describeIgnored(fields []string) string {
	return fmt.Sprintf("its kind has no field %s, so the cluster ignores it", model.JoinFirst(slices.Compact(slices.Sorted(slices.Values(fields))), 5, " or "))
}
