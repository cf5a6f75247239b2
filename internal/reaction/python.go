package reaction

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"strait/internal/jinja"
	"strait/internal/pyworker"
	"strait/internal/sls"
	"strait/internal/tree"
	"strait/internal/value"
	"strait/internal/yaml"
)

// An Answer serves Python's calls to the master.
type Answer = func(ctx context.Context, name string, args *value.Map) (any, error)

// uncheckable are the renderers that Python may not run for a reactor, since nothing would keep an event's text from
// adding to their result.
var uncheckable = []string{"mako", "wempy", "genshi", "cheetah", "stateconf", "yaml", "yamlex", "json", "jinja"}

// python returns how a file reaches the worker, or nil if the tenant has none.
func (r *Renderer) python(file string, event Event) (*sls.Python, error) {
	if !r.Python.Enabled() {
		return nil, nil
	}
	modules, errModules := r.Python.OwnModules("modules")
	renderers, errRenderers := r.Python.OwnModules("renderers")
	if err := errors.Join(errModules, errRenderers); err != nil {
		return nil, fmt.Errorf("%w: %s", ErrUnavailable, tree.SafeText(err))
	}
	run := func(ctx context.Context, in *sls.Input, work sls.PythonWork) (*sls.PythonOutput, error) {
		for _, renderer := range work.Renderers {
			name, _, _ := strings.Cut(renderer, " ")
			if slices.Contains(uncheckable, name) && (name != "jinja" || len(work.Renderers) > 1) {
				return nil, fmt.Errorf("%w; a reactor cannot use %s in Python, where an event's text could add to the result", work.Need, name)
			}
		}
		call := pyworker.Call{Handler: "events.render", Timeout: work.Timeout, Args: value.MapOf(
			"renderers", work.Renderers, "text", work.Text, "saltenv", in.SaltEnv, "path", in.Path, "tag", event.Tag, "data", event.Data,
		)}
		if event.Answer != nil {
			call.Answer = event.Answer(file)
		}
		answer, err := r.Python.Call(ctx, call)
		if raised, ok := errors.AsType[*pyworker.Error](err); ok {
			message, _, _ := strings.Cut(raised.Message, "\n") // Salt adds a traceback, and the template's text
			return nil, &sls.Error{File: in.Path, Line: raised.Line, Err: fmt.Errorf("%s: %s", raised.Type, message)}
		} else if err != nil {
			return nil, &sls.Error{File: in.Path, Err: err}
		}
		return readOutput(answer)
	}
	return &sls.Python{Modules: modules, Renderers: renderers, Run: run}, nil
}

// readOutput reads the worker's answer, and checks the texts that the template has parsed by itself.
func readOutput(answer any) (*sls.PythonOutput, error) {
	fields, _ := answer.(*value.Map)
	for _, item := range fields.List("loaded") {
		loaded, _ := item.(*value.Map)
		load := func(text string) (any, error) { return yaml.Load([]byte(text)) }
		if loaded.Text("format") == "json" {
			load = func(text string) (any, error) { return value.ParseJSON([]byte(text)) }
		}
		prints, errPrints := readPrints(loaded)
		data, errLoad := load(loaded.Text("data"))
		if err := errors.Join(errPrints, errLoad); err != nil {
			return nil, err
		}
		if err := checkText(loaded.Text("data"), prints, data, load); err != nil {
			return nil, err
		}
	}
	prints, err := readPrints(fields)
	return &sls.PythonOutput{Data: fields.Get("data"), Prints: prints}, err
}

func readPrints(fields *value.Map) (prints []jinja.Print, _ error) {
	end := 0
	for _, item := range fields.List("prints") {
		m, _ := item.(*value.Map)
		p := jinja.Print{Start: int(m.Int("start")), End: int(m.Int("end")), Encoded: m.Text("encoded"), Data: m.Get("data")}
		if p.Start < end || p.End < p.Start || p.End > len(fields.Text("data")) {
			return nil, errors.New("the worker's account of what the template printed does not fit its text")
		}
		prints, end = append(prints, p), p.End
	}
	return prints, nil
}
