package jinja

import (
	"slices"

	"strait/internal/jinja/syntax"
)

// A Lookup is a chain of constant attributes and subscripts on a variable that the template was given.
// Both grains.get('os') and grains['get']('os') are {Root: "grains", Path: ["get"], Called: true, Args: ["os"]}.
type Lookup struct {
	Line   int
	Root   string
	Path   []string
	Called bool
	Args   []any          // the call's positional arguments, with nil for any that is not a constant
	Named  map[string]any // and its keyword arguments, likewise
}

// Lookups returns every lookup in the template's text, whether a render would reach it or not. Each is as long as it
// can be: a.b.c is one lookup, and a.b[x].c is the lookup a.b.
func (t *Template) Lookups() []Lookup {
	var found []Lookup
	var visit func(n syntax.Node) bool
	visit = func(n syntax.Node) bool {
		call, called := n.(*syntax.Call)
		if called {
			n = call.Func
		}
		root, path := constantPath(n)
		if root == nil || !root.Given || len(path) == 0 {
			return true
		}
		lookup := Lookup{Line: root.Line(), Root: root.Name, Path: path, Called: called}
		if !called {
			found = append(found, lookup)
			return false
		}
		positional := len(call.Args.Values) - len(call.Args.Names)
		for i, arg := range call.Args.Values {
			if i < positional {
				lookup.Args = append(lookup.Args, constant(arg))
			} else {
				put(&lookup.Named, call.Args.Names[i-positional], constant(arg))
			}
		}
		found = append(found, lookup)
		for _, arg := range slices.Concat(call.Args.Values, []syntax.Expr{call.Args.Star, call.Args.More}) {
			syntax.Walk(arg, visit)
		}
		return false
	}
	for _, s := range t.file.Root.Stmts {
		syntax.Walk(s, visit)
	}
	return found
}

// Assigned returns the variables to which the template gives a value, whether a render would reach the place or not.
func (t *Template) Assigned() (names []string) {
	for _, s := range t.file.Root.Stmts {
		syntax.Walk(s, func(n syntax.Node) bool {
			if name, ok := n.(*syntax.Name); ok && !name.Given {
				names = append(names, name.Name)
			}
			return true
		})
	}
	return names
}

// constantPath takes apart an expression such as a.b['c'], and returns nil for any other.
func constantPath(x syntax.Expr) (*syntax.Name, []string) {
	switch x := x.(type) {
	case *syntax.Name:
		return x, nil
	case *syntax.Attr:
		root, path := constantPath(x.X)
		return root, append(path, x.Name)
	case *syntax.Item:
		if key, ok := constant(x.Key).(string); ok {
			root, path := constantPath(x.X)
			return root, append(path, key)
		}
	}
	return nil, nil
}

// constant returns the value of a literal, or nil.
func constant(x syntax.Expr) any {
	if c, ok := x.(*syntax.Const); ok {
		return c.Value
	}
	return nil
}
