package sls

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"sync"

	"strait/internal/jinja"
	"strait/internal/jinja/py"
	"strait/internal/jinja/syntax"
	"strait/internal/notimplemented"
	"strait/internal/sls/pure"
	"strait/internal/tree"
	"strait/internal/value"
)

// templateGrowth is about how much larger a parsed template is than its text.
const templateGrowth = 12

// environment returns what Salt adds to Jinja.
var environment func() *jinja.Env

func init() { // a template can render another, so the tables refer to themselves
	environment = sync.OnceValue(newEnvironment)
	functions = sync.OnceValue(newFunctions)
}

func newEnvironment() *jinja.Env {
	env := &jinja.Env{
		Filters:  pure.Filters(),
		Tests:    pure.Tests(),
		Globals:  pure.Globals(),
		Finalize: pure.Printable,
		Tags:     map[string]syntax.Tag{"profile": {Kind: syntax.LabelTag, End: "endprofile"}},
	}
	for _, format := range []string{"yaml", "json", "text"} {
		name := "load_" + format
		env.Tags[name] = syntax.Tag{Kind: syntax.CaptureTag, Filter: name, End: "endload"}
		env.Tags["import_"+format] = syntax.Tag{Kind: syntax.ImportTag, Filter: name}
		env.Filters[name] = hosted(name+"(value)", func(r *run, a py.Args) any { return r.load(format, a.At(0)) })
	}
	env.Globals["ifelse"] = functions()["match.ifelse"]
	env.Globals["salt"] = &module{}
	return env
}

func (r *run) jinja(d *document, text string) {
	tmpl, env := r.parse(d, text)
	vars := r.variables(d)
	dir := vars.Text("tpldir")
	out, err := tmpl.Render(r.t, jinja.Input{
		Lenient: r.cfg.AllowUndefined,
		Trace:   r.trace,
		Vars:    func(name string) (any, bool) { return r.variable(name, vars) },
		Load: func(name, _ string) (tmpl *jinja.Template, globals map[string]any, err error) {
			return r.imported(name, &dir, env)
		},
	})
	d.check(err)
	if d.output, d.data = out, out.Text; strings.HasSuffix(text, "\n") {
		d.data = out.Text + "\n" // Jinja drops it, and Salt puts it back
	}
}

// parse returns the document's template, and the settings for it and its imports.
func (r *run) parse(d *document, text string) (*jinja.Template, JinjaEnv) {
	env := r.cfg.jinjaEnv(d.sls)
	text = d.takeSettings(text, &env)
	key := templateKey("main", d.name, env)
	var id string
	if d.file == nil { // a template may have made the text
		key, id = append(key, text...), r.in.ID
	}
	tmpl, err := shared(&r.cache, templateOf{d.file}, key, id, func() (*jinja.Template, int, error) {
		tmpl, err := environment().Parse(d.name, text, jinja.Options(env))
		return tmpl, len(text) * templateGrowth, err
	})
	d.check(err)
	return tmpl, env
}

// templateOf is the ref of a parsed template in the cache.
type templateOf struct{ file *tree.File }

func templateKey(role, name string, env JinjaEnv) []byte {
	key := value.AppendCacheText([]byte(role), name)
	if env != (JinjaEnv{}) {
		key = fmt.Appendf(key, "%#v", env)
	}
	return append(key, 0)
}

func (d *document) check(err error) {
	if err != nil {
		e := located(err, d.name)
		py.Check(&Error{e.File, d.inFile(e.File, e.Line).line, e.Err})
	}
}

// takeSettings applies a "#jinja2:" line, first or after the renderers, and returns the text without it. As in Salt,
// one that does not hold a JSON object is only a comment.
func (d *document) takeSettings(text string, env *JinjaEnv) string {
	start, line := 0, 1
	if first := shebang(text); first != "" {
		start, line = min(len(first)+1, len(text)), 2
	}
	header, rest, _ := strings.Cut(text[start:], "\n")
	settings, ok := strings.CutPrefix(header, "#jinja2:")
	if !ok || !strings.HasPrefix(strings.TrimSpace(settings), "{") || !json.Valid([]byte(settings)) {
		return text
	}
	if err := json.Unmarshal([]byte(settings), env); err != nil {
		py.Check(&Error{d.name, line, fmt.Errorf("bad #jinja2 line: %w", err)})
	}
	d.header = line
	return text[:start] + rest
}

// imported loads a template for another. Salt resolves "./" and "../" in the folder of the last template that was
// loaded without them, whichever one is asking, and dir follows that.
func (r *run) imported(name string, dir *string, env JinjaEnv) (*jinja.Template, map[string]any, error) {
	if path.IsAbs(name) {
		return nil, nil, notimplemented.Errorf("cannot import %q: a template reads only its own tree, by paths without a leading slash", name)
	}
	full := path.Clean(name)
	dotted := *dir
	if first, _, _ := strings.Cut(name, "/"); first == "." || first == ".." {
		full = path.Join(*dir, name)
	} else {
		dotted, _ = path.Split(name)
		dotted = strings.TrimRight(dotted, "/")
		*dir = cmp.Or(dotted, ".")
	}
	globals := map[string]any{"tplfile": name, "tpldir": *dir, "tpldot": strings.ReplaceAll(dotted, "/", ".")}
	r.probe(probe{Read: Read{Kind: Import, Key: full}})
	file := r.in.file(r.in.SaltEnv, full)
	if file == nil {
		return nil, globals, fmt.Errorf("%s: %w", full, missing(r.in.SaltEnv))
	}
	r.t.Alloc(int(file.Size()))
	tmpl, err := shared(&r.cache, templateOf{file}, templateKey("import", full, env), "", func() (tmpl *jinja.Template, size int, err error) {
		err = py.Try(func() { tmpl = py.Must(environment().Parse(full, r.text(py.Must(file.Bytes())), jinja.Options(env))) })
		return tmpl, int(file.Size()) * templateGrowth, err
	})
	return tmpl, globals, err
}

// load is the filter behind import_yaml, load_yaml and their kin.
func (r *run) load(format string, v any) any {
	if _, isModule := v.(py.Printer); isModule {
		v = r.t.Str(v)
	}
	if format == "text" || py.IsUndefined(v) {
		return v
	}
	parse, text := r.loadJSON, pure.Data(v)
	if format == "yaml" {
		parse = r.loadYAML
	}
	r.t.Alloc(len(text))
	data, err := parse(text)
	if err != nil {
		py.Raise("cannot load %s: %w", strings.ToUpper(format), err)
	}
	r.checkLoaded(text, data, parse)
	if format == "yaml" && strings.Contains(text, "!binary") {
		data = r.decoded(data)
	}
	return r.t.FromValue(data)
}

// decoded turns the bytes in v into text, as Salt does with what load_yaml gives.
func (r *run) decoded(v any) any {
	return value.MapScalars(v, func(v any, _ []any) any {
		if data, ok := v.([]byte); ok {
			r.t.Alloc(len(data))
			return pure.UTF8(data)
		}
		return v
	})
}
