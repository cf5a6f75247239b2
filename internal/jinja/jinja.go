// Package jinja renders Jinja 3.1 templates as Python's sandboxed environment does, with strict undefined values and
// the "do" and "loopcontrols" extensions.
//
//	var env jinja.Env
//	tmpl, err := env.Parse("motd", "Hello, {{ name | title }}", jinja.Options{})
//	out, err := tmpl.Render(py.NewThread(ctx, py.Limits{}), jinja.Input{Vars: lookup})
//
// A template reaches nothing but what its Env and Input give it, and its thread bounds its time and memory. What is
// not implemented (translation, async) fails by name; docs/jinja.md has the list.
package jinja

import (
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
	name string
}

// Parse reads a template. The name is for errors and for the loader. Any error is an *Error.
func (e *Env) Parse(name, source string, o Options) (*Template, error) {
	return nil, errors.New("not yet")
}

// Name returns the name that the template was parsed under.
func (t *Template) Name() string { return t.name }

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
}

// Render runs the template on thread, which may have paid for other work already. Any error is an *Error; one that
// a limit caused wraps py.ErrLimit, and one that the context caused wraps its cause.
func (t *Template) Render(thread *py.Thread, in Input) (*Output, error) {
	return nil, errors.New("not yet")
}

// Output is the result of a render.
type Output struct {
	Text string
}

// Source returns the template and line that wrote the first thing other than blanks on a line of Text. Lines count
// from 1.
func (o *Output) Source(line int) (template string, sourceLine int) { return "", line }

// A Lookup is a chain of constant attributes and subscripts on a variable that the template does not set itself.
// Both grains.get('os') and grains['get']('os') are {Root: "grains", Path: ["get"], Called: true, Args: ["os"]}.
type Lookup struct {
	Line   int
	Root   string
	Path   []string
	Called bool
	Args   []any // the call's positional arguments, with nil for any that is not a constant
}

// Lookups returns every lookup in the template's text, whether a render would reach it or not.
func (t *Template) Lookups() []Lookup { return nil }

// An Error says where a template failed.
type Error struct {
	Template string
	Line     int
	Err      error
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %v", e.Template, e.Line, e.Err) }

func (e *Error) Unwrap() error { return e.Err }
