package openapi

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"time"
)

// schema is the part of JSON Schema that is used here.
type schema struct {
	Ref        string             `json:"$ref,omitempty"`
	Type       string             `json:"type,omitempty"`
	Format     string             `json:"format,omitempty"`
	Encoding   string             `json:"contentEncoding,omitempty"`
	Enum       []string           `json:"enum,omitempty"`
	Minimum    int                `json:"minimum,omitempty"`
	Maximum    int                `json:"maximum,omitempty"`
	Default    int                `json:"default,omitempty"`
	Items      *schema            `json:"items,omitempty"`
	Required   []string           `json:"required,omitempty"`
	Properties map[string]*schema `json:"properties,omitempty"`
	Values     *schema            `json:"additionalProperties,omitempty"`
}

// direction matters because a request may leave out a field that a reply always has.
type direction bool

const (
	request direction = true
	reply   direction = false
)

type generator struct {
	API
	schemas map[string]*schema
	owners  map[string]reflect.Type
	faults  []error
}

func (g *generator) of(t reflect.Type, d direction) *schema {
	switch t {
	case reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[[]byte]():
		return &schema{Type: "string", Encoding: "base64"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.of(t.Elem(), d)
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.Int, reflect.Int32, reflect.Int64:
		return &schema{Type: "integer"}
	case reflect.Float64:
		return &schema{Type: "number"}
	case reflect.String:
		if choices := g.Choices[t]; choices != nil {
			return g.named(t, func() *schema { return &schema{Type: "string", Enum: choices} })
		}
		return &schema{Type: "string"}
	case reflect.Interface:
		return &schema{}
	case reflect.Slice:
		return &schema{Type: "array", Items: g.of(t.Elem(), d)}
	case reflect.Map:
		return &schema{Type: "object", Values: g.of(t.Elem(), d)}
	case reflect.Struct:
		if d == request || t.Name() == "" {
			return g.object(t, d)
		}
		return g.named(t, func() *schema { return g.object(t, d) })
	default:
		g.faults = append(g.faults, fmt.Errorf("the type %s has no schema", t))
		return &schema{}
	}
}

// named refers to a type's schema among the components. Page[Repo] is called RepoPage.
func (g *generator) named(t reflect.Type, build func() *schema) *schema {
	generic, argument, _ := strings.Cut(strings.TrimSuffix(t.Name(), "]"), "[")
	name := cmp.Or(g.Names[t], argument[strings.LastIndex(argument, ".")+1:]+generic)
	if owner, known := g.owners[name]; !known {
		g.owners[name] = t
		g.schemas[name] = build()
	} else if owner != t {
		g.faults = append(g.faults, fmt.Errorf("%s and %s are both called %s", owner, t, name))
	}
	return &schema{Ref: "#/components/schemas/" + name}
}

func (g *generator) object(t reflect.Type, d direction) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || name == "-" || (field.Anonymous && name == "") {
			continue
		}
		name = cmp.Or(name, field.Name)
		s.Properties[name] = g.of(field.Type, d)
		if d == reply && !strings.Contains(options, "omit") {
			s.Required = append(s.Required, name)
		}
	}
	return s
}
