package pure

import (
	"slices"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/sls/jmespath"
	"strait/internal/value"
	"strait/internal/yaml"
)

const keyValueParams = "(in_dict, keys, value, delimiter=':', ordered_dict=False)"

var dictFilters = []*py.Func{
	py.NewFunc("traverse(data, key, default=None, delimiter=':')", func(t *py.Thread, a py.Args) any {
		if v, ok := Traverse(t, a.At(0), a.At(1), a.Str(3)); ok {
			return v
		}
		return a.At(2)
	}),
	py.NewFunc("set_dict_key_value"+keyValueParams, func(t *py.Thread, a py.Args) any {
		d, key := parentOf(t, a)
		d.Set(t, key, a.At(2))
		return a.At(0)
	}),
	py.NewFunc("update_dict_key_value"+keyValueParams, changeKey("update")),
	py.NewFunc("append_dict_key_value"+keyValueParams, changeKey("append")),
	py.NewFunc("extend_dict_key_value"+keyValueParams, changeKey("extend")),
	py.NewFunc("compare_dicts(old=None, new=None)", compareDicts),
	py.NewFunc("to_entries(data)", toEntries),
	py.NewFunc("from_entries(entries)", fromEntries),
	py.NewFunc("json_query(data, expr)", func(t *py.Thread, a py.Args) any { return jmespath.Search(t, a.Str(1), a.At(0)) }),
	py.NewFunc("json_encode_dict(data)", func(t *py.Thread, a py.Args) any { return encoded(t, a.Dict(0)) }),
	py.NewFunc("json_decode_dict(data)", func(t *py.Thread, a py.Args) any { return encoded(t, a.Dict(0)) }),
	py.NewFunc("json_encode_list(data)", func(t *py.Thread, a py.Args) any { return encoded(t, py.Tuple(t.Items(a.At(0)))) }),
	py.NewFunc("json_decode_list(data)", func(t *py.Thread, a py.Args) any { return encoded(t, py.Tuple(t.Items(a.At(0)))) }),
}

// Traverse follows a path into data, as grains.get does. key is a string to split, a number or a list of steps.
func Traverse(t *py.Thread, data, key any, delimiter string) (any, bool) {
	steps := key
	if path, ok := py.AsString(key); ok {
		steps = method(t, path, "split", delimiter)
	} else if _, ok := py.AsInt(key); ok {
		steps = py.Tuple{key}
	}
	for step := range t.Each(steps) {
		var ok bool
		if list, isList := data.(*py.List); isList {
			data, ok = stepIntoList(t, list, step)
		} else {
			data, ok = stepInto(t, py.Defined(data), step)
		}
		if !ok {
			return nil, false
		}
	}
	return data, true
}

// stepIntoList prefers the key of a dict in the list to an index.
func stepIntoList(t *py.Thread, list *py.List, step any) (any, bool) {
	if index, ok := t.ToInt(step, 10); ok {
		step = index
	}
	for item := range t.Each(list) {
		if d, ok := item.(*py.Dict); ok {
			if v, ok := d.Get(t, step); ok {
				return v, true
			}
		}
	}
	return t.Item(list, step)
}

// stepInto also tries the number, boolean or null that a step spells.
func stepInto(t *py.Thread, data, step any) (any, bool) {
	v, ok := t.Item(data, step)
	d, isDict := data.(*py.Dict)
	text, _ := py.AsString(step)
	const longestScalar = 64
	if ok || !isDict || text == "" || len(text) > longestScalar || strings.ContainsAny(text, "_#") {
		return v, ok
	}
	if text == "None" {
		return d.Get(t, nil)
	}
	if len(text) > len("false") && !strings.ContainsAny(text[:1], `0123456789+-.'"`) {
		return nil, false // the usual miss, which needs no parser
	}
	key, err := yaml.Load([]byte(text))
	if err != nil || !value.IsKey(key) {
		return nil, false
	}
	return d.Get(t, key)
}

// parentOf makes the dicts on the way to the last of the keys, and returns the innermost and that key.
func parentOf(t *py.Thread, a py.Args) (*py.Dict, any) {
	d, keys := a.Dict(0), t.Items(method(t, a.Str(1), "split", a.Str(3)))
	for _, key := range keys[:len(keys)-1] {
		v, _ := d.Get(t, key)
		inner, ok := v.(*py.Dict)
		if !ok {
			inner = t.NewDict()
			inner.Ordered = t.Truth(a.At(4))
			d.Set(t, key, inner)
		}
		d = inner
	}
	return d, keys[len(keys)-1]
}

func changeKey(how string) func(*py.Thread, py.Args) any {
	return func(t *py.Thread, a py.Args) any {
		d, key := parentOf(t, a)
		v, _ := d.Get(t, key)
		if v == nil && how == "update" {
			v = &py.Dict{Ordered: t.Truth(a.At(4))}
		} else if v == nil {
			v = py.NewList()
		}
		d.Set(t, key, v)
		method(t, v, how, a.At(2))
		return a.At(0)
	}
}

func compareDicts(t *py.Thread, a py.Args) any {
	changes := t.NewDict()
	for key, now := range a.Dict(1).All(t) {
		if was, ok := a.Dict(0).Get(t, key); !ok {
			changes.Set(t, key, t.NewDict("old", "", "new", now))
		} else if !t.Equal(was, now) {
			changes.Set(t, key, t.NewDict("old", was, "new", now))
		}
	}
	for key, was := range a.Dict(0).All(t) {
		if !a.Dict(1).Has(t, key) {
			changes.Set(t, key, t.NewDict("new", "", "old", was))
		}
	}
	return changes
}

func toEntries(t *py.Thread, a py.Args) any {
	var entries []any
	if list, ok := a.At(0).(*py.List); ok {
		for i, item := range list.Items {
			entries = t.Append(entries, t.NewDict("key", int64(i), "value", item))
		}
		return py.NewList(entries...)
	}
	for key, item := range a.Dict(0).All(t) {
		entries = t.Append(entries, t.NewDict("key", key, "value", item))
	}
	return py.NewList(entries...)
}

func fromEntries(t *py.Thread, a py.Args) any {
	d := t.NewDict()
	for entry := range t.Each(a.At(0)) {
		names, fields := []string{"key", "name", "value"}, make([]any, 3)
		for name, v := range asDict(entry).All(t) {
			if i := slices.Index(names, strings.ToLower(paid(t, t.Str(name)))); i >= 0 {
				fields[i] = v
			}
		}
		if i := slices.IndexFunc(fields[:2], t.Truth); i >= 0 {
			d.Set(t, fields[i], fields[2])
		}
	}
	return d
}

// encoded turns each string within v into bytes.
func encoded(t *py.Thread, v any) any {
	t.Enter()
	defer t.Leave()
	if s, ok := py.AsString(v); ok {
		return py.Bytes(s)
	}
	if isSequence(v) {
		return mapped(t, v, func(item any) any { return encoded(t, item) })
	}
	d, ok := v.(*py.Dict)
	if !ok {
		return v
	}
	result := t.NewDict()
	for key, item := range d.All(t) {
		result.Set(t, encoded(t, key), encoded(t, item))
	}
	return result
}
