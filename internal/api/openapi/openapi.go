// Package openapi describes the routes of /v1 in OpenAPI 3.0, from the types that their handlers take and give.
//
//	description := openapi.Describe(routes, version)
package openapi

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/value"
)

const about = "The routes of a Strait master. The tenant - is the user's own, or the only one. " +
	"A reply of the type " + route.LinesType + " is a stream with one JSON value on each line. " +
	"Later releases may add fields."

// A streamError is the last message of a stream that fails after its first.
type streamError struct {
	Error string `json:"error"`
}

// Describe returns the description of routes that [route.Described] has made.
func Describe(routes []route.Route, version string) *value.Map {
	s, paths := schemas{&value.Map{}, map[reflect.Type]string{}}, &value.Map{}
	for _, r := range routes {
		method, path, _ := strings.Cut(r.Pattern, " ")
		if !paths.Has(path) {
			paths.Set(path, &value.Map{})
		}
		paths.Map(path).Set(strings.ToLower(method), s.operation(r, path))
	}
	return value.MapOf(
		"openapi", "3.0.3", "info", value.MapOf("title", "Strait", "version", version, "description", about),
		"security", []any{value.MapOf("bearer", []any{}), value.MapOf("token", []any{})},
		"paths", paths,
		"components", value.MapOf("schemas", s.byName, "securitySchemes", value.MapOf(
			"bearer", value.MapOf("type", "http", "scheme", "bearer"),
			"token", value.MapOf("type", "apiKey", "in", "header", "name", client.TokenHeader),
		)),
	)
}

var wildcard = regexp.MustCompile(`\{(\w+)\}`)

func (s schemas) operation(r route.Route, path string) *value.Map {
	text, parameters := value.MapOf("type", "string"), []any{}
	for _, match := range wildcard.FindAllStringSubmatch(path, -1) {
		parameters = append(parameters, value.MapOf("name", match[1], "in", "path", "required", true, "schema", text))
	}
	for _, name := range r.Query {
		parameters = append(parameters, value.MapOf("name", name, "in", "query", "schema", text))
	}
	op := value.MapOf("operationId", operationID(r.Summary), "summary", r.Summary, "parameters", parameters)
	if r.Access == route.Open {
		op.Set("security", []any{})
	}
	if r.Body != nil {
		op.Set("requestBody", s.content("", client.JSONType, r.Body))
	}
	responses := &value.Map{}
	switch {
	case r.Streams:
		messages := append(slices.Clip(r.Replies), reflect.TypeFor[streamError]())
		responses.Set("200", s.content("A stream. The schema is that of each line.", route.LinesType, messages...))
	case slices.Contains(r.Replies, reflect.TypeFor[route.Download]()):
		file := value.MapOf("schema", value.MapOf("type", "string", "format", "binary"))
		responses.Set("200", value.MapOf("description", "A file.", "content", value.MapOf(route.DownloadType, file)))
	case len(r.Replies) > 0:
		responses.Set("200", s.content("Done.", client.JSONType, r.Replies...))
	default:
		responses.Set("204", value.MapOf("description", "Done."))
	}
	responses.Set("default", s.content("Refused, or failed.", client.JSONType, reflect.TypeFor[client.Error]()))
	op.Set("responses", responses)
	return op
}

func (s schemas) content(description, mediaType string, types ...reflect.Type) *value.Map {
	return value.MapOf("description", description, "content", value.MapOf(mediaType, value.MapOf("schema", s.anyOf(types))))
}

// operationID makes listJoinTokens of "List the join tokens. More may follow."
func operationID(summary string) (id string) {
	first, _, _ := strings.Cut(summary, ".")
	for word := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(first, "'s", ""))) {
		if id == "" {
			id = word
		} else if !slices.Contains([]string{"a", "an", "the"}, word) {
			id += capitalize(word)
		}
	}
	return id
}
