package config

import (
	"cmp"
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/BurntSushi/toml"
)

// check finds the first thing in data, as written, that does not fit a value of type t. The library would ignore letter
// case, take anything for a map, wrap negative numbers, and blame the last table of an array for a fault in any.
func (f *File) check(key []string, data any, t reflect.Type) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var err error
	switch custom := reflect.New(t).Interface().(type) {
	case *toml.Primitive:
	case toml.Unmarshaler:
		err = custom.UnmarshalTOML(data)
	case encoding.TextUnmarshaler:
		if text, ok := data.(string); ok {
			err = custom.UnmarshalText([]byte(text))
		} else if kind := kindOf(reflect.TypeOf(data)); kind == aList || kind == aTable {
			return f.mismatch(key, aString, kind)
		} else {
			err = custom.UnmarshalText(fmt.Append(nil, data))
		}
	default:
		return f.checkPlain(key, data, t)
	}
	if err != nil {
		return f.Errorf(key, "%s: %w", f.label(key), err)
	}
	return nil
}

func (f *File) checkPlain(key []string, data any, t reflect.Type) error {
	want, got := kindOf(t), kindOf(reflect.TypeOf(data))
	switch {
	case t.Kind() == reflect.Interface, want == aNumber && got == anInteger:
		return nil
	case want != got:
		return f.mismatch(key, want, got)
	case got == aTable:
		table, _ := data.(map[string]any)
		return f.checkTable(key, table, t)
	case got == aList:
		list := reflect.ValueOf(data)
		for i := range list.Len() {
			if err := f.check(with(key, strconv.Itoa(i)), list.Index(i).Interface(), t.Elem()); err != nil {
				return err
			}
		}
	case got == anInteger:
		n, _ := data.(int64)
		zero := reflect.Zero(t)
		if zero.CanInt() && zero.OverflowInt(n) || zero.CanUint() && (n < 0 || zero.OverflowUint(uint64(n))) {
			return f.Errorf(key, "%s: %d is out of range", f.label(key), n)
		}
	}
	return nil
}

func (f *File) checkTable(key []string, table map[string]any, t reflect.Type) error {
	known := fields(t)
	for _, name := range f.Keys(key...) {
		inner := known[name]
		if t.Kind() == reflect.Map {
			inner = t.Elem()
		}
		if inner == nil {
			return f.unknown(key, name, slices.Sorted(maps.Keys(known)))
		}
		if table[name] == nil { // the library loses an array of tables under the empty key
			return f.Errorf(key, "%s cannot be read", f.label(key))
		}
		if err := f.check(with(key, name), table[name], inner); err != nil {
			return err
		}
	}
	return nil
}

// Keys returns the type of each key that a table takes when it is read into the struct T.
func Keys[T any]() map[string]reflect.Type { return findFields(reflect.TypeFor[T]()) }

var fieldsByType sync.Map

// fields returns the keys that a struct takes, those of embedded structs included. Any other type has none. The caller
// must not change them.
func fields(t reflect.Type) map[string]reflect.Type {
	known, _ := fieldsByType.Load(t)
	found, ok := known.(map[string]reflect.Type)
	if !ok {
		found = findFields(t)
		fieldsByType.Store(t, found)
	}
	return found
}

func findFields(t reflect.Type) map[string]reflect.Type {
	if t.Kind() == reflect.Pointer {
		return fields(t.Elem())
	} else if t.Kind() != reflect.Struct {
		return nil
	}
	own, all := map[string]reflect.Type{}, map[string]reflect.Type{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case name == "" && field.Anonymous && inner.Kind() == reflect.Struct:
			maps.Copy(all, fields(inner))
		case name != "-" && field.IsExported():
			own[cmp.Or(name, strings.ToLower(field.Name))] = field.Type
		}
	}
	maps.Copy(all, own)
	return all
}

func (f *File) unknown(table []string, name string, known []string) error {
	where, hint := "", ""
	if len(table) > 0 {
		where = " in " + f.label(table)
	}
	if home := f.home(name); home != "" {
		hint = "; it belongs " + home
	} else if near := Nearest(name, known); near != "" {
		hint = fmt.Sprintf("; did you mean %q?", near)
	} else if len(known) > 0 {
		hint = fmt.Sprintf("; the nearest key is %q", closest(name, known))
	}
	return f.Errorf(with(table, name), "unknown key %q%s%s", name, where, hint)
}

// home says where a key that is out of place would be known: at the top, or in a table of the top's.
func (f *File) home(name string) string {
	top := fields(f.into)
	if top[name] != nil {
		return "at the top of the file, above the first [table]"
	}
	var headers []string
	for table, t := range top {
		header := "[%s]"
		switch t.Kind() {
		case reflect.Map:
			header, t = "[%s.NAME]", t.Elem()
		case reflect.Slice:
			header, t = "[[%s]]", t.Elem()
		}
		if fields(t)[name] != nil {
			headers = append(headers, fmt.Sprintf(header, table))
		}
	}
	if slices.Sort(headers); headers == nil {
		return ""
	}
	return "under " + strings.Join(headers, " or ")
}

// mismatch does not quote the value, which may be a secret.
func (f *File) mismatch(key []string, want, got string) error {
	hint := ""
	switch {
	case want == aList && got == aTable:
		hint = fmt.Sprintf("; write [[%s]] above each item", f.label(key))
	case want == aList:
		hint = "; put it in [brackets]"
	case got == aString && want == aBoolean:
		hint = "; write one of those, in lower case and without quotes"
	case got == aString && want != aTable:
		hint = "; write it without quotes"
	case want == aString && got != aList && got != aTable:
		hint = "; put it in quotes"
	}
	return f.Errorf(key, "%s must be %s, not %s%s", f.label(key), want, got, hint)
}

// label spells key as a table's header would, without the positions in arrays: the line tells those.
func (f *File) label(key []string) string {
	var parts toml.Key
	for i, part := range key {
		if outer, _ := f.root().find(key[:i]); !outer.array {
			parts = append(parts, part)
		}
	}
	return parts.String()
}

func with(key []string, part string) []string { return append(slices.Clip(key), part) }

// The kinds of value, as messages name them.
const (
	aString   = "a string"
	aBoolean  = "true or false"
	anInteger = "a whole number"
	aNumber   = "a number"
	aDate     = "a date"
	aList     = "a list"
	aTable    = "a table"
)

func kindOf(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return aDate
	case kind == reflect.String:
		return aString
	case kind == reflect.Bool:
		return aBoolean
	case reflect.Int <= kind && kind <= reflect.Uint64:
		return anInteger
	case kind == reflect.Float32, kind == reflect.Float64:
		return aNumber
	case kind == reflect.Slice, kind == reflect.Array:
		return aList
	}
	return aTable
}
