// Package openapi makes an OpenAPI 3.1 document from a list of routes, with schemas derived from Go types.
package openapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

// API is what a document is made from.
type API struct {
	Title, Version, Description string
	Server                      Server
	Routes                      []Route
	// Parameters describes those of paths and queries, by name.
	Parameters map[string]Parameter
	// Choices lists the values of string types that have a fixed set.
	Choices map[reflect.Type][]string
	// Names overrides the name of a type's schema.
	Names map[reflect.Type]string
}

// Server is where routes are served.
type Server struct {
	URL         string `json:"url"`
	Description string `json:"description"`
}

// Parameter is text, unless it has a Maximum: it is then a whole number from 1.
type Parameter struct {
	Description      string
	Default, Maximum int
}

// Route is one operation.
type Route struct {
	// Pattern is a method and a path, as in "GET /repos/{name}".
	Pattern          string
	ID, Tag, Summary string
	Query            []string
	// Body is the type of the request's body, if it takes one.
	Body         reflect.Type
	BodyRequired bool
	Replies      map[int]Reply
	// Open means that it needs no token, and Server that it is served elsewhere.
	Open   bool
	Server *Server
}

// Reply is JSON of a Type, or plain text if that is nil.
type Reply struct {
	Description string
	Type        reflect.Type
}

type document struct {
	OpenAPI    string                          `json:"openapi"`
	Info       map[string]string               `json:"info"`
	Servers    []Server                        `json:"servers"`
	Security   []map[string][]string           `json:"security"`
	Paths      map[string]map[string]operation `json:"paths"`
	Components struct {
		Schemas         map[string]*schema           `json:"schemas"`
		SecuritySchemes map[string]map[string]string `json:"securitySchemes"`
	} `json:"components"`
}

type operation struct {
	ID         string                `json:"operationId"`
	Summary    string                `json:"summary"`
	Tags       []string              `json:"tags"`
	Servers    []*Server             `json:"servers,omitempty"`
	Security   []map[string][]string `json:"security,omitzero"`
	Parameters []parameter           `json:"parameters,omitempty"`
	Body       *body                 `json:"requestBody,omitempty"`
	Responses  map[int]body          `json:"responses"`
}

type parameter struct {
	Name        string  `json:"name"`
	In          string  `json:"in"`
	Description string  `json:"description"`
	Required    bool    `json:"required,omitempty"`
	Schema      *schema `json:"schema"`
}

type body struct {
	Description string                        `json:"description,omitempty"`
	Required    bool                          `json:"required,omitempty"`
	Content     map[string]map[string]*schema `json:"content"`
}

// Document fails if a type has no schema, two share a name, or a parameter has no description.
func (api API) Document() ([]byte, error) {
	g := generator{API: api, schemas: map[string]*schema{}, owners: map[string]reflect.Type{}}
	doc := document{
		OpenAPI: "3.1.0", Info: map[string]string{"title": api.Title, "version": api.Version, "description": api.Description},
		Servers: []Server{api.Server}, Security: []map[string][]string{{"bearer": {}}}, Paths: map[string]map[string]operation{},
	}
	for _, route := range api.Routes {
		method, path, _ := strings.Cut(route.Pattern, " ")
		if doc.Paths[path] == nil {
			doc.Paths[path] = map[string]operation{}
		}
		doc.Paths[path][strings.ToLower(method)] = g.operation(route)
	}
	doc.Components.Schemas = g.schemas
	doc.Components.SecuritySchemes = map[string]map[string]string{"bearer": {"type": "http", "scheme": "bearer"}}
	data, err := json.MarshalIndent(doc, "", "  ")
	return append(data, '\n'), errors.Join(append(g.faults, err)...)
}

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func (g *generator) operation(route Route) operation {
	op := operation{ID: route.ID, Summary: route.Summary, Tags: []string{route.Tag}, Responses: map[int]body{}}
	if route.Open {
		op.Security = []map[string][]string{}
	}
	if route.Server != nil {
		op.Servers = []*Server{route.Server}
	}
	for _, match := range pathParameter.FindAllStringSubmatch(route.Pattern, -1) {
		op.Parameters = append(op.Parameters, g.parameter(match[1], "path"))
	}
	for _, name := range route.Query {
		op.Parameters = append(op.Parameters, g.parameter(name, "query"))
	}
	if route.Body != nil {
		op.Body = &body{Required: route.BodyRequired, Content: content("application/json", g.of(route.Body, request))}
	}
	for code, r := range route.Replies {
		b := body{Description: r.Description, Content: content("text/plain", &schema{Type: "string"})}
		if r.Type != nil {
			b.Content = content("application/json", g.of(r.Type, reply))
		}
		op.Responses[code] = b
	}
	return op
}

func content(mediaType string, s *schema) map[string]map[string]*schema {
	return map[string]map[string]*schema{mediaType: {"schema": s}}
}

func (g *generator) parameter(name, in string) parameter {
	p, s := g.Parameters[name], &schema{Type: "string"}
	if p.Description == "" {
		g.faults = append(g.faults, fmt.Errorf("the parameter %s has no description", name))
	}
	if p.Maximum > 0 {
		s = &schema{Type: "integer", Minimum: 1, Maximum: p.Maximum, Default: p.Default}
	}
	return parameter{Name: name, In: in, Description: p.Description, Required: in == "path", Schema: s}
}
