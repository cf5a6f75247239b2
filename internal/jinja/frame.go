package jinja

import (
	"maps"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/jinja/syntax"
)

// variableSize is about what a variable costs in a map, or in a frame that outlives its statement.
const variableSize = 48

// A renderer is the state of one render.
type renderer struct {
	*py.Thread
	env *Env
	in  Input
	out *buffer

	// Where the render is. An exception leaves these as they were when it was raised.
	run  *run
	line int

	nesting int // see descend

	given   map[string]any // what in.Vars has answered, with unset{} for a name it lacks
	globals map[string]any // what in.Load has put over it; replaced, never changed
	loaded  map[string]*loaded
}

// A run is one execution of a template's top level, or of a block.
type run struct {
	tmpl   *Template
	env    *environment
	out    *buffer   // where it prints, unless captured
	parent *Template // what it has extended
}

// An environment is what Jinja calls a context: the names that a template shares with its blocks and its parents.
type environment struct {
	vars       map[string]variable // set at the top level
	outer      *layer
	blocks     map[string][]block // each from the youngest template to the oldest
	autoescape bool
}

type variable struct {
	value    any
	exported bool
}

// A layer is variables that a template was started with, and that no longer change.
type layer struct {
	vars  map[string]any
	outer *layer
}

// A frame holds the variables of one scope.
type frame struct {
	slots    []any
	scope    *syntax.Scope
	parent   *frame
	escape   bool // it is written within {% autoescape true %}
	retained bool // see retain
}

// unset is the value of a variable that has none.
type unset struct{}

func isUnset(v any) bool { return v == unset{} }

func (f *frame) at(ref syntax.Ref) *any {
	for range ref.Up {
		f = f.parent
	}
	return &f.slots[ref.Slot]
}

// setImplicit sets a special variable such as "loop", if the scope uses it.
func (f *frame) setImplicit(name string, v any) {
	if i := f.scope.Implicit(name); i >= 0 {
		f.slots[i] = v
	}
}

// enter returns a frame for scope, with the first values of its variables.
func (r *renderer) enter(scope *syntax.Scope, parent *frame) *frame {
	f := &frame{slots: make([]any, len(scope.Slots)), scope: scope, parent: parent, escape: parent != nil && parent.escape}
	r.reset(f)
	return f
}

func (r *renderer) reset(f *frame) {
	r.Step(1 + len(f.slots)/2)
	for i := range f.slots {
		switch slot := &f.scope.Slots[i]; slot.Start {
		case syntax.FromContext:
			f.slots[i] = r.resolve(slot.Name)
		case syntax.FromOuter:
			f.slots[i] = *f.at(slot.Outer)
		default:
			f.slots[i] = unset{}
		}
	}
}

// leave unsets a frame's variables, as a macro that was defined there and is called later must find them.
func (f *frame) leave() {
	for i := range f.slots {
		f.slots[i] = unset{}
	}
}

// resolve finds a name that no scope has set.
func (r *renderer) resolve(name string) any {
	r.Scan(len(name))
	if v, ok := r.run.env.vars[name]; ok {
		return v.value
	}
	for l := r.run.env.outer; l != nil; l = l.outer {
		r.Scan(len(name))
		if v, ok := l.vars[name]; ok {
			return v
		}
	}
	v, asked := r.given[name]
	if !asked {
		v = r.global(name)
		put(&r.given, name, v)
	}
	return v
}

func (r *renderer) global(name string) any {
	if r.in.Vars != nil {
		if v, ok := r.in.Vars(name); ok {
			return v
		}
	}
	if v, ok := r.env.Globals[name]; ok {
		return v
	}
	if v, ok := globals[name]; ok {
		return v
	}
	return unset{}
}

// assign gives v to a name, to a namespace's attribute, or in parts to a tuple of them.
func (r *renderer) assign(target syntax.Expr, v any, f *frame) {
	switch target := target.(type) {
	case *syntax.Name:
		r.set(target, v, f, true)
	case *syntax.Attr:
		ns, ok := r.eval(target.X, f).(*namespace)
		if !ok {
			py.Raise("cannot assign attribute on non-namespace object")
		}
		ns.attrs.Set(r.Thread, target.Name, v)
	case *syntax.Sequence:
		r.Step(len(target.Items))
		for i, item := range r.Unpack(v, len(target.Items)) {
			r.assign(target.Items[i], item, f)
		}
	}
}

func (r *renderer) set(name *syntax.Name, v any, f *frame, export bool) {
	*f.at(name.Ref) = v
	if f.scope.Exports {
		r.Scan(len(name.Name))
		r.Alloc(variableSize)
		put(&r.run.env.vars, name.Name, variable{v, export && !strings.HasPrefix(name.Name, "_")})
	}
}

// share returns a new environment that starts with all that f can see.
func (r *renderer) share(f *frame) *environment {
	env, vars := r.run.env, map[string]any{}
	r.Step(len(env.vars))
	for name, v := range env.vars {
		vars[name] = v.value
	}
	var add func(*frame)
	add = func(f *frame) {
		if f == nil {
			return
		}
		add(f.parent)
		r.Step(1 + len(f.slots))
		for i, slot := range f.scope.Slots {
			if slot.Stored && !isUnset(f.slots[i]) {
				vars[slot.Name] = f.slots[i]
			}
		}
	}
	add(f)
	r.AllocEach(1+len(vars), variableSize)
	return &environment{outer: &layer{vars, env.outer}}
}

// addGlobals puts more over the globals, for the templates that start from now on.
func (r *renderer) addGlobals(more map[string]any) {
	if len(more) > 0 {
		all := map[string]any{}
		maps.Copy(all, r.globals)
		maps.Copy(all, more)
		r.globals = all
	}
}

// put sets a key of a map that is made when first needed.
func put[V any](m *map[string]V, key string, v V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = v
}
