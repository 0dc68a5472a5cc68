package helm

import (
	"maps"
	"slices"
	"testing"
	"time"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/helm/templating"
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

func TestADeployedRevisionServesOnlyForTheSameInputs(t *testing.T) {
	files := map[string][]byte{
		"Chart.yaml": []byte("apiVersion: v2\nname: web\nversion: 1.0.0\n"), "values.yaml": []byte("a: 1\n"), "templates/a.yaml": []byte("# one"),
	}
	withFile := func(name, text string) func(*Revision) {
		return func(want *Revision) { want.Chart[name] = []byte(text) }
	}
	same := func(*Revision) {}
	otherInputs := func(want *Revision) { want.Inputs = "other" }
	for name, c := range map[string]struct {
		change              func(*Revision)
		theirs, noTemplates bool
		want                servesVerdict
	}{
		"the same":      {change: same, want: serves},
		"other inputs":  {change: otherInputs, want: needsNewRevision},
		"other objects": {change: func(want *Revision) { want.Objects = login("app", "y") }, want: servesIfRandom},
		"Helm's marks alone": {change: func(want *Revision) {
			want.Objects[0].SetLabels(map[string]string{"app.kubernetes.io/managed-by": "Helm"})
		}, want: serves},
		"Helm's, of the same chart":   {theirs: true, change: otherInputs, want: serves},
		"Helm's, with other values":   {theirs: true, change: func(want *Revision) { want.Values = map[string]any{"a": 2} }, want: needsNewRevision},
		"Helm's, of another version":  {theirs: true, change: withFile("Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.1\n"), want: needsNewRevision},
		"Helm's, of another chart":    {theirs: true, change: withFile("Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0\n"), want: needsNewRevision},
		"Helm's, of another template": {theirs: true, change: withFile("templates/a.yaml", "# two"), want: needsNewRevision},
		"Helm's, with other defaults": {theirs: true, change: withFile("values.yaml", "a: 2\n"), want: needsNewRevision},
		"stored without templates":    {theirs: true, noTemplates: true, change: same, want: serves},
	} {
		t.Run(name, func(t *testing.T) {
			stored, err := templating.LoadChart(files)
			if err != nil {
				t.Fatal(err)
			}
			stored.Metadata.Annotations = map[string]string{inputsMark: "inputs"}
			if c.noTemplates {
				stored.Templates = nil
			}
			want := Revision{Chart: maps.Clone(files), Values: map[string]any{}, Inputs: "inputs", Objects: login("app", "x")}
			c.change(&want)
			got, err := decideServes(&release.Release{Chart: stored}, &Deployed{Ours: !c.theirs, Objects: login("app", "x")}, want)
			if err != nil || got != c.want {
				t.Errorf("got %v, %v; want %v", got, err, c.want)
			}
		})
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
		"an upgrade that nobody finished": {all: historyOf(pending), repair: true},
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
