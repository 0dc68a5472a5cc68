package apply

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/manifest"
)

var (
	asHook = annotated(manifest.HookAnnotation, "pre-upgrade")
	ofRun  = annotated(runAnnotation, "one")
)

func TestAHookDeletesOnlyAnEarlierHookOrWhatItsBundleDropped(t *testing.T) {
	controlled := func(u resource) { u.SetOwnerReferences([]metav1.OwnerReference{{Name: "parent"}}) }
	for name, c := range map[string]struct {
		live    resource
		set     Set
		dropped bool
		wanted  bool
		want    hookVerdict
		reason  string
	}{
		"its earlier run":                  {live: job(asHook, ofRun, mine), want: deleteHookIfFree},
		"a run that Helm left":             {live: job(asHook), want: deleteHookIfFree},
		"a run that is being deleted":      {live: job(asHook, ofRun, mine, beingDeleted), want: hookIsGoing},
		"a run with Helm's keep policy":    {live: job(asHook, ofRun, mine, helmKeeps), want: deleteHookIfFree},
		"a run that is never pruned":       {live: job(asHook, ofRun, mine, neverPrune), want: keepHookIfFree, reason: `prune: "false"`},
		"another bundle's run":             {live: job(asHook, ofRun, ownedBy(sibling)), want: deleteHookIfFree},
		"another release's hook":           {live: job(asHook, inRelease("db")), want: refuseHook, reason: "another Helm release"},
		"another Fleet bundle's hook":      {live: job(asHook, annotated(fleetIDAnnotation, "default-db")), want: refuseHook, reason: "Fleet bundle"},
		"such a hook, with takeOwnership":  {live: job(asHook, inRelease("db")), set: takesOwnership, want: deleteHookIfFree},
		"a claim":                          {live: claim(asHook, ofRun, mine), want: leaveHook},
		"a claim that opts in":             {live: claim(asHook, ofRun, mine, doPrune), want: deleteHookIfFree},
		"no hook":                          {live: job(), set: takesOwnership, want: refuseHook, reason: "is not a hook"},
		"an object that it still wants":    {live: job(mine), wanted: true, want: refuseHook, reason: "is not a hook"},
		"an object that has become a hook": {live: job(mine), want: deleteHookIfFree},
		"a controller's, with its mark":    {live: job(mine, controlled), want: refuseHook, reason: "is not a hook"},
		"an object that it has dropped":    {live: job(mine), dropped: true, want: deleteHookIfFree},
		"dropped, but unmarked":            {live: job(), dropped: true, want: refuseHook, reason: "is not a hook"},
		"dropped, and adopted since":       {live: job(ownedBy(sibling)), dropped: true, want: refuseHook, reason: "is not a hook"},
		"dropped, with Helm's keep policy": {live: job(mine, helmKeeps), dropped: true, want: keepHookIfFree, reason: "resource-policy"},
		"kept when it became a hook":       {live: job(letGo, helmKeeps), want: keepHook, reason: "resource-policy"},
		"left by keepResources":            {live: job(asHook, letGo), set: takesOwnership, want: refuseHook, reason: "was kept"},
	} {
		t.Run(name, func(t *testing.T) {
			var record Record
			if c.dropped {
				record.Dropped = entriesOf(c.live)
			}
			if c.wanted {
				record.Objects = entriesOf(c.live)
			}
			got, reason := decideHookDeletion(claimantWith(c.set, record), c.live)
			wantVerdict(t, got, c.want)
			wantReason(t, reason, c.reason)
		})
	}
}

func TestAHookNeverDeletesANamespaceOrACRD(t *testing.T) {
	for _, ref := range refsOf(namespace(), widgetCRD(), job()) {
		wantVerdict(t, deletableAsHook(ref), ref.Kind == "Job")
	}
}

func TestAHookSparesWhatAnotherBundleStillHolds(t *testing.T) {
	ordinary, hook := job(asHook, ownedBy(sibling)), job(asHook, ofRun, ownedBy(sibling))
	for name, c := range map[string]struct {
		live  resource
		owner Record
		want  bool
	}{
		"an object that it wants":         {ordinary, Record{Objects: entriesOf(job())}, true},
		"an object whose record is lost":  {ordinary, Record{}, true},
		"an object that it has dropped":   {ordinary, Record{Dropped: entriesOf(job())}, false},
		"an object that became its hook":  {ordinary, Record{Installed: true, Release: &myRelease}, true},
		"such an object, once it leaves":  {ordinary, Record{Installed: true, OldReleases: []Release{myRelease}}, false},
		"a hook of its release":           {hook, Record{Release: &myRelease}, true},
		"a hook that it wants as object":  {hook, Record{Objects: entriesOf(job())}, true},
		"a hook of a release that it had": {hook, Record{OldReleases: []Release{myRelease}}, false},
	} {
		t.Run(name, func(t *testing.T) { wantVerdict(t, holdsAgainstHook(&c.owner, c.live), c.want) })
	}
}
