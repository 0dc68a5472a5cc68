// Package fleetschema derives the JSON Schema of fleet.yaml from bundle.Config.
package fleetschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pushboat/pushboat/internal/bundle"
)

// schema is the part of JSON Schema draft 7, which editors know best, that is used here.
type schema struct {
	Draft       string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	AllOf       []*schema          `json:"allOf,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []any              `json:"enum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	// Others is false, or the schema of a map's values.
	Others      any                `json:"additionalProperties,omitempty"`
	Definitions map[string]*schema `json:"definitions,omitempty"`
}

type generator struct {
	definitions map[string]*schema
	faults      []error
}

// Generate returns the schema. It fails if a key has no description.
func Generate() ([]byte, error) {
	g := generator{definitions: map[string]*schema{}}
	root := g.object(reflect.TypeFor[bundle.Config](), "Config")
	root.Draft, root.Title, root.Definitions = "http://json-schema.org/draft-07/schema#", "fleet.yaml", g.definitions
	root.Description = "The options of one bundle, as Pushboat reads them."
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), errors.Join(append(g.faults, err)...)
}

// of describes a value. Any key may be left empty, and any scalar serves as text.
func (g *generator) of(t reflect.Type, key string) *schema {
	if t == reflect.TypeFor[intstr.IntOrString]() {
		return &schema{Type: []string{"integer", "string", "null"}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.of(t.Elem(), key)
	case reflect.Bool:
		return &schema{Type: []string{"boolean", "null"}}
	case reflect.Int, reflect.Int32, reflect.Int64:
		return &schema{Type: []string{"integer", "null"}}
	case reflect.String:
		return &schema{Type: []string{"string", "number", "boolean", "null"}, Enum: choices[key]}
	case reflect.Interface:
		return &schema{}
	case reflect.Slice:
		return &schema{Type: []string{"array", "null"}, Items: g.of(t.Elem(), key)}
	case reflect.Map:
		return &schema{Type: []string{"object", "null"}, Others: g.of(t.Elem(), key)}
	case reflect.Struct:
		if t.Name() == "" {
			return g.object(t, key)
		}
		if g.definitions[t.Name()] == nil {
			g.definitions[t.Name()] = g.object(t, t.Name())
		}
		// Draft 7 ignores a description beside a $ref.
		return &schema{AllOf: []*schema{{Ref: "#/definitions/" + t.Name()}}}
	default:
		g.faults = append(g.faults, fmt.Errorf("%s has the type %s, which has no schema", key, t))
		return &schema{}
	}
}

func (g *generator) object(t reflect.Type, name string) *schema {
	s := &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, Others: false}
	g.addFields(s, t, name)
	return s
}

func (g *generator) addFields(s *schema, t reflect.Type, owner string) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch key := owner + "." + name; {
		case field.Anonymous:
			g.addFields(s, field.Type, field.Type.Name())
		case name == "" || name == "-":
		case descriptions[key] == "":
			g.faults = append(g.faults, fmt.Errorf("%s has no description", key))
		default:
			s.Properties[name] = g.of(field.Type, key)
			s.Properties[name].Description = descriptions[key]
		}
	}
}
