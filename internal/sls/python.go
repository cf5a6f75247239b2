package sls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"strait/internal/jinja"
	"strait/internal/jinja/py"
	"strait/internal/notimplemented"
	"strait/internal/signature"
	"strait/internal/value"
)

// Python is how a render reaches Salt's own Python, for a file that needs what this package lacks.
type Python struct {
	// Modules and Renderers name the tenant's own, which replace any of the same name here.
	Modules, Renderers []string
	// Run passes a text through renderers. The caller holds no core meanwhile. An [*Error] says where it failed.
	Run func(ctx context.Context, in *Input, work PythonWork) (*PythonOutput, error)
}

// PythonWork is the part of a file's pipeline that Python runs.
type PythonWork struct {
	Need      *Error   // the first thing in the file that needs Python
	Renderers []string // with their options, as in "jinja -s"
	Text      string
	Timeout   time.Duration // render_timeout, if that is set
}

// PythonOutput is what the last of those renderers gave.
type PythonOutput struct {
	Data           any
	Prints         []jinja.Print // in Data, for Input.CheckPrints
	Aggregates     [][]any       // see [Result]
	Grains, Pillar *value.Map    // nil unless Python changed them
}

// NeedsPython reports whether a render failed at something that Salt may have, and this package lacks.
func NeedsPython(err error) bool {
	call, isCall := errors.AsType[*signature.Error](err)
	return notimplemented.Is(err) || isCall && (call.Problem == signature.Unknown || call.Problem == signature.TooMany)
}

// WithPythonHint says how to turn Python on, if that might mend err.
func WithPythonHint(err error) error {
	if !NeedsPython(err) {
		return err
	}
	return fmt.Errorf(`%w. To have Salt's Python do this, the host sets python = "sandbox" or "host" for the tenant`, err)
}

// replaces reports whether the tenant has its own module for a function. It may be called on nil.
func (p *Python) replaces(function string) bool {
	module, _, _ := strings.Cut(function, ".")
	return p != nil && slices.Contains(p.Modules, module)
}

func (p *Python) hasRenderer(name string) bool { return p != nil && slices.Contains(p.Renderers, name) }

// appendKey appends what a native render depends on of p, which may be nil.
func (p *Python) appendKey(b []byte) []byte {
	if p == nil {
		return append(b, 0)
	}
	for _, names := range [...][]string{p.Modules, p.Renderers} {
		b = append(b, 1)
		for _, name := range names {
			b = value.AppendCacheText(append(b, 2), name)
		}
	}
	return b
}

// rememberNeed remembers that a file needs Python, for the inputs that its render had read. Minions that take another
// branch of the template stay native.
func (r *run) rememberNeed(in *Input, failure error) {
	if in.Python == nil || !NeedsPython(failure) || r.t.Unrepeatable {
		return
	}
	need := located(failure, in.Path)
	r.cache.remember(r.file, in, r.probes, &Result{path: in.Path, need: need}, []byte(need.Error()))
}

// withPython renders a file that needs Python. The renderers yaml, json and gpg at the end of its pipeline stay native,
// so a long key or a secret is read in the same way in every file.
func (r *Renderer) withPython(ctx context.Context, in *Input, need *Error) (*Result, error) {
	file, err := in.source()
	if err != nil {
		return nil, err
	}
	var source string
	if err := py.Try(func() { source = r.newRun(ctx, *in, file).source() }); err != nil {
		return nil, located(err, in.Path)
	}
	renderers := splitPipeline(cmp.Or(strings.TrimPrefix(shebang(source), "#!"), in.Pipeline, r.pipeline()))
	split := len(renderers)
	for split > 0 && slices.Contains([]string{"yaml", "json", "gpg"}, renderers[split-1]) && !in.Python.hasRenderer(renderers[split-1]) {
		split--
	}

	out, timeout := &PythonOutput{Data: source}, time.Duration(r.cfg.Timeout)
	if split > 0 {
		if out, err = in.Python.Run(ctx, in, PythonWork{need, renderers[:split], source, timeout}); err != nil {
			return nil, err
		}
	}
	result, err := r.finishNatively(ctx, in, source, out, renderers[split:])
	if text, isText := out.Data.(string); isText && NeedsPython(err) { // such as a tag that only PyYAML has
		var parsed *PythonOutput
		if parsed, err = in.Python.Run(ctx, in, PythonWork{need, renderers[split:], text, timeout}); err == nil {
			result = &Result{path: in.Path, Data: parsed.Data}
		}
	}
	if err != nil {
		return nil, err
	}
	result.Reads, result.Aggregates = []Read{{Kind: Pillar, Whole: true}}, out.Aggregates
	result.Anchors, result.size = survey(result.Data)
	if out.Grains != nil || out.Pillar != nil {
		result.changed = &Input{Grains: out.Grains, Pillar: out.Pillar}
	}
	return result, nil
}

// finishNatively passes what Python made of source through the remaining renderers.
func (r *Renderer) finishNatively(ctx context.Context, in *Input, source string, out *PythonOutput, renderers []string) (*Result, error) {
	result := &Result{path: in.Path, Data: out.Data}
	if len(renderers) == 0 {
		return result, nil
	}
	core := r.coreFor(in)
	if err := core.take(ctx); err != nil {
		return nil, &Error{File: in.Path, Err: err}
	}
	defer core.release()
	ctx, cancel := r.withTimeout(ctx)
	defer cancel()

	run, d := r.newRun(ctx, *in, nil), &document{name: in.Path, sls: in.SLS, data: out.Data}
	text, _ := out.Data.(string)
	if out.Prints != nil {
		d.output = &jinja.Output{Text: text, Prints: out.Prints}
	}
	err := py.Try(func() { run.apply(d, renderers) })
	if err != nil {
		failure := located(err, in.Path)
		if lines := sourceLines(source, text); 0 < failure.Line && failure.Line <= len(lines) {
			failure = &Error{in.Path, lines[failure.Line-1], fmt.Errorf("%w (line %d of the rendered text)", failure.Err, failure.Line)}
		}
		return nil, failure
	}
	if result.Data = d.data; in.Lines {
		result.lines = d.lines()
		for _, line := range sourceLines(source, text) {
			result.origins = append(result.origins, origin{in.Path, line})
		}
	}
	return result, nil
}

// sourceLines returns, for each line of a rendered text, the only line of source that is the same, or else 0. Python's
// templates do not say where their output came from.
func sourceLines(source, rendered string) (lines []int) {
	found := map[string]int{}
	for i, line := range strings.Split(source, "\n") {
		if _, repeated := found[line]; repeated {
			found[line] = 0
		} else {
			found[line] = i + 1
		}
	}
	for line := range strings.SplitSeq(rendered, "\n") {
		lines = append(lines, found[line])
	}
	return lines
}
