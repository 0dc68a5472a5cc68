package helm

import (
	"slices"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

const (
	deployed    = release.StatusDeployed
	superseded  = release.StatusSuperseded
	failed      = release.StatusFailed
	pending     = release.StatusPendingUpgrade
	uninstalled = release.StatusUninstalled
)

var now = time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)

// historyOf numbers its revisions from one. All are of the digest "a".
func historyOf(statuses ...release.Status) (all revisions) {
	for i, status := range statuses {
		all = append(all, &release.Release{
			Version: i + 1,
			Info:    &release.Info{Status: status, LastDeployed: helmtime.Time{Time: now}},
			Chart:   &chart.Chart{Metadata: &chart.Metadata{Annotations: map[string]string{digestMark: "a"}}},
		})
	}
	return all
}

func TestRetriesDoNotPileUpRevisionsNorOverwriteOthers(t *testing.T) {
	takenOver := historyOf(failed)
	takenOver[0].Chart.Metadata.Annotations[upgradeMark] = "true"
	for name, c := range map[string]struct {
		all                          revisions
		theirs, newDigest, undecoded bool
		number                       int
		upgrade                      bool
	}{
		"a first install":                 {theirs: true, number: 1, upgrade: false},
		"after a deployed revision":       {all: historyOf(deployed), number: 2, upgrade: true},
		"a retry of a failed install":     {all: historyOf(failed), number: 1, upgrade: false},
		"a fix of a failed install":       {all: historyOf(failed), newDigest: true, number: 2, upgrade: false},
		"a retry of a failed upgrade":     {all: historyOf(deployed, failed), number: 2, upgrade: true},
		"a retry after a crash":           {all: historyOf(deployed, pending), number: 2, upgrade: true},
		"after a person's failed upgrade": {all: historyOf(deployed, failed), theirs: true, number: 3, upgrade: true},
		"after one that does not decode":  {all: historyOf(deployed, failed), undecoded: true, number: 4, upgrade: true},
		"after an uninstall":              {all: historyOf(superseded, uninstalled), number: 3, upgrade: false},
		"a retry of a takeover":           {all: takenOver, number: 1, upgrade: true},
	} {
		t.Run(name, func(t *testing.T) {
			unused, digest := len(c.all)+1, "a"
			if c.undecoded {
				unused++
			}
			if c.newDigest {
				digest = "b"
			}
			if number, upgrade := decideNextRevision(c.all, unused, !c.theirs, digest); number != c.number || upgrade != c.upgrade {
				t.Errorf("got revision %d and upgrade %v, want %d and %v", number, upgrade, c.number, c.upgrade)
			}
		})
	}
}

func TestARollbackByHandIsNotTakenForTheBundlesOwnRevision(t *testing.T) {
	owner, _ := model.ParseOwner("hub/team/shop/eu/web")
	r := &Release{history: &history{session: &apply.Session{Owner: owner, Record: &apply.Record{}}}}
	revision := historyOf(deployed)[0]
	if r.ours(revision) || r.ours(nil) {
		t.Error("an unmarked revision counts as the bundle's")
	}
	r.markAsOurs(revision)
	if !r.ours(revision) {
		t.Error("a marked revision does not count as the bundle's")
	}
	revision.Version = 3 // as `helm rollback` copies it
	if r.ours(revision) {
		t.Error("a copy counts as the bundle's")
	}
}

func secretWith(name string, data map[string]any) manifest.Object {
	return manifest.Object{Unstructured: &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": name}, "stringData": data,
	}}}
}

func login(user, password string) []manifest.Object {
	return []manifest.Object{secretWith("db", map[string]any{"user": user, "password": password})}
}

func TestTheBundlesOwnRevisionIsKeptOnlyForTheSameInputsAndObjects(t *testing.T) {
	for name, c := range map[string]struct {
		inputs        string
		first, second []manifest.Object
		kept          bool
	}{
		"the same":           {inputs: "inputs", first: login("app", "x"), kept: true},
		"other inputs":       {inputs: "other", first: login("app", "x")},
		"a random password":  {inputs: "inputs", first: login("app", "y"), second: login("app", "z"), kept: true},
		"the cluster's APIs": {inputs: "inputs", first: login("root", "x"), second: login("root", "x")},
	} {
		stored := historyOf(deployed)[0]
		stored.Chart.Metadata.Annotations[inputsMark] = "inputs"
		c.first[0].SetLabels(map[string]string{"app.kubernetes.io/managed-by": "Helm"})
		again := func(Variant) (objects, hooks []manifest.Object, err error) { return c.second, nil, nil }
		reason, err := compareDeployed(stored, &Deployed{Ours: true, Objects: login("app", "x")}, Revision{Inputs: c.inputs, Objects: c.first}, again)
		if err != nil || (reason == "") != c.kept {
			t.Errorf("%s: got %q, %v", name, reason, err)
		}
	}
}

func TestOnlyRandomValuesMayDifferFromTheStoredOnes(t *testing.T) {
	extra := []manifest.Object{secretWith("extra", nil)}
	for name, c := range map[string]struct {
		stored, first, second []manifest.Object
		want                  bool
	}{
		"a random password":        {login("app", "x"), login("app", "y"), login("app", "z"), true},
		"a new, fixed password":    {login("app", "x"), login("app", "y"), login("app", "y"), false},
		"another user as well":     {login("root", "x"), login("app", "y"), login("app", "z"), false},
		"a new random value":       {[]manifest.Object{secretWith("db", map[string]any{"user": "app"})}, login("app", "y"), login("app", "z"), false},
		"a new object":             {login("app", "x"), slices.Concat(login("app", "y"), extra), slices.Concat(login("app", "z"), extra), false},
		"a dropped object":         {slices.Concat(login("app", "x"), extra), login("app", "y"), login("app", "z"), false},
		"one made only at install": {slices.Concat(login("app", "x"), extra), login("app", "y"), slices.Concat(login("app", "z"), extra), true},
	} {
		if got := sameApartFromRandom(c.stored, c.first, c.second); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestWhatAPersonDidWithHelmIsNotOverwritten(t *testing.T) {
	uninstalling := historyOf(release.StatusUninstalling)
	uninstalling[0].Info.Deleted = helmtime.Time{Time: now}
	for name, c := range map[string]struct {
		all    revisions
		ours   bool
		age    time.Duration
		repair bool
	}{
		"an uninstall":                    {repair: false},
		"an uninstall that keeps history": {all: historyOf(uninstalled), ours: true, repair: false},
		"an upgrade":                      {all: historyOf(deployed), repair: false},
		"an upgrade that failed":          {all: historyOf(failed), repair: false},
		"a rollback under way":            {all: historyOf(release.StatusPendingRollback), age: time.Second, repair: false},
		"an abandoned rollback":           {all: historyOf(release.StatusPendingRollback), age: time.Hour, repair: true},
		"an upgrade that nobody finished": {all: historyOf(pending), age: time.Hour, repair: true},
		"an upgrade that waits for pods":  {all: historyOf(pending), age: 4 * time.Minute, repair: false},
		"an uninstall under way":          {all: uninstalling, ours: true, age: time.Second, repair: false},
		"an abandoned uninstall":          {all: uninstalling, ours: true, age: time.Hour, repair: true},
		"the bundle's own removal":        {all: historyOf(release.StatusUninstalling), ours: true, repair: true},
		"the bundle's own, left pending":  {all: historyOf(pending), ours: true, repair: true},
		"the bundle's own":                {all: historyOf(failed), ours: true, repair: true},
	} {
		if got := decideRepair(c.all.latest(), c.ours, now.Add(c.age)); got != c.repair {
			t.Errorf("%s: got %v, want %v", name, got, c.repair)
		}
	}
}

func TestTrimmingSparesTheRevisionThatRuns(t *testing.T) {
	for name, c := range map[string]struct {
		all  revisions
		keep int
		want []int
	}{
		"within the limit":      {historyOf(superseded, deployed), 5, nil},
		"the oldest first":      {historyOf(superseded, superseded, superseded, deployed), 2, []int{1, 2}},
		"failures since":        {historyOf(deployed, failed, failed, failed), 2, []int{2, 3}},
		"a limit of one":        {historyOf(deployed, failed), 1, nil},
		"all, for an uninstall": {historyOf(superseded, deployed, failed), 0, []int{1, 2, 3}},
	} {
		var got []int
		for _, r := range decideTrim(c.all, c.keep) {
			got = append(got, r.Version)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestDriftOfAReleaseSaysWhatHappenedAndWhatToDo(t *testing.T) {
	newest := func(version int, status release.Status, description string) *release.Release {
		r := historyOf(status)[0]
		r.Version, r.Info.Description = version, description
		return r
	}
	fleets := newest(3, deployed, "Upgrade complete")
	fleets.Chart.Metadata.Annotations[fleetBundleMark] = "web"
	for want, latest := range map[string]*release.Release{
		"was uninstalled, or its history was deleted: force a redeploy to install it again": nil,
		"was uninstalled: force a redeploy to install it again":                             newest(2, uninstalled, ""),
		"was rolled back by hand from revision 2 to revision 1: make that change in git":    newest(3, deployed, "Rollback to 1"),
		"was upgraded by hand from revision 2 to revision 3: make that change in git":       newest(3, deployed, "Upgrade complete"),
		"was changed by hand, and that revision 3 failed: force a redeploy":                 newest(3, failed, ""),
		"has been given revision 3 by Fleet: stop Fleet's agent":                            fleets,
		"has lost revision 2 from its history: force a redeploy":                            newest(1, superseded, ""),
		"has the unfinished revision 3":                                                     newest(3, pending, ""),
	} {
		if got := describeChange(latest, false, 2); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAMovedPlainBundleIsUpgradedIfOnlyItsHookHasChanged(t *testing.T) {
	stored := historyOf(deployed)[0]
	var err error
	stored.Hooks, err = hooksOf(login("app", "x"))
	must(t, err)
	for user, kept := range map[string]bool{"app": true, "root": false} {
		want := Revision{Origin: NoChart, Hooks: login(user, "x")}
		reason, err := compareDeployed(stored, &Deployed{}, want, func(Variant) (_, _ []manifest.Object, _ error) { return nil, want.Hooks, nil })
		if err != nil || (reason == "") != kept {
			t.Errorf("%s: got %q, %v", user, reason, err)
		}
	}
}
