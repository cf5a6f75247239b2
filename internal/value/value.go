// Package value is the data that Salt passes around: grains, pillars, arguments and returns.
//
// A value is one of nil, bool, int64, *big.Int, float64, string, []byte, []any and *Map. The decoders give nothing
// else, and a *big.Int only for what an int64 cannot hold. The encoders also take int and []string, so that literals
// read well:
//
//	job := value.MapOf("fun", "test.ping", "tgt", []string{"web01"}, "serial", 7)
//
// Values are shared freely and so are read-only once published; copy a map before changing it.
package value

import (
	"bytes"
	"maps"
	"math/big"
	"slices"
)

// MaxDepth bounds the nesting of any value that is read from outside.
const MaxDepth = 100

// Equal reports whether a and b hold the same data with the same types. The order of a map's keys does not count.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case []byte:
		b, ok := b.([]byte)
		return ok && bytes.Equal(a, b)
	case *big.Int:
		b, ok := b.(*big.Int)
		return ok && a.Cmp(b) == 0
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	case *Map:
		b, ok := b.(*Map)
		if !ok || a.Len() != b.Len() {
			return false
		}
		for key, mine := range a.All() {
			if theirs, ok := b.Lookup(key); !ok || !Equal(mine, theirs) {
				return false
			}
		}
		return true
	}
	return a == b
}

// Truth reports whether Python takes v for true.
func Truth(v any) bool {
	switch v := v.(type) {
	case nil:
		return false
	case bool:
		return v
	case int64:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	case []byte:
		return len(v) > 0
	case []any:
		return len(v) > 0
	case *Map:
		return v.Len() > 0
	}
	return true
}

// List turns a slice of one type into a list value.
func List[T any](items []T) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = plain(item)
	}
	return list
}

// AsList reads a value that may be a list, a lone item, or nil for none. It never returns nil.
func AsList(v any) []any {
	switch v := plain(v).(type) {
	case nil:
		return []any{}
	case []any:
		return v
	default:
		return []any{v}
	}
}

// MapScalars returns a copy of v in which f has replaced all that is not a list or a map. f also gets the keys and
// indexes that lead to the scalar, which it must not keep.
func MapScalars(v any, f func(v any, path []any) any) any { return mapScalars(v, nil, f) }

func mapScalars(v any, path []any, f func(v any, path []any) any) any {
	switch v := v.(type) {
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = mapScalars(item, append(path, i), f)
		}
		return list
	case *Map:
		m := v.Copy()
		for key, item := range v.All() {
			m.Set(key, mapScalars(item, append(path, key), f))
		}
		return m
	}
	return f(v, path)
}

// FromTOML converts what the TOML library decodes. The keys of each table come out sorted.
func FromTOML(data any) any {
	switch data := data.(type) {
	case map[string]any:
		table := &Map{}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			table.Set(key, FromTOML(data[key]))
		}
		return table
	case []map[string]any:
		return FromTOML(List(data))
	case []any:
		list := make([]any, len(data))
		for i, item := range data {
			list[i] = FromTOML(item)
		}
		return list
	}
	return data
}

// plain turns the Go types that are accepted for convenience into values.
func plain(v any) any {
	switch v := v.(type) {
	case int:
		return int64(v)
	case []string:
		return List(v)
	}
	return v
}
