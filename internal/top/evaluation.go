package top

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"strait/internal/sls"
	"strait/internal/tree"
	"strait/internal/value"
)

// A need is what it takes to evaluate a top file. Each includes those before it.
type need int

const (
	needsNothing need = iota // but the minion's id and grains
	needsRun                 // the options or the pillar of the state run
	needsMinion              // what only the minion can do, such as cmd.run
)

// A trial is the result of loading one environment's top files without a state run.
type trial struct {
	need  need
	why   error // for needsMinion: the first thing that the master cannot do
	files []*file
	err   error // if it needs anything, this may be due only to the lack of that
}

// An evaluation is one request's pass over the state tops.
type evaluation struct {
	State
	Request
	ctx       context.Context //nolint:containedctx // it lasts for one call
	ownPillar func() (*value.Map, error)
	trials    map[string]*trial
	doubts    []error
}

func (s State) begin(ctx context.Context, req Request) *evaluation {
	e := &evaluation{State: s, Request: req, ctx: ctx, trials: map[string]*trial{}}
	e.ownPillar = func() (*value.Map, error) { return nil, nil }
	if req.OwnPillar != nil {
		e.ownPillar = sync.OnceValues(req.OwnPillar)
	}
	return e
}

func (e *evaluation) pillar() (*value.Map, error) {
	if e.NoRun {
		return e.ownPillar()
	}
	return e.Minion.Pillar, nil
}

func (req Request) files(env string) Files {
	if files := req.Snapshot.Env(env); files != nil && (req.MayUse == nil || req.MayUse(env)) {
		return Files{files}
	}
	return nil
}

// A view shows templates only the environments that a minion may see.
type view struct{ Request }

func (v view) Envs() []string                             { return v.Snapshot.Envs() }
func (v view) Lookup(env, path string) (*tree.File, bool) { return v.files(env).Lookup(path) }

func (e *evaluation) visible(env string) bool { return len(e.files(env)) > 0 }

// hidden reports whether env exists, but not for this minion. A section for one that does not exist at all is not
// hidden: as in Salt, it fails the highstate of each minion that it matches.
func (e *evaluation) hidden(env string) bool { return e.Snapshot.Env(env) != nil && !e.visible(env) }

func (e *evaluation) mayRead(env, path string) bool { return e.MayRead == nil || e.MayRead(env, path) }

func (e *evaluation) hasTop(env string) bool {
	_, found := Files{e.Snapshot.Env(env)}.Lookup(e.Settings.Path())
	return found && e.visible(env) && e.mayRead(env, e.Settings.Path())
}

// load returns the top files of env, and notes them in top.
func (e *evaluation) load(top *Top, env string, render func(env, path string) (*sls.Result, error)) ([]*file, error) {
	if !e.hasTop(env) {
		return nil, nil
	}
	return Tree{Settings: e.Settings, Groups: e.Groups, Files: e.files, Render: render}.load(top, env, true)
}

// need returns the greatest need among the minion's top files, since they are merged and so must be evaluated in one
// place.
func (e *evaluation) need() (most need) {
	for _, env := range e.Snapshot.Envs() {
		most = max(most, e.try(env).need)
	}
	return most
}

// try loads the top files of env with no options and no pillar, which is the way to find out what they read.
func (e *evaluation) try(env string) *trial {
	if t := e.trials[env]; t != nil {
		return t
	}
	t := &trial{}
	e.trials[env] = t
	t.files, t.err = e.load(&Top{}, env, func(env, path string) (*sls.Result, error) {
		r := e.render(e.input(env, path))
		t.need, t.why = max(t.need, r.need), cmp.Or(t.why, r.why)
		return r.Result, r.err
	})
	if errors.Is(t.err, errors.ErrUnsupported) {
		t.need, t.why = needsMinion, cmp.Or(t.why, firstUnsupported(t.err))
	}
	readsPillar := func(entry *Entry) bool { return entry.readsPillar && !e.hidden(entry.Env) }
	if slices.ContainsFunc(entriesOf(t.files), readsPillar) {
		t.need = max(t.need, needsRun)
	}
	switch t.need {
	case needsRun: // the run may take a branch that the trial did not
		if why := e.anyUnsupported(env); why != nil && e.checkHandover(env, why) == nil {
			t.need, t.why = needsMinion, why
		}
	case needsMinion:
		if err := e.checkHandover(env, t.why); err != nil {
			*t = trial{err: err}
		}
	}
	return t
}

func firstUnsupported(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			if errors.Is(err, errors.ErrUnsupported) {
				return firstUnsupported(err)
			}
		}
	}
	return err
}

func (e *evaluation) input(env, path string) *sls.Input {
	return &sls.Input{
		Files: view{e.Request}, SaltEnv: env, Path: path, Lines: true,
		ID: e.Minion.ID, Grains: e.Minion.Grains, Groups: e.Groups, Mine: e.Mine,
	}
}

// A rendering is one render of a file, and what that turned out to need.
type rendering struct {
	*sls.Result
	err   error
	reads []sls.Read
	need  need
	why   error
}

func (e *evaluation) render(in *sls.Input) (r rendering) {
	in.Functions = e.functions(in, &r)
	r.Result, r.err = e.Renderer.Render(e.ctx, in)
	at := Place{Env: in.SaltEnv, Path: in.Path}
	if fault, ok := errors.AsType[*sls.Error](r.err); ok {
		r.reads, r.err = sls.ReadsOf(r.err), &Error{Place{in.SaltEnv, fault.File, fault.Line}, fault.Err}
	} else if r.err == nil {
		r.reads = r.Reads
	}
	if slices.ContainsFunc(r.reads, func(read sls.Read) bool { return read.Kind == sls.Pillar || isRunOption(read) }) {
		r.need = needsRun
	}
	lacked := slices.IndexFunc(r.reads, func(read sls.Read) bool { return read.Kind == sls.Function })
	switch {
	case errors.Is(r.err, errors.ErrUnsupported):
		r.why = r.err
	case lacked >= 0:
		r.why = &Error{at, unsupported("only the minion knows whether it has " + r.reads[lacked].Key)}
	case r.err == nil && r.Carry(&sls.Input{}):
		r.why = &Error{at, unsupported("the template changes grains, pillar or opts, which the minion's states would see")}
	}
	if r.why != nil {
		r.need = needsMinion
	}
	return r
}

func isRunOption(read sls.Read) bool {
	return read.Kind == sls.Opt && read.Key != "id" && read.Key != "grains"
}

// functions returns the minion's functions that only query the master, and so can be answered here.
func (e *evaluation) functions(in *sls.Input, r *rendering) map[string]sls.Func {
	if e.List == nil {
		return nil
	}
	list := func(args []any, named *value.Map) ([]string, error) {
		env := named.Get("saltenv")
		if len(args) > 0 {
			env = args[0]
		}
		if !value.Truth(env) {
			r.need = needsRun
			env = cmp.Or(in.Opts.Get("saltenv"), any("base"))
		}
		return e.List(value.Str(env))
	}
	return map[string]sls.Func{"cp.list_states": func(args []any, named *value.Map) (any, error) {
		paths, err := list(args, named)
		return value.List(namesOf(paths)), err
	}}
}

// renderForRun renders a file with the run's options and pillar, if it reads them.
func (e *evaluation) renderForRun(env, path string) (*sls.Result, error) {
	in := e.input(env, path)
	in.Opts = e.Opts
	r := e.render(in)
	if slices.ContainsFunc(r.reads, func(read sls.Read) bool { return read.Kind == sls.Pillar }) {
		var err error
		if in.Pillar, err = e.pillar(); err != nil {
			return nil, err
		}
		r = e.render(in)
		if err := e.checkFallbacks(in, r.reads); err != nil {
			return nil, err
		}
	}
	unknown := slices.IndexFunc(r.reads, func(read sls.Read) bool { return isRunOption(read) && !e.Opts.Has(read.Key) })
	if e.NoRun && unknown >= 0 {
		e.doubts = append(e.doubts, errorAt(Place{Env: env, Path: path},
			"the top reads the minion's option %q, which the master learns only during a state run; here it counts as unset",
			cmp.Or(r.reads[unknown].Key, "*")))
		if r.err != nil {
			return &sls.Result{}, nil
		}
	}
	if r.why != nil {
		return nil, cmp.Or(e.checkHandover(env, r.why), r.why)
	}
	return r.Result, r.err
}

// checkFallbacks refuses a render in which config.get, finding no trusted grain of some name, went on to a value that
// the minion has put in its pillar.
func (e *evaluation) checkFallbacks(in *sls.Input, reads []sls.Read) error {
	for _, name := range e.Trusted {
		read := func(kind sls.Kind) bool { return slices.Contains(reads, sls.Read{Kind: kind, Key: name}) }
		if !read(sls.Opt) || !read(sls.Pillar) || in.Grains.Has(name) {
			continue
		}
		fallbacks := func(pillar *value.Map) any { return []any{pillar.Get(name), pillar.Map("master").Get(name)} }
		if value.Equal(fallbacks(in.Pillar), fallbacks(nil)) {
			continue
		}
		own, err := e.ownPillar()
		if err != nil || !value.Equal(fallbacks(in.Pillar), fallbacks(own)) {
			return &Error{Place{Env: in.SaltEnv, Path: in.Path}, unsupported("config.get would take the run's pillar for the trusted grain " + name)}
		}
	}
	return nil
}
