package jinja

import (
	"slices"

	"strait/internal/jinja/py"
	"strait/internal/jinja/syntax"
)

// A macro is a macro, or the body of a call block, with the variables that surround its definition.
type macro struct {
	r     *renderer
	run   *run
	def   *syntax.Macro
	outer *frame
}

func (r *renderer) macroStatement(s *syntax.Macro, f *frame) {
	r.retain(f)
	m := &macro{r, r.run, s, f}
	if s.Name != nil {
		r.set(s.Name, m, f, true)
	} else {
		r.writeResult(r.call(s.Call, f, py.Keyword{Name: "caller", Value: m}))
	}
}

// retain pays for f and the frames around it, once each, since a value now holds them and may outlive their statements.
func (r *renderer) retain(f *frame) {
	for ; f != nil && !f.retained; f = f.parent {
		r.AllocItems(2 + len(f.slots))
		f.retained = true
	}
}

func (m *macro) name() any {
	if m.def.Name == nil {
		return nil
	}
	return m.def.Name.Name
}

func (*macro) TypeName() string { return "Macro" }

func (m *macro) Repr(t *py.Thread) string {
	if m.def.Name == nil {
		return "<Macro anonymous>"
	}
	return "<Macro " + t.Repr(m.name()) + ">"
}

func (m *macro) Attr(t *py.Thread, name string) (any, bool) {
	switch scope := m.def.Body.Scope; name {
	case "name":
		return m.name(), true
	case "arguments":
		var names py.Tuple
		for _, param := range m.def.Params {
			names = t.Append(names, param.Name)
		}
		return names, true
	case "catch_kwargs":
		return scope.Implicit("kwargs") >= 0, true
	case "catch_varargs":
		return scope.Implicit("varargs") >= 0, true
	case "caller":
		return scope.Implicit("caller") >= 0 || m.param("caller") >= 0, true
	}
	return nil, false
}

// param returns the place of a parameter, which is also its slot, or -1.
func (m *macro) param(name string) int {
	if i := m.def.Body.Scope.Slot(name); i < len(m.def.Params) {
		return i
	}
	return -1
}

func (m *macro) Call(_ *py.Thread, args []any, keywords []py.Keyword) any {
	r := m.r
	return markIf(r.run.env.autoescape, r.capture(func() {
		caller, line := r.run, r.line
		r.within(m.run, func() {
			f := r.enter(m.def.Body.Scope, m.outer)
			r.run, r.line = caller, line // arguments that do not fit are the caller's fault
			m.bind(f, args, keywords)
			r.run = m.run
			m.fillDefaults(f)
			r.exec(m.def.Body.Stmts, f)
		})
	}))
}

func (m *macro) bind(f *frame, args []any, keywords []py.Keyword) {
	r, scope := m.r, f.scope
	given := copy(f.slots[:len(m.def.Params)], args)
	if i := scope.Implicit("varargs"); i >= 0 {
		r.AllocItems(len(args) - given)
		f.slots[i] = py.Tuple(slices.Clone(args[given:]))
	} else if len(args) > given {
		py.Raise("macro %s takes not more than %d argument(s)", r.Repr(m.name()), given)
	}
	var kwargs *py.Dict
	if i := scope.Implicit("kwargs"); i >= 0 {
		kwargs = r.NewDict()
		f.slots[i] = kwargs
	}
	caller := scope.Implicit("caller")
	for _, k := range keywords {
		r.Scan(len(k.Name))
		switch i := m.param(k.Name); {
		case i >= given:
			f.slots[i] = k.Value
		case k.Name == "caller" && caller >= 0:
			f.slots[caller] = k.Value
		case kwargs != nil:
			kwargs.Set(r.Thread, k.Name, k.Value)
		default:
			py.Raise("macro %s takes no keyword argument '%s'", r.Repr(m.name()), k.Name)
		}
	}
	if caller >= 0 && (isUnset(f.slots[caller]) || f.slots[caller] == nil) {
		f.slots[caller] = r.Undefinedf("no caller defined; use the macro in a call block")
	}
}

func (m *macro) fillDefaults(f *frame) {
	required := len(m.def.Params) - len(m.def.Defaults)
	for i, param := range m.def.Params {
		switch {
		case !isUnset(f.slots[i]):
		case i < required:
			f.slots[i] = m.r.Undefinedf("parameter '%s' was not provided", param.Name)
		default:
			f.slots[i] = m.r.eval(m.def.Defaults[i-required], f)
		}
	}
}
