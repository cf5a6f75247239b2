package config

import (
	"reflect"
	"strings"
)

// Value returns what the file has under a key, as the TOML library gives it, or nil. The caller must not change it.
func (f *File) Value(key ...string) any {
	var data any = f.data()
	for _, part := range key {
		table, _ := data.(map[string]any)
		data = table[part]
	}
	return data
}

// TakesString reports whether the key at path, in a value of type t, is a plain string.
func TakesString(t reflect.Type, path ...string) bool {
	for _, name := range path {
		if t = fields(t)[name]; t == nil {
			return false
		}
	}
	return t.Kind() == reflect.String
}

// Fields returns the field for each tagged key of a struct, those of embedded structs included.
func Fields[T any](table *T) map[string]reflect.Value {
	found := map[string]reflect.Value{}
	var add func(reflect.Value)
	add = func(v reflect.Value) {
		for field, inner := range v.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name == "" && field.Anonymous && inner.Kind() == reflect.Struct {
				add(inner)
			} else if name != "" && name != "-" {
				found[name] = inner
			}
		}
	}
	add(reflect.ValueOf(table).Elem())
	return found
}
