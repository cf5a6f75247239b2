package jinja

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"strait/internal/jinja/py"
	"strait/internal/jinja/syntax"
	"strait/internal/notimplemented"
)

// within runs f as part of another run, one level deeper.
func (r *renderer) within(other *run, f func()) {
	r.Enter()
	outer, line := r.run, r.line
	r.run = other
	f()
	r.run, r.line = outer, line
	r.Leave()
}

// template runs t in a new environment.
func (r *renderer) template(t *Template, env *environment) {
	r.addBlocks(t, env)
	r.top(t, env)
}

// top runs the top level of t, and then that of the template it extends.
func (r *renderer) top(t *Template, env *environment) {
	r.Alloc(2 * variableSize)
	r.within(&run{tmpl: t, env: env, out: r.out}, func() {
		f := r.enter(t.file.Root.Scope, nil)
		f.setImplicit("self", &self{r, env})
		r.exec(t.file.Root.Stmts, f)
		if r.run.parent != nil {
			r.top(r.run.parent, env)
		}
	})
}

// loaded is a template that the render has asked for.
type loaded struct {
	tmpl   *Template
	module *module // the one that every import without context shares
}

func (r *renderer) load(name any) (*loaded, error) {
	path, ok := py.AsString(py.Defined(name))
	if !ok {
		py.Raise("a template's name must be a string, not %s", py.TypeName(name))
	}
	r.Scan(len(path))
	if l, ok := r.loaded[path]; ok {
		return l, nil
	}
	if r.in.Load == nil {
		return nil, fmt.Errorf("template %.200q: %w", path, fs.ErrNotExist)
	}
	r.Step(100)
	tmpl, globals, err := r.in.Load(path, r.run.tmpl.name)
	r.addGlobals(globals)
	if err != nil {
		return nil, err
	}
	l := &loaded{tmpl: tmpl}
	put(&r.loaded, path, l)
	return l, nil
}

// loadFirst loads a name, or the first that exists of several.
func (r *renderer) loadFirst(names any) (*loaded, error) {
	if _, one := py.AsString(py.Defined(names)); one {
		return r.load(names)
	}
	if r.Truth(names) {
		for name := range r.Each(names) {
			if py.IsUndefined(name) {
				continue
			}
			if l, err := r.load(name); !errors.Is(err, fs.ErrNotExist) {
				return l, err
			}
		}
	}
	return nil, fmt.Errorf("templates %.200s: %w", r.Repr(names), fs.ErrNotExist)
}

// A module is an imported template: its exported names, and as a string, what it printed.
type module struct {
	name string
	vars map[string]variable
	text string
}

func (*module) TypeName() string           { return "TemplateModule" }
func (m *module) Str(*py.Thread) string    { return m.text }
func (m *module) HTML() py.Markup          { return py.Markup(m.text) }
func (m *module) Repr(t *py.Thread) string { return "<TemplateModule " + t.Repr(m.name) + ">" }

func (m *module) Attr(_ *py.Thread, name string) (any, bool) {
	v := m.vars[name]
	return v.value, v.exported
}

func (r *renderer) newModule(t *Template, env *environment) *module {
	text := r.capture(func() { r.template(t, env) })
	return &module{t.name, env.vars, text}
}

func (r *renderer) sharedModule(l *loaded) *module {
	if l.module == nil {
		l.module = r.newModule(l.tmpl, &environment{outer: &layer{vars: r.globals}})
	}
	return l.module
}

func (r *renderer) importStatement(s *syntax.Import, f *frame) {
	l := py.Must(r.load(r.eval(s.Template, f)))
	var m *module
	if s.Context {
		m = r.newModule(l.tmpl, r.share(f))
	} else {
		m = r.sharedModule(l)
	}
	if s.Names == nil {
		r.set(s.Targets[0], m, f, false)
	}
	for i, name := range s.Names {
		v, ok := r.Attr(m, name)
		if !ok {
			v = r.Undefinedf("the template '%s' (imported on line %d) does not export the name '%s'", m.name, s.Line(), name)
		}
		r.set(s.Targets[i], v, f, false)
	}
}

func (r *renderer) includeStatement(s *syntax.Include, f *frame) {
	l, err := r.loadFirst(r.eval(s.Template, f))
	if s.IgnoreMissing && errors.Is(err, fs.ErrNotExist) {
		return
	}
	py.Check(err)
	switch {
	case s.Context:
		r.template(l.tmpl, r.share(f))
	case r.out != r.run.out:
		py.Check(notimplemented.Errorf("'include' without context is not supported in a macro or a captured block, where Jinja misplaces its text"))
	default:
		r.writeValue(nil, r.sharedModule(l).text)
	}
}

func (r *renderer) extendsStatement(s *syntax.Extends, f *frame) {
	if r.run.parent != nil {
		py.Raise("extended multiple times")
	}
	r.run.parent = py.Must(r.load(r.eval(s.Template, f))).tmpl
	r.addBlocks(r.run.parent, r.run.env)
}

// A block is one template's version of a block.
type block struct {
	tmpl *Template
	def  *syntax.Block
}

func (r *renderer) addBlocks(t *Template, env *environment) {
	r.AllocEach(len(t.file.Blocks), variableSize)
	for name, def := range t.file.Blocks {
		put(&env.blocks, name, append(slices.Clip(env.blocks[name]), block{t, def}))
	}
}

func (r *renderer) blockStatement(s *syntax.Block, f *frame) {
	env := r.run.env
	if s.Required && len(env.blocks[s.Name]) <= 1 {
		py.Raise("required block '%s' not found", s.Name)
	}
	if s.Scoped {
		r.AllocEach(len(env.blocks), variableSize)
		scoped := r.share(f)
		scoped.blocks, scoped.autoescape = maps.Clone(env.blocks), env.autoescape
		env = scoped
	}
	(&blockRef{r, env, env.blocks[s.Name]}).render()
}

// A blockRef is what self.name and super are: a version of a block, followed by the older ones.
type blockRef struct {
	r        *renderer
	env      *environment
	versions []block
}

func (b *blockRef) render() {
	r, first := b.r, b.versions[0]
	r.within(&run{tmpl: first.tmpl, env: b.env, out: r.out}, func() {
		f := r.enter(first.def.Body.Scope, nil)
		f.setImplicit("self", &self{r, b.env})
		f.setImplicit("super", b.super())
		r.exec(first.def.Body.Stmts, f)
	})
}

func (b *blockRef) super() any {
	if len(b.versions) == 1 {
		return b.r.Undefinedf("there is no parent block called '%s'", b.versions[0].def.Name)
	}
	return &blockRef{b.r, b.env, b.versions[1:]}
}

func (*blockRef) TypeName() string { return "BlockReference" }

func (b *blockRef) Attr(_ *py.Thread, name string) (any, bool) {
	switch name {
	case "super":
		return b.super(), true
	case "name":
		return b.versions[0].def.Name, true
	}
	return nil, false
}

var blockSignature = py.NewSignature("block()")

func (b *blockRef) Call(t *py.Thread, args []any, keywords []py.Keyword) any {
	blockSignature.Bind(t, args, keywords)
	return markIf(b.env.autoescape, b.r.capture(b.render))
}

// self is the variable of that name, whose attributes are the blocks.
type self struct {
	r   *renderer
	env *environment
}

func (*self) TypeName() string { return "TemplateReference" }

func (s *self) Attr(_ *py.Thread, name string) (any, bool) {
	versions, ok := s.env.blocks[name]
	return &blockRef{s.r, s.env, versions}, ok
}
