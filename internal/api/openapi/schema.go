package openapi

import (
	"encoding"
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"strings"
	"time"

	"strait/internal/value"
)

// schemas has the schema of each named struct that a description refers to.
type schemas struct {
	byName *value.Map
	names  map[reflect.Type]string
}

// of returns the schema of what encoding/json writes for a type.
func (s schemas) of(t reflect.Type) *value.Map {
	switch {
	case t.Kind() == reflect.Pointer:
		return orNull(s.of(t.Elem()))
	case t == reflect.TypeFor[time.Time]():
		return value.MapOf("type", "string", "format", "date-time")
	case t == reflect.TypeFor[value.Map]():
		return value.MapOf("type", "object", "additionalProperties", true)
	case t.Kind() == reflect.Interface, reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()):
		return value.MapOf("nullable", true)
	case t.Kind() == reflect.String, reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return value.MapOf("type", "string")
	case t == reflect.TypeFor[[]byte]():
		return orNull(value.MapOf("type", "string", "format", "byte"))
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		return value.MapOf("type", "boolean")
	case zero.CanInt(), zero.CanUint():
		return value.MapOf("type", "integer", "format", "int64")
	case zero.CanFloat():
		return value.MapOf("type", "number", "format", "double")
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return orNull(value.MapOf("type", "array", "items", s.of(t.Elem())))
	case t.Kind() == reflect.Map:
		return orNull(value.MapOf("type", "object", "additionalProperties", s.of(t.Elem())))
	case t.Kind() != reflect.Struct:
		panic(fmt.Sprintf("%v has no JSON; describe the route's reply with Giving", t))
	case t.Name() == "":
		return s.object(t)
	}
	return value.MapOf("$ref", "#/components/schemas/"+s.define(t))
}

func orNull(schema *value.Map) *value.Map {
	if schema.Has("$ref") { // which may have nothing beside it
		schema = value.MapOf("allOf", []any{schema})
	}
	schema.Set("nullable", true)
	return schema
}

// define adds a struct to the named schemas, and returns its name there.
func (s schemas) define(t reflect.Type) string {
	if name, known := s.names[t]; known {
		return name
	}
	name := capitalize(t.Name())
	if s.byName.Has(name) {
		name = capitalize(path.Base(t.PkgPath())) + name
	}
	s.names[t] = name
	s.byName.Set(name, nil) // first, since a struct may refer to itself
	s.byName.Set(name, s.object(t))
	return name
}

func capitalize(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

// object takes a field's description from its tag doc, and the values that it may have from its tag enum.
func (s schemas) object(t reflect.Type) *value.Map {
	properties, required := &value.Map{}, []any{}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || name == "-" || field.Anonymous && name == "" {
			continue
		}
		if name == "" {
			name = field.Name
		}
		schema := s.of(field.Type)
		if doc := field.Tag.Get("doc"); doc != "" && !schema.Has("$ref") {
			schema.Set("description", doc)
		}
		if choices := strings.Fields(field.Tag.Get("enum")); len(choices) > 0 {
			schema.Set("enum", value.List(choices))
		}
		if properties.Set(name, schema); !strings.Contains(options, "omit") {
			required = append(required, name)
		}
	}
	schema := value.MapOf("type", "object", "properties", properties)
	if len(required) > 0 {
		schema.Set("required", required)
	}
	return schema
}

// anyOf returns the schema of a value that has one of some types. A whole reply is never null.
func (s schemas) anyOf(types []reflect.Type) *value.Map {
	var each []any
	for _, t := range types {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		each = append(each, s.of(t))
	}
	if len(each) == 1 {
		return each[0].(*value.Map)
	}
	return value.MapOf("anyOf", each)
}
