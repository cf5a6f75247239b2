package jinja

import (
	"strait/internal/jinja/py"
	"strait/internal/jinja/syntax"
)

// A flow says how statements ended.
type flow int

const (
	flowOn flow = iota
	flowBreak
	flowContinue
)

func (r *renderer) exec(stmts []syntax.Stmt, f *frame) flow {
	for _, s := range stmts {
		r.line = s.Line()
		r.descend()
		next := r.statement(s, f)
		if r.nesting--; next != flowOn {
			return next
		}
	}
	return flowOn
}

// maxNesting bounds the statements and expressions that are under way at once, over all calls, and so Go's stack.
const maxNesting = 10 * py.MaxDepth

// descend pays for a statement or an expression.
func (r *renderer) descend() {
	r.Step(1)
	if r.nesting++; r.nesting > maxNesting {
		py.Raise("%w: statements and expressions are nested more than %d deep", py.ErrLimit, maxNesting)
	}
}

func (r *renderer) statement(s syntax.Stmt, f *frame) flow {
	switch s := s.(type) {
	case *syntax.Text:
		if !r.muted(s.Guarded) {
			r.write(s.Text, true)
		}
	case *syntax.Print:
		if !r.muted(s.Guarded) {
			r.print(s, f)
		}
	case *syntax.Set:
		r.assign(s.Target, r.eval(s.X, f), f)
	case *syntax.Do:
		r.eval(s.X, f)
	case *syntax.If:
		for i, branch := range s.Branches {
			if i == len(s.Tests) || r.Truth(r.eval(s.Tests[i], f)) {
				return r.exec(branch, f)
			}
		}
	case *syntax.For:
		return r.forStatement(s, f)
	case *syntax.Jump:
		if s.Break {
			return flowBreak
		}
		return flowContinue
	case *syntax.Capture:
		return r.captureStatement(s, f)
	case *syntax.With:
		inner := r.enter(s.Body.Scope, f)
		for i, target := range s.Targets {
			r.assign(target, r.eval(s.Values[i], f), inner)
		}
		return r.finish(s.Body, inner)
	case *syntax.Autoescape:
		return r.autoescapeStatement(s, f)
	case *syntax.Macro:
		r.macroStatement(s, f)
	case *syntax.Import:
		r.importStatement(s, f)
	case *syntax.Include:
		r.includeStatement(s, f)
	case *syntax.Extends:
		r.extendsStatement(s, f)
	case *syntax.Block:
		if !r.muted(s.Guarded) {
			r.blockStatement(s, f)
		}
	}
	return flowOn
}

// finish runs a body in its frame, and leaves that.
func (r *renderer) finish(b syntax.Body, f *frame) flow {
	next := r.exec(b.Stmts, f)
	f.leave()
	return next
}

// muted reports whether a statement that prints is to be skipped, since the template's parent prints in its place.
func (r *renderer) muted(guarded bool) bool { return guarded && r.run.parent != nil }

func (r *renderer) print(s *syntax.Print, f *frame) {
	given := r.eval(s.X, f)
	v := given
	if r.env.Finalize != nil {
		v = r.env.Finalize(r.Thread, v)
	}
	if f.escape {
		v = r.Escape(v)
	}
	text := r.Str(v)
	r.line = s.Line()
	if isWritten(s.X) {
		r.write(text, false)
	} else {
		r.writeValue(given, text)
	}
}

// writeResult prints what a filter block or a call block gave, which is not converted.
func (r *renderer) writeResult(v any) {
	text, ok := py.AsString(v)
	if !ok {
		py.Raise("a block must give a string, not %s", py.TypeName(py.Defined(v)))
	}
	r.writeValue(v, text)
}

func (r *renderer) captureStatement(s *syntax.Capture, f *frame) (next flow) {
	inner := r.enter(s.Body.Scope, f)
	text := r.capture(func() { next = r.exec(s.Body.Stmts, inner) })
	if next != flowOn {
		return next
	}
	v := markIf(f.escape, text)
	if s.Filter != nil {
		v = r.filterChain(s.Filter, v, inner)
	}
	inner.leave()
	switch r.line = s.Line(); {
	case s.Target == nil:
		r.writeResult(v)
	case r.run.env.autoescape:
		r.assign(s.Target, py.Markup(r.Str(v)), f)
	default:
		r.assign(s.Target, v, f)
	}
	return flowOn
}

// filterChain applies the filters of a block to its text.
func (r *renderer) filterChain(last *syntax.Filter, text any, f *frame) any {
	if before, ok := last.X.(*syntax.Filter); ok {
		text = r.filterChain(before, text, f)
	}
	return r.applyFilter(last, text, f)
}

// autoescapeStatement sets both of Jinja's switches: what is printed is escaped by where it is written, but filters
// and macros' results follow the state when they are called.
func (r *renderer) autoescapeStatement(s *syntax.Autoescape, f *frame) flow {
	inner, env := r.enter(s.Body.Scope, f), r.run.env
	inner.escape = r.Truth(r.eval(s.On, inner))
	was := env.autoescape
	env.autoescape = inner.escape
	next := r.finish(s.Body, inner)
	env.autoescape = was
	return next
}

func markIf(safe bool, text string) any {
	if safe {
		return py.Markup(text)
	}
	return text
}
