// Package jmespath runs the queries of https://jmespath.org/specification.html on a template's values, for Salt's
// json_query filter.
//
//	names := jmespath.Search(t, "users[?admin].name", data)
//
// The Go libraries work on unordered maps and floats, and cannot be given a budget. A query fails by raising.
package jmespath

import (
	"math/big"

	"strait/internal/jinja/py"
)

// Search returns what the query gives for data.
func Search(t *py.Thread, query string, data any) any {
	p := parser{t: t, tokens: lex(t, query)}
	e := p.expression(0)
	p.expect(end)
	return e(data)
}

// An expr is a part of a query, ready to run.
type expr func(current any) any

func identity(current any) any { return current }

func then(a, b expr) expr { return func(current any) any { return b(a(current)) } }

func field(t *py.Thread, name string) expr {
	return func(current any) any {
		d, ok := py.Defined(current).(*py.Dict)
		if !ok {
			return nil
		}
		v, _ := d.Get(t, name)
		return v
	}
}

// onList applies f to a list's items, and gives null for anything else.
func onList(f func(items []any) any) expr {
	return func(current any) any {
		if list, ok := py.Defined(current).(*py.List); ok {
			return f(list.Items)
		}
		return nil
	}
}

// project applies each to the items of a list, and drops the nulls.
func project(t *py.Thread, each expr) expr {
	return onList(func(items []any) any {
		var results []any
		for _, item := range items {
			if v := each(item); v != nil {
				results = t.Append(results, v)
			}
		}
		return py.NewList(results...)
	})
}

func flatten(t *py.Thread) expr {
	return onList(func(items []any) any {
		var flat []any
		for _, item := range items {
			if list, ok := item.(*py.List); ok {
				flat = append(flat, t.Items(list)...)
			} else {
				flat = t.Append(flat, item)
			}
		}
		return py.NewList(flat...)
	})
}

func values(t *py.Thread, v any) any {
	d, ok := py.Defined(v).(*py.Dict)
	if !ok {
		return nil
	}
	var items []any
	for _, item := range d.All(t) {
		items = t.Append(items, item)
	}
	return py.NewList(items...)
}

// truth is Python's, except that 0 is true.
func truth(t *py.Thread, v any) bool { return typeOf(v) == "number" || t.Truth(v) }

func compare(t *py.Thread, op string, a, b any) any {
	kind := typeOf(a)
	switch {
	case op == "==" || op == "!=":
		return (kind == typeOf(b) && t.Equal(a, b)) == (op == "==")
	case (kind == "number" || kind == "string") && (typeOf(b) == "number" || typeOf(b) == "string"):
		return t.Compare(op, a, b)
	}
	return nil
}

func typeOf(v any) string {
	switch py.Defined(v).(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case int64, *big.Int, float64:
		return "number"
	case string, py.Markup:
		return "string"
	case *py.List:
		return "array"
	case *py.Dict:
		return "object"
	case expr:
		return "expression"
	}
	return py.TypeName(v)
}
