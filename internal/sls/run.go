package sls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"strait/internal/jinja"
	"strait/internal/jinja/py"
	"strait/internal/notimplemented"
	"strait/internal/textfile"
	"strait/internal/tree"
	"strait/internal/value"
	"strait/internal/yaml"
)

const (
	bytesPerNode  = 32  // the price of each value that is parsed from YAML or JSON
	minSharedYAML = 512 // a shorter text is not worth its place in the cache
)

// ErrBadYAML is wrapped by the error of a file that does not parse, once its template has run.
var ErrBadYAML = errors.New("bad YAML")

// A run is one render. Its methods fail by raising, as everything on a py.Thread does.
type run struct {
	*Renderer
	t    *py.Thread
	in   Input
	file *tree.File // nil for a text
	core *core

	grains, pillar, opts lent
	copies               *py.Dict // see grainsForFunctions
	probes               []probe  // in the order they were made
	probed               map[probe]bool
	layout               []byte // see cache.remember
	logged               int
	trace                *jinja.Trace // nil without Input.CheckPrints
}

func (r *Renderer) newRun(ctx context.Context, in Input, file *tree.File) *run {
	t := py.NewThread(ctx, py.Limits{Steps: r.cfg.MaxSteps, Bytes: int(r.cfg.MaxBytes)})
	run := &run{Renderer: r, t: t, in: in, file: file, probed: map[probe]bool{}}
	t.Host = run
	if in.CheckPrints != nil {
		run.trace, t.Unrepeatable = &jinja.Trace{}, true
	}
	return run
}

func (r *run) render() (*Result, error) {
	result := &Result{path: r.in.Path}
	err := py.Try(func() {
		d := &document{name: r.in.Path, file: r.file, sls: r.in.SLS, vars: r.in.Defaults, data: r.source()}
		r.pipe(d, r.defaultPipeline())
		if result.Data = d.data; r.in.Lines {
			r.locate(result, d)
		}
		r.noteReads()
		result.changed = r.changes(r.noteCopies(result))
	})
	if err != nil {
		return nil, located(err, r.in.Path)
	}
	for _, p := range r.probes {
		result.Reads = append(result.Reads, p.detached().Read)
	}
	result.Anchors, result.size = survey(result.Data)
	result.Repeatable = !r.t.Unrepeatable && result.changed == nil
	return result, nil
}

// located returns the error of the innermost place that err names.
func located(err error, file string) *Error {
	result := &Error{File: file, Err: err}
	for ; err != nil; err = errors.Unwrap(err) {
		switch e := err.(type) { //nolint:errorlint // the loop unwraps
		case *Error:
			result = e
		case *jinja.Error:
			result = &Error{e.Template, e.Line, e.Err}
		}
	}
	return result
}

func (r *run) source() string {
	if r.file == nil {
		return r.text(r.in.Text)
	}
	return r.read(r.file)
}

// textOf is the ref of a file's text in the cache.
type textOf struct{ file *tree.File }

// read remembers a small file's text, since a template that reads a minion's grains is rendered again for each minion.
func (r *run) read(file *tree.File) string {
	r.t.Alloc(int(file.Size()))
	if file.Size() > largeSize {
		return r.text(py.Must(file.Bytes()))
	}
	return py.Must(shared(&r.cache, textOf{file}, nil, "", func() (string, int, error) {
		data, err := file.Bytes()
		return r.text(data), len(data), err
	}))
}

// text gives a file the form that it would have in UTF-8, without a BOM or Windows' line ends.
func (r *run) text(data []byte) string {
	return strings.ReplaceAll(string(textfile.Decode(data)), "\r\n", "\n")
}

func missing(env string) error { return fmt.Errorf("%w in the environment %q", fs.ErrNotExist, env) }

func (r *run) defaultPipeline() string { return cmp.Or(r.in.Pipeline, r.pipeline()) }

// A document is a file on its way through a pipeline.
type document struct {
	name, sls string
	file      *tree.File // nil unless data is still the text of this file
	vars      *value.Map

	data   any           // a string until it is parsed
	parsed string        // the text that data was parsed from
	output *jinja.Output // if that came from a template
	header int           // the line that the template's settings were taken out of, or 0
}

// splitPipeline returns the renderers that a line names, each with its options.
func splitPipeline(line string) []string {
	line = strings.TrimSpace(line)
	format, template, _ := strings.Cut(line, "_")
	if slices.Contains([]string{"yaml", "json", "yamlex"}, format) && slices.Contains([]string{"jinja", "mako", "wempy"}, template) {
		return []string{template, format} // the spelling of Salt's first years
	}
	stages := strings.Split(line, "|")
	for i := range stages {
		stages[i] = strings.TrimSpace(stages[i])
	}
	return stages
}

// parsePipeline returns the names of the renderers, which must all be native.
func parsePipeline(line string) ([]string, error) {
	var stages []string
	for _, stage := range splitPipeline(line) {
		name, option, _ := strings.Cut(stage, " ")
		if !slices.Contains([]string{"jinja", "yaml", "json", "gpg"}, name) {
			return nil, py.Unsupported("the renderer %q is not supported; there are jinja, yaml, json and gpg", name)
		}
		if option = strings.TrimSpace(option); name == "jinja" && option != "" && option != "-s" {
			return nil, fmt.Errorf("the renderer jinja has no option %q", option)
		}
		stages = append(stages, name)
	}
	return stages, nil
}

// shebang returns the first line of text if it names renderers.
func shebang(text string) string {
	if !strings.HasPrefix(text, "#!") || strings.HasPrefix(text, "#!/") {
		return ""
	}
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// stages returns the renderers of a document that has not been through any.
func (r *run) stages(d *document, fallback string) []string {
	line := shebang(value.Str(d.data))
	if line == "" {
		line = "#!" + fallback
	}
	stages, err := parsePipeline(line[2:])
	if i := slices.IndexFunc(stages, r.in.Python.hasRenderer); i >= 0 {
		err = py.Unsupported("the tenant has its own renderer %q", stages[i])
	}
	if err != nil {
		py.Check(&Error{d.name, 1, err})
	}
	return stages
}

func (r *run) pipe(d *document, fallback string) {
	if strings.TrimSpace(value.Str(d.data)) == "" {
		d.data = &value.Map{}
		return
	}
	r.apply(d, r.stages(d, fallback))
}

func (r *run) apply(d *document, stages []string) {
	for _, stage := range stages {
		r.checkStage(d, stage)
		text, isText := d.data.(string)
		switch {
		case stage == "gpg":
			d.data = r.decrypt(d)
		case !isText:
			py.Check(&Error{d.name, 1, fmt.Errorf("the renderer %s needs text, but the one before it gives data", stage)})
		case stage == "jinja":
			r.jinja(d, text)
		case stage == "yaml":
			data, err := r.loadYAML(text)
			if e, ok := errors.AsType[*yaml.Error](err); ok && notimplemented.Is(e) {
				py.Check(d.errorAt(e.Line, notimplemented.Errorf("bad YAML: %s", e.Message)))
			} else if ok {
				py.Check(d.errorAt(e.Line, fmt.Errorf("%w: %s", ErrBadYAML, e.Message)))
			}
			if d.parsed, d.data = text, data; !value.Truth(data) {
				d.data = &value.Map{}
			}
		case stage == "json":
			r.json(d, text)
		}
		r.checkParsed(d, stage, text)
		d.file = nil
	}
}

// loadYAML parses each text once, since many minions import the same one or render to it. A cached parse is charged
// like a new one, so that whether a render meets its limits does not depend on earlier renders.
func (r *run) loadYAML(text string) (any, error) {
	data := []byte(text)
	r.t.AllocEach(yaml.Nodes(data), bytesPerNode)
	if len(text) < minSharedYAML {
		return yaml.Load(data)
	}
	v, err := shared(&r.cache, yamlPart, data, r.in.ID, func() (any, int, error) {
		v, err := yaml.Load([]byte(text))
		return v, sizeOf(v), err
	})
	return v, err
}

func (r *run) json(d *document, text string) {
	if strings.HasPrefix(text, "#!") {
		_, rest, _ := strings.Cut(text, "\n")
		text = "\n" + rest
	}
	if d.parsed, d.data = text, (&value.Map{}); strings.TrimSpace(text) == "" {
		return
	}
	var err error
	d.data, err = r.loadJSON(text)
	if fault, ok := errors.AsType[*value.JSONError](err); ok {
		err = d.errorAt(fault.Line, fault.Err)
	}
	py.Check(err)
}

func (r *run) loadJSON(text string) (any, error) {
	data := []byte(text)
	r.t.AllocEach(yaml.Nodes(data), bytesPerNode)
	return value.ParseJSON(data)
}

func (d *document) errorAt(line int, err error) *Error {
	at := d.origin(line)
	return &Error{at.file, at.line, err}
}

// origin returns where a line of the document's text was written.
func (d *document) origin(line int) origin {
	if d.output == nil || line == 0 {
		return origin{d.name, line}
	}
	file, line := d.output.Source(line)
	return d.inFile(cmp.Or(file, d.name), line)
}

// inFile counts the line of settings that the template was parsed without.
func (d *document) inFile(file string, line int) origin {
	if file == d.name && 0 < d.header && d.header <= line {
		line++
	}
	return origin{file, line}
}

// lines parses the document again, since few renders need them. JSON is near enough to YAML, and where it is not, an
// error names only the file.
func (d *document) lines() *yaml.Lines {
	_, lines, _ := yaml.LoadLines([]byte(d.parsed))
	return lines
}

func (r *run) locate(result *Result, d *document) {
	result.lines, r.layout = d.lines(), value.AppendCacheText(nil, d.parsed)
	if d.output == nil {
		return
	}
	count := strings.Count(d.parsed, "\n") + 1
	r.t.AllocEach(count, bytesPerNode)
	for line := range count {
		at := d.origin(line + 1)
		if line == 0 || at.file != result.origins[line-1].file {
			r.layout = value.AppendCacheKey(r.layout, at.file)
		}
		result.origins, r.layout = append(result.origins, at), value.AppendCacheKey(r.layout, int64(at.line))
	}
}
