package top

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"strait/internal/sls"
	"strait/internal/target"
	"strait/internal/tree"
	"strait/internal/value"
)

// State evaluates state tops on the master, so that a minion learns only of its own matches.
type State struct {
	Settings Settings
	Renderer *sls.Renderer
	Opts     *value.Map // for templates to read in opts; nothing secret
}

// A Request is the minion that a state top is evaluated for.
type Request struct {
	Minion   target.Minion
	Groups   *target.Groups
	Snapshot *tree.Snapshot
	MayUse   func(env string) bool // false hides an environment; nil hides none
	Mine     sls.MineFunc

	// Pillar, if not nil, stands in for Minion.Pillar. It is called at most once, and only if the top needs it.
	Pillar func() (*value.Map, error)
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

// An Outcome is what state tops say about one minion.
type Outcome struct {
	Entries  []*Entry // all of them, matched or not
	Matches  []*Entry
	Warnings []error // mistakes that Salt passes over too
}

// Serve returns the top file to give the minion in place of the one in env: each section that it may see, holding only
// the states that match it. The minion merges the files of several environments itself, as it would the real ones.
func (s State) Serve(ctx context.Context, req Request, env string) ([]byte, *Outcome, error) {
	e := s.begin(ctx, req)
	var top Top
	files, err := e.tree.load(&top, env, true)
	if err != nil {
		return nil, nil, err
	}
	served := &value.Map{}
	for i, f := range files {
		for _, sec := range f.sections {
			// Sections for other environments are passed on, since the minion's own strategy may heed them.
			if e.visible(sec.env) {
				served.Set(sec.env, &value.Map{})
				if i == 0 || sec.env != env || s.heeds(&top, env, env) {
					top.add(sec, s.combine())
				}
			}
		}
	}
	outcome, err := e.match(&top)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range top.Envs() {
		if items, matched := e.items(outcome.Matches, name); matched {
			served.Set(name, value.MapOf("*", items))
		} else if env == "base" && name != env && e.hasTop(name) {
			// A section in base silences that environment's own top file, but only if it has a target.
			served.Set(name, value.MapOf("not *", []any{}))
		}
	}
	return slices.Concat([]byte("#!json\n"), value.JSON(served), []byte("\n")), outcome, nil
}

// Highstate merges the top files as a minion does for a highstate, in one environment or, if saltenv is "", in all.
func (s State) Highstate(ctx context.Context, req Request, saltenv string) (*Outcome, error) {
	e := s.begin(ctx, req)
	envs := s.envs(req.Snapshot.Envs(), saltenv)
	var top Top
	var errs []error
	loaded := map[string][]*file{}
	for _, env := range envs {
		files, err := e.tree.load(&top, env, true)
		loaded[env], errs = files, append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	for _, env := range envs {
		files := loaded[env]
		if s.Settings.MergingStrategy == "same" && !slices.ContainsFunc(files, func(f *file) bool { return len(f.sections) > 0 }) {
			files = loaded[cmp.Or(s.Settings.DefaultTop, "base")]
		}
		for _, f := range files {
			for _, sec := range f.sections {
				if e.visible(sec.env) && s.heeds(&top, env, sec.env) && (saltenv == "" || sec.env == saltenv) {
					top.add(sec, s.combine())
				}
			}
		}
	}
	return e.match(&top)
}

// envs returns the environments whose top files a highstate reads, in the order in which it merges them.
func (s State) envs(all []string, saltenv string) []string {
	if only := cmp.Or(saltenv, s.Settings.StateTopSaltenv); only != "" {
		return []string{only}
	}
	envs := slices.Clone(all)
	if len(s.Settings.EnvOrder) > 0 {
		envs = slices.DeleteFunc(slices.Clone(s.Settings.EnvOrder), func(env string) bool { return !slices.Contains(all, env) })
	}
	if i := slices.Index(envs, "base"); i > 0 && (len(s.Settings.EnvOrder) == 0 || cmp.Or(s.Settings.MergingStrategy, "merge") == "merge") {
		envs = slices.Insert(slices.Delete(envs, i, i+1), 0, "base")
	}
	return envs
}

// heeds reports whether a top file in fileEnv has a say about env, given what has been merged so far.
func (s State) heeds(top *Top, fileEnv, env string) bool {
	switch s.Settings.MergingStrategy {
	case "merge_all":
		return true
	case "same":
		return env == fileEnv
	}
	return fileEnv == "base" || env == fileEnv && top.Entries(env) == nil
}

// combine returns how to settle two entries with one key.
func (s State) combine() func(earlier, later *Entry) *Entry {
	if s.Settings.MergingStrategy != "merge_all" {
		return replace
	}
	return func(earlier, later *Entry) *Entry {
		both := *later
		if later.Kind == "compound" && later.Target == later.Key { // it names no matcher, so the earlier one holds
			both = *earlier
		}
		both.SLS = slices.Concat(earlier.SLS, later.SLS)
		return &both
	}
}

// An evaluation is one request's pass over the state tops.
type evaluation struct {
	Request
	tree   Tree
	pillar func() (*value.Map, error)
}

func (s State) begin(ctx context.Context, req Request) *evaluation {
	e := &evaluation{Request: req, pillar: func() (*value.Map, error) { return req.Minion.Pillar, nil }}
	if req.Pillar != nil {
		e.pillar = sync.OnceValues(req.Pillar)
	}
	render := func(env, path string) (*sls.Result, error) {
		in := &sls.Input{
			Files: view{req}, SaltEnv: env, Path: path, Lines: true,
			ID: req.Minion.ID, Grains: req.Minion.Grains, Opts: s.Opts, Groups: req.Groups, Mine: req.Mine,
		}
		// Most top files never look at pillar, which is costly. Trying without it is the way to find out.
		result, err := s.Renderer.Render(ctx, in)
		if errors.Is(err, sls.ErrLimit) || err == nil && !slices.ContainsFunc(result.Reads, mayReadPillar) {
			return result, err
		}
		if in.Pillar, err = e.pillar(); err != nil {
			return nil, err
		}
		return s.Renderer.Render(ctx, in)
	}
	e.tree = Tree{Settings: s.Settings, Groups: req.Groups, Files: req.files, Render: render}
	return e
}

func mayReadPillar(read sls.Read) bool { return read.Kind == sls.Pillar || read.Kind == sls.Match }

func (e *evaluation) visible(env string) bool { return len(e.files(env)) > 0 }

func (e *evaluation) hasTop(env string) bool {
	_, found := e.files(env).Lookup(e.tree.Settings.Path())
	return found
}

func (e *evaluation) match(top *Top) (*Outcome, error) {
	outcome := &Outcome{Warnings: top.Warnings}
	for _, s := range top.sections {
		outcome.Entries = append(outcome.Entries, s.entries...)
	}
	for _, entry := range outcome.Entries {
		minion := e.Minion
		if entry.readsPillar {
			var err error
			if minion.Pillar, err = e.pillar(); err != nil {
				return nil, err
			}
		}
		if matched, err := entry.Matches(minion); err != nil {
			return nil, err
		} else if matched {
			outcome.Matches = append(outcome.Matches, entry)
		}
	}
	return outcome, nil
}

// items returns the states that the matches in env assign, as a top file lists them, and whether there is any match.
func (e *evaluation) items(matches []*Entry, env string) (items []any, matched bool) {
	listed := map[[2]string]bool{}
	for _, entry := range matches {
		if entry.Env != env {
			continue
		}
		matched = true
		for _, ref := range entry.SLS {
			switch key := [2]string{ref.Env, ref.Name}; {
			case listed[key]:
			case ref.Env == env:
				listed[key], items = true, append(items, ref.Name)
			case e.visible(ref.Env):
				listed[key], items = true, append(items, value.MapOf(ref.Env, ref.Name))
			}
		}
	}
	return items, matched
}
