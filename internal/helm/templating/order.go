package templating

import (
	"cmp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"

	"github.com/pushboat/pushboat/internal/manifest"
)

var hookEvents = []release.HookEvent{
	release.HookPreInstall, release.HookPostInstall, release.HookPreUpgrade, release.HookPostUpgrade,
	release.HookPreRollback, release.HookPostRollback, release.HookPreDelete, release.HookPostDelete,
	release.HookTest, "test-success",
}

// SplitHooks separates hooks from ordinary objects, and puts both in Helm's
// install order. Like Helm, it leaves out a hook for an unknown event.
func SplitHooks(all []manifest.Object) (objects, hooks []manifest.Object, warnings []manifest.Problem) {
	unknown := func(event string) bool {
		return !slices.Contains(hookEvents, release.HookEvent(strings.ToLower(strings.TrimSpace(event))))
	}
	for _, o := range slices.SortedStableFunc(slices.Values(all), compareInstallOrder) {
		events, isHook := o.GetAnnotations()[release.HookAnnotation]
		switch {
		case !isHook:
			objects = append(objects, o)
		case slices.ContainsFunc(strings.Split(events, ","), unknown):
			warnings = append(warnings, o.Problemf("%s %s is skipped: Helm has no hook %q", o.GetKind(), o.DisplayName(), events))
		default:
			hooks = append(hooks, o)
		}
	}
	return objects, hooks, warnings
}

// OnlyForTests reports whether an object is a hook that only `helm test` creates.
func OnlyForTests(o manifest.Object) bool {
	events := strings.Split(strings.ToLower(o.GetAnnotations()[release.HookAnnotation]), ",")
	return !slices.ContainsFunc(events, func(event string) bool { return !strings.HasPrefix(strings.TrimSpace(event), "test") })
}

func compareInstallOrder(a, b manifest.Object) int {
	rank := func(o manifest.Object) int {
		if i := slices.Index(releaseutil.InstallOrder, o.GetKind()); i >= 0 {
			return i
		}
		return len(releaseutil.InstallOrder)
	}
	return cmp.Or(rank(a)-rank(b), cmp.Compare(a.GetKind(), b.GetKind()))
}
