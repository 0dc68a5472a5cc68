package server

import (
	"bytes"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/labstack/echo/v4"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pushboat/pushboat/internal/config"
)

func TestShippedOpenAPIDocumentIsCurrent(t *testing.T) {
	const shipped = "../../docs/openapi.json"
	want, err := openAPIDocument()
	if err != nil {
		t.Fatal(err)
	}
	if have, _ := os.ReadFile(shipped); !bytes.Equal(have, want) {
		t.Errorf("%s was out of date, and has been rewritten (%v)", shipped, os.WriteFile(shipped, want, 0o644))
	}
}

func TestOpenAPIDocumentListsExactlyTheRoutes(t *testing.T) {
	var document struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	text, _ := openAPIDocument()
	if err := json.Unmarshal(text, &document); err != nil {
		t.Fatal(err)
	}
	var described []string
	ids := map[string]bool{}
	for path, operations := range document.Paths {
		for method, operation := range operations {
			if described = append(described, strings.ToUpper(method)+" "+path); ids[operation.OperationID] {
				t.Errorf("two operations are called %s", operation.OperationID)
			}
			ids[operation.OperationID] = true
		}
	}
	var served []string
	api, hooks := &API{Metrics: prometheus.NewRegistry()}, &Webhooks{Config: new(config.Live)}
	for _, route := range slices.Concat(api.Handler().(*echo.Echo).Routes(), hooks.Handler().(*echo.Echo).Routes()) {
		served = append(served, route.Method+" "+regexp.MustCompile(`:(\w+)`).ReplaceAllString(route.Path, "{$1}"))
	}
	for _, route := range served {
		if !slices.Contains(described, route) {
			t.Errorf("%s is served, but not described in openapi.go", route)
		}
	}
	for _, route := range described {
		if !slices.Contains(served, route) {
			t.Errorf("%s is described, but not served", route)
		}
	}
}
