package lint

import (
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/builtin"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/render"
)

// checkFields finds the fields of Kubernetes' own kinds for which a deploy would fail. They are
// only warnings, since a cluster may know more fields, and may give a template other values.
func checkFields(in prepare.Bundle, out render.Output) (warnings []bundle.Problem) {
	_, isChart := in.ChartFiles()
	strict := !isChart && !in.Options.AllowUnknownFields && !slices.ContainsFunc(out.Objects, manifest.Object.IsHook)
	for _, o := range out.Objects {
		u := o.DeepCopy()
		manifest.DropServerFields(u)
		if err := builtin.CheckTypes(u); err != nil {
			warnings = append(warnings, o.Problemf("%s %s: %v", o.GetKind(), o.GetName(), err))
		}
		if !strict {
			continue
		}
		if fields := builtin.UnknownFields(u); len(fields) > 0 {
			warnings = append(warnings, o.Problemf("%s %s: its kind has no field %s, so a deploy would fail unless allowUnknownFields is set",
				o.GetKind(), o.GetName(), strings.Join(fields, " or ")))
		}
	}
	return warnings
}
