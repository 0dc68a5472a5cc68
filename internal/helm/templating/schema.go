package templating

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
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
	own := map[string]bool{schemaURL.String(): true}
	walkSchemas(root, &schemaURL, func(_ map[string]any, base *url.URL) { own[base.String()] = true })
	walkSchemas(root, &schemaURL, func(fields map[string]any, base *url.URL) {
		for _, key := range []string{"$ref", "$dynamicRef", "$schema"} {
			address := documentOf(fields, key, base)
			// The validator has the standard's own schemas built in, and Helm lets any URN pass.
			if address == nil || address.Host == "json-schema.org" || address.Scheme == "urn" || own[address.String()] {
				continue
			}
			address.User, address.RawQuery = nil, ""
			external = append(external, strings.TrimPrefix(address.String(), "file:///"))
			delete(fields, key)
		}
	})
	if len(external) == 0 {
		return schema, nil
	}
	walkSchemas(root, &schemaURL, loosen)
	rest, _ = json.Marshal(root) // it came from JSON
	slices.Sort(external)
	return rest, slices.Compact(external)
}

// loosen drops the keywords under which a part that now accepts more could refuse sound
// values. Any of them may lead to such a part, through the schema's references to itself.
func loosen(fields map[string]any, _ *url.URL) {
	for _, key := range []string{"not", "oneOf", "if", "maxContains", "unevaluatedProperties", "unevaluatedItems"} {
		delete(fields, key)
	}
}

// walkSchemas visits a schema, or a list of them, and all those within. base is what their addresses are relative to.
func walkSchemas(node any, base *url.URL, visit func(fields map[string]any, base *url.URL)) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			walkSchemas(item, base, visit)
		}
	case map[string]any:
		base = cmp.Or(documentOf(node, "$id", base), documentOf(node, "id", base), base)
		visit(node, base)
		for key, value := range node {
			switch key {
			case "const", "enum", "default", "examples": // These hold values.
			case "properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas": // Their keys are names.
				named, _ := value.(map[string]any)
				walkSchemas(slices.Collect(maps.Values(named)), base, visit)
			default:
				walkSchemas(value, base, visit)
			}
		}
	}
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
