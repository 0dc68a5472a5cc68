package fleetcheck

import (
	"reflect"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/job/preview"
	"github.com/pushboat/pushboat/internal/model"
)

func deploy(repo, bundle, release string, adopted ...model.Ref) (model.Deployment, preview.FirstDeploy) {
	d := preview.FirstDeploy{Slot: model.Slot{Cluster: "eu", Bundle: bundle}, Known: true, Release: apply.Release{Name: release}, Adopted: adopted}
	return model.Deployment{Repo: model.Name{Namespace: "team", Name: repo}, Slot: d.Slot}, d
}

func TestTwoGitReposThatWouldAdoptOneObjectAreAConflict(t *testing.T) {
	c := newClaims()
	shared := model.Ref{Version: "v1", Kind: "ConfigMap", Namespace: "shop", Name: "shared"}
	if conflicts := c.add(deploy("a", "a-web", "a", shared)); conflicts != nil {
		t.Errorf("the first has conflicts: %v", conflicts)
	}
	if conflicts := c.add(deploy("b", "b-web", "b", shared)); len(conflicts) != 1 || !strings.Contains(conflicts[0], "bundle a-web of GitRepo team/a") {
		t.Errorf("the second has the conflicts %v", conflicts)
	}
}

func TestReleaseIsUnclaimedUnlessABundleNamesItOrFailsBeforeItCan(t *testing.T) {
	c := newClaims()
	c.add(deploy("a", "same", "same"))
	c.add(deploy("a", "renamed", "new-name"))
	c.add(deploy("a", "broken", ""))
	got := c.unclaimed(map[apply.Release]helm.FleetMarks{
		{Name: "same"}: {Bundle: "same"}, {Name: "old-name"}: {Bundle: "renamed"}, {Name: "any"}: {Bundle: "broken"},
		{Name: "agent"}: {Bundle: "fleet-agent-eu"},
	})
	if want := []Release{{apply.Release{Name: "old-name"}, "renamed"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWhatCouldNotBeReadIsNeverReportedAsFine(t *testing.T) {
	read := Repo{Commit: "abc"}
	for name, test := range map[string]struct {
		report Report
		want   Outcome
	}{
		"a running agent":      {Report{Repos: []Repo{read}, Clusters: []Cluster{{Agent: &model.Ref{}}}}, Untouched},
		"an unclaimed release": {Report{Clusters: []Cluster{{Unclaimed: []Release{{}}}}}, Changes},
		"a broken bundle":      {Report{Repos: []Repo{{Commit: "abc", Errors: []string{"x"}}}}, Fails},
		"an unread repository": {Report{Repos: []Repo{{Errors: []string{"x"}}, read}}, Unknown},
		"an unread cluster":    {Report{Clusters: []Cluster{{Errors: []string{"x"}}, {Unclaimed: []Release{{}}}}}, Unknown},
		"an unread deployment": {Report{Deployments: []Deployment{{Forecast: forecastOf(preview.FirstDeploy{})}}}, Unknown},
	} {
		test.report.conclude()
		if test.report.Outcome != test.want {
			t.Errorf("%s: got %s, want %s", name, test.report.Outcome, test.want)
		}
	}
}
