package templating

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/pushboat/pushboat/internal/model"
)

// dropExternalSchemas takes out of the values schemas of a chart and its subcharts whatever refers
// to another document, and says so. A chart is untrusted, and so may make a worker fetch nothing.
func dropExternalSchemas(c *chart.Chart) (messages []string) {
	if schema, external := withoutExternalRefs(c.Schema); len(external) > 0 {
		c.Schema = schema
		messages = append(messages, fmt.Sprintf("the values.schema.json of %s refers to %s, which is not fetched: values are checked against the rest",
			c.Name(), model.JoinFirst(external, 3, ", ")))
	}
	for _, sub := range c.Dependencies() {
		messages = append(messages, dropExternalSchemas(sub)...)
	}
	return messages
}

// schemaURL is where Helm pretends that a schema lies.
var schemaURL = url.URL{Scheme: "file", Path: "/values.schema.json"}

// withoutExternalRefs returns no addresses for a schema that does not parse, which Helm reports.
func withoutExternalRefs(schema []byte) (rest []byte, external []string) {
	root, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return schema, nil
	}
	w := schemaWalk{own: []string{schemaURL.String()}}
	w.collectIDs(root, &schemaURL)
	if !w.dropRefs(root, &schemaURL) {
		return schema, nil
	}
	rest, _ = json.Marshal(root) // it came from JSON
	slices.Sort(w.external)
	return rest, slices.Compact(w.external)
}

type schemaWalk struct {
	// own are the addresses that the schema gives to itself and its parts.
	own, external []string
}

// documentOf resolves the address under key, and leaves off the part that points into the document. It returns nil if there is none.
func documentOf(fields map[string]any, key string, base *url.URL) *url.URL {
	ref, isText := fields[key].(string)
	document, _, _ := strings.Cut(ref, "#")
	if !isText || document == "" {
		return nil
	}
	address, _ := base.Parse(document) // Helm reports a malformed one
	return address
}

func baseOf(fields map[string]any, base *url.URL) *url.URL {
	for _, key := range []string{"$id", "id"} {
		if id := documentOf(fields, key, base); id != nil {
			return id
		}
	}
	return base
}

func (w *schemaWalk) collectIDs(node any, base *url.URL) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			w.collectIDs(item, base)
		}
	case map[string]any:
		if id := baseOf(node, base); id != base {
			w.own, base = append(w.own, id.String()), id
		}
		for _, item := range node {
			w.collectIDs(item, base)
		}
	}
}

// dropRefs changes a schema, or a list of them, in place, and reports whether it did.
func (w *schemaWalk) dropRefs(node any, base *url.URL) (changed bool) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			changed = w.dropRefs(item, base) || changed
		}
	case map[string]any:
		base = baseOf(node, base)
		for key := range node {
			changed = w.dropFromKeyword(node, key, base) || changed
		}
	}
	return changed
}

func (w *schemaWalk) dropFromKeyword(schema map[string]any, key string, base *url.URL) (changed bool) {
	switch key {
	case "const", "enum", "default", "examples": // These hold values.
		return false
	case "$ref", "$schema":
		address := documentOf(schema, key, base)
		// The validator has the standard's own schemas built in, and Helm lets any URN pass.
		if address == nil || address.Host == "json-schema.org" || address.Scheme == "urn" || slices.Contains(w.own, address.String()) {
			return false
		}
		address.User, address.RawQuery = nil, ""
		w.external = append(w.external, strings.TrimPrefix(address.String(), "file:///"))
		delete(schema, key)
		return true
	case "properties", "patternProperties", "definitions", "$defs": // Their keys are names, and no keywords.
		named, _ := schema[key].(map[string]any)
		for _, sub := range named {
			changed = w.dropRefs(sub, base) || changed
		}
		return changed
	}
	changed = w.dropRefs(schema[key], base)
	// Under these, a schema that accepts more could refuse sound values.
	if changed && (key == "not" || key == "oneOf" || key == "if") {
		delete(schema, key)
	}
	return changed
}
