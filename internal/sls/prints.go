package sls

import (
	"errors"

	"strait/internal/jinja"
	"strait/internal/jinja/py"
)

// A PrintCheck may refuse data that load has parsed from a template's output, in which expressions printed some parts.
type PrintCheck func(text string, prints []jinja.Print, data any, load func(string) (any, error)) error

// checkStage refuses a renderer after which the prints in a template's output could not be checked.
func (r *run) checkStage(d *document, stage string) {
	if _, isText := d.data.(string); r.in.CheckPrints != nil && d.output != nil && isText && stage != "yaml" && stage != "json" {
		py.Check(&Error{d.name, 1, errors.New("here only yaml or json may come straight after jinja")})
	}
}

// checkParsed checks a document that a stage has just parsed from text.
func (r *run) checkParsed(d *document, stage, text string) {
	if r.in.CheckPrints == nil || d.output == nil || stage != "yaml" && stage != "json" {
		return
	}
	load := r.loadYAML
	if stage == "json" {
		load = r.loadJSON
	}
	if err := r.in.CheckPrints(text, d.output.Prints, d.data, load); err != nil {
		py.Check(&Error{File: d.name, Err: err})
	}
}

// checkLoaded checks what load_yaml or load_json has made of a block's text.
func (r *run) checkLoaded(text string, data any, load func(string) (any, error)) {
	if r.trace == nil {
		return
	}
	if prints, captured := r.trace.Of(text); captured {
		py.Check(r.in.CheckPrints(text, prints, data, load))
	}
}
