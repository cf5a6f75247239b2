package sls

import (
	"cmp"
	"path"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/value"
)

// variables returns the document's variables, except for grains, pillar and opts; see [lent].
func (r *run) variables(d *document) *value.Map {
	// Salt takes the folder from the name that the file was asked for by, so a top file has none.
	file := path.Base(d.name)
	if d.sls != "" {
		file = d.name
	}
	dir, _ := path.Split(file)
	dir = strings.TrimSuffix(dir, "/")
	with := func(separator string) string { return strings.ReplaceAll(dir, "/", separator) }
	vars := value.MapOf("saltenv", r.in.SaltEnv, "sls", d.sls,
		"slspath", dir, "sls_path", with("_"), "slsdotpath", with("."), "slscolonpath", with(":"),
		"tplpath", d.name, "tplfile", file, "tpldir", cmp.Or(dir, "."), "tpldot", with("."))
	if r.file != nil {
		vars.Set("tplpath", r.file.Origin())
	}
	vars.Update(d.vars)
	return vars
}

func (r *run) variable(name string, vars *value.Map) (any, bool) {
	if v, ok := vars.Lookup(name); ok {
		return r.t.FromValue(v), true
	}
	switch name {
	case "grains":
		return r.dict(Grain), true
	case "pillar":
		return r.dict(Pillar), true
	case "opts":
		return r.dict(Opt), true
	case "proxy":
		return r.t.NewDict(), true
	}
	return nil, false
}

// lent is grains, pillar or opts, as lent to a template.
type lent struct {
	*py.Watch     // nil until it is wanted
	noted     int // how many of its keys are among the probes
}

func (r *run) dict(kind Kind) *py.Dict {
	l, source := &r.grains, r.in.Grains
	switch {
	case kind == Pillar:
		l, source = &r.pillar, r.in.Pillar
	case kind == Opt && r.opts.Watch != nil:
		l = &r.opts
	case kind == Opt:
		l, source = &r.opts, r.in.opts()
	}
	if l.Watch == nil {
		if l.Watch = py.NewWatch(source); kind == Opt {
			l.Missing = r.in.Master.refuseUnknown
		}
	}
	return l.Dict
}

// probe notes that the result depends on the answer to p, after all that has been read until now.
func (r *run) probe(p probe) {
	r.noteReads()
	r.note(p)
}

func (r *run) noteReads() {
	r.noteKeys(Grain, &r.grains)
	r.noteKeys(Opt, &r.opts)
	r.noteKeys(Pillar, &r.pillar)
}

func (r *run) noteKeys(kind Kind, l *lent) {
	if l.Watch == nil {
		return
	}
	for ; l.noted < len(l.Keys); l.noted++ {
		r.note(probe{Read: Read{Kind: kind, Key: value.Str(l.Keys[l.noted])}})
	}
	if l.Whole {
		r.note(probe{Read: Read{Kind: kind, Whole: true}})
	}
}

func (r *run) note(p probe) {
	if !r.probed[p] {
		if r.t.Alloc(nodeSize + len(p.Key)); p.target != nil {
			r.t.Alloc(p.target.Size())
		}
		r.probed[p] = true
		r.probes = append(r.probes, p)
	}
}

// changes returns those of grains, pillar and opts that the template has changed, with the changed copies of grains, or nil.
func (r *run) changes(copies *value.Map) *Input {
	grains, pillar, opts := r.changed(r.grains), r.changed(r.pillar), r.changed(r.opts)
	if cmp.Or(grains, pillar, opts, copies) == nil {
		return nil
	}
	return &Input{Grains: grains, Pillar: pillar, Opts: opts, copies: copies}
}

func (r *run) changed(l lent) *value.Map {
	if l.Watch == nil || !l.Changed(r.t) {
		return nil
	}
	m, _ := r.t.ToValue(l.Dict).(*value.Map)
	return m
}
