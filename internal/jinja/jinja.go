// Package jinja renders Jinja 3.1 templates as Python's sandboxed environment does, with strict undefined values and
// the "do" and "loopcontrols" extensions.
//
//	var env jinja.Env
//	tmpl, err := env.Parse("motd", "Hello, {{ name | title }}", jinja.Options{})
//	out, err := tmpl.Render(py.NewThread(ctx, py.Limits{}), jinja.Input{Vars: lookup})
//
// A template reaches nothing but what its Env and Input give it, and its thread bounds its time and memory. What is
// not implemented (translation, async) fails by name; docs/templates.md has the list.
package jinja

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"strait/internal/jinja/py"
	"strait/internal/jinja/syntax"
)

// Options are the settings that bear on reading a template: delimiters and whitespace.
type Options = syntax.Options

// An Env is what a host adds to the language. It must not change once it has parsed a template.
type Env struct {
	// Filters and Tests get the value as their first argument. They replace built-in ones of the same name.
	Filters, Tests map[string]*py.Func
	// Globals are shared by all renders, so they must be immutable: functions, text and numbers.
	Globals map[string]any
	// Tags are extra statements.
	Tags map[string]syntax.Tag
	// Finalize, if set, replaces the value of each {{ expression }} before it is printed.
	Finalize func(t *py.Thread, v any) any
}

// A Template is immutable, and can be rendered by many goroutines at once.
type Template struct {
	name    string
	env     *Env
	file    *syntax.File
	newline string
}

// Parse reads a template. The name is for errors and for the loader. Any error is an *Error.
func (e *Env) Parse(name, source string, o Options) (*Template, error) {
	file, err := syntax.Parse(source, o, e.Tags)
	if err != nil {
		cause, _ := errors.AsType[*syntax.Error](err)
		return nil, &Error{name, cause.Line, SyntaxError(cause.Message)}
	}
	for _, f := range file.Filters {
		if _, err := e.find(f.Name, f.Test); err != nil {
			return nil, &Error{name, f.Line(), err}
		}
	}
	return &Template{name, e, file, cmp.Or(o.NewlineSequence, "\n")}, nil
}

// Input is what one render can see.
type Input struct {
	// Vars gives the variables, as values of package py. Every template of the render sees them, even one that is
	// imported without context. It is asked at most once for a name, and only for names that a template mentions.
	Vars func(name string) (any, bool)
	// Load gives the template that another, named from, imports, includes or extends. Its error wraps fs.ErrNotExist
	// if there is none. As in Jinja, a name that has been loaded is not asked for again, whoever wants it next.
	//
	// From then on, globals take the place of the Vars of the same names for templates that start without context.
	// That is what happens in Python when a loader updates its environment's globals.
	Load func(name, from string) (tmpl *Template, globals map[string]any, err error)
	// Lenient makes undefined values print as nothing, be false and hold no items, as is Jinja's default.
	Lenient bool
	// Trace, if set, records what expressions print.
	Trace *Trace
}

// Render runs the template on thread, which may have paid for other work already. Any error is an *Error; one that
// a limit caused wraps py.ErrLimit, and one that the context caused wraps its cause.
func (t *Template) Render(thread *py.Thread, in Input) (out *Output, err error) {
	r := &renderer{Thread: thread, env: t.env, in: in, out: &buffer{traced: true}, line: 1, run: &run{tmpl: t}}
	thread.Lenient = in.Lenient
	defer func() {
		// One tenant's template must not be able to stop the program, even through a bug of ours.
		if bug := recover(); bug != nil {
			err = fmt.Errorf("%w: %v", errBug, bug)
		}
		if _, placed := err.(*Error); err != nil && !placed { //nolint:errorlint // a wrapped one has more to say
			err = &Error{r.run.tmpl.name, r.line, err}
		}
	}()
	err = py.Try(func() {
		py.Check(context.Cause(thread.Context()))
		r.template(t, &environment{})
		out = &Output{Text: r.out.text.String(), Prints: r.out.prints, name: t.name, marks: r.out.marks}
	})
	return out, err
}

var errBug = errors.New("internal error in the template engine")

// A NameError is the name of a variable that is used and has no value.
type NameError string

func (e NameError) Error() string { return "'" + string(e) + "' is undefined" }

// A SyntaxError says why a template cannot be read. It may quote the template.
type SyntaxError string

func (e SyntaxError) Error() string { return string(e) }

// An Error says where a template failed.
type Error struct {
	Template string
	Line     int
	Err      error
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %v", e.Template, e.Line, e.Err) }

func (e *Error) Unwrap() error { return e.Err }
