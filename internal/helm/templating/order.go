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
	for _, o := range slices.SortedStableFunc(slices.Values(all), compareInstallOrder) {
		events, isHook := o.GetAnnotations()[release.HookAnnotation]
		switch {
		case !isHook:
			objects = append(objects, o)
		case hasUnknownEvent(events):
			warnings = append(warnings, o.Problemf("%s %s is skipped: Helm has no hook %q", o.GetKind(), o.DisplayName(), events))
		default:
			hooks = append(hooks, o)
		}
	}
	return objects, hooks, warnings
}

// OnlyForTests reports whether an object is a hook that only `helm test` creates.
func OnlyForTests(o manifest.Object) bool {
	return onlyTests(o.GetAnnotations()[release.HookAnnotation])
}

func onlyTests(events string) bool {
	return !anyEvent(events, func(event string) bool { return !strings.HasPrefix(event, "test") })
}

func hasUnknownEvent(events string) bool {
	return anyEvent(events, func(event string) bool { return !slices.Contains(hookEvents, release.HookEvent(event)) })
}

func anyEvent(events string, test func(event string) bool) bool {
	return slices.ContainsFunc(strings.Split(strings.ToLower(events), ","), func(event string) bool { return test(strings.TrimSpace(event)) })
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
