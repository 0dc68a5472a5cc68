package main

import (
	"encoding/xml"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSavedResultsKeepTheirVerdicts(t *testing.T) {
	r := &result{Case: "one-push", Title: "One <bundle>", Errors: []string{"404"}}
	r.compare("quick", seconds, 0.75, 0.25, "floor", 3)
	r.compare("slow", seconds, 4, 2, "floor", 1.5)
	r.limit("no writes", number, 0, 0)
	r.limit("a write", number, 1, 0)
	base := filepath.Join(t.TempDir(), "results")
	if err := (&report{Results: []*result{r}}).save(base + ".json"); err != nil {
		t.Fatal(err)
	}
	table, _ := os.ReadFile(base + ".md")
	for _, want := range []string{
		"| quick | 750 ms | 250 ms (floor) | 3× | ≤ 3× | met |",
		"| slow | 4 s | 2 s (floor) | 2× | ≤ 1.5× | MISSED |",
		"| no writes | 0 |  |  | ≤ 0 | met |",
		"| a write | 1 |  |  | ≤ 0 | MISSED |",
		"| FAILED |",
	} {
		if !strings.Contains(string(table), want) {
			t.Errorf("%q is missing from:\n%s", want, table)
		}
	}
	chart, _ := os.ReadFile(base + ".svg")
	if err := xml.Unmarshal(chart, new(struct{})); err != nil || strings.Count(string(chart), `class="missed"`) != 2 {
		t.Errorf("want valid SVG with two missed goals; have %v:\n%s", err, chart)
	}
}

func TestChartNamesACaseWithNoGoalOnlyIfItFailed(t *testing.T) {
	fine, broken := &result{Case: "receiver"}, &result{Case: "rename", Errors: []string{"404"}}
	fine.show("no goal", seconds, 1)
	chart := (&report{Results: []*result{fine, broken}}).chart()
	if strings.Contains(chart, "receiver") || !strings.Contains(chart, "rename") {
		t.Errorf("want only the failed case in:\n%s", chart)
	}
}

func TestRequestsLeaveOutTheServersOwn(t *testing.T) {
	got := counts{}
	got.addRequests([]byte(`# TYPE apiserver_request_total counter
apiserver_request_total{code="200",resource="configmaps",subresource="",verb="APPLY"} 1.2e+06
apiserver_request_total{code="201",resource="configmaps",subresource="",verb="APPLY"} 1
apiserver_request_total{code="200",resource="",subresource="/version",verb="GET"} 2
apiserver_request_total{code="200",resource="configmaps",subresource="",verb="WATCH"} 5
apiserver_request_total{code="200",resource="leases",subresource="",verb="PUT"} 7
`))
	if want := (counts{"APPLY configmaps": 1200001, "GET /version": 2}); !maps.Equal(got, want) || got.writes() != 1200001 {
		t.Errorf("got %v with %d writes, want %v", got, got.writes(), want)
	}
}
