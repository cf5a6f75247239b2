package top

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"strait/internal/sls"
	"strait/internal/target"
	"strait/internal/textfile"
	"strait/internal/tree"
	"strait/internal/value"
)

// nobody is a target that matches no minion.
const nobody = "not *"

// State evaluates state tops on the master, so that a minion learns only of its own matches.
//
// In a state run, a minion fetches its top files and then asks for _master_tops, with its options and its pillar. What
// its top files need decides which of the two gives it its states:
//
//   - If they need only its id and grains, each file is served with its matches.
//   - If one reads options or pillar, each is served without any, and _master_tops has them all.
//   - If one does what only the minion can, that one and any that reads options or pillar are served as they are.
type State struct {
	Settings Settings
	Renderer *sls.Renderer
}

// A Request is the minion that a state top is evaluated for.
type Request struct {
	Minion   target.Minion
	Trusted  []string // the names of the trusted grains
	Groups   *target.Groups
	Snapshot *tree.Snapshot
	MayUse   func(env string) bool              // false hides an environment; nil hides none
	MayRead  func(env, path string) bool        // whether the minion can fetch a file; nil allows all
	List     func(env string) ([]string, error) // the files that it can see; may be nil
	Mine     sls.MineFunc

	// The rest describes a state run, and Serve does without it.

	// Opts are the options that the minion sent in a state run, whose pillar is then Minion.Pillar.
	Opts *value.Map
	// NoRun is set if there is no such run. An option that Opts lacks may then have any value, and OwnPillar is used.
	NoRun bool
	// OwnPillar, if not nil, compiles the minion's own pillar. It is called at most once, and only if the top needs it.
	OwnPillar func() (*value.Map, error)
}

// An Outcome is what state tops say about one minion.
type Outcome struct {
	Written  []*Entry // all that the files have, heeded or not
	Matches  []*Entry
	Warnings []error // mistakes that Salt passes over too
	Doubts   []error // why a real run may have other matches
}

// Serve returns the top file to give the minion in place of the one in env.
func (s State) Serve(ctx context.Context, req Request, env string) ([]byte, error) {
	e := s.begin(ctx, req)
	if err := e.fault(env); err != nil {
		return nil, err
	}
	switch {
	case e.need() == needsRun:
		return asFile(value.MapOf(env, value.MapOf(nobody, []any{}))), nil // saltutil.sync_all looks no further if it is empty
	case e.try(env).need == needsNothing:
		return e.ownMatches(env)
	}
	file, _ := e.files(env).Lookup(s.Settings.Path())
	data, err := file.Bytes()
	return textfile.Decode(data), err
}

// fault returns the error that the top files of env give in any state run.
func (e *evaluation) fault(env string) error {
	switch t := e.try(env); {
	case t.need == needsNothing:
		return t.err
	case t.need == needsRun && e.need() == needsMinion:
		return e.checkHandover(env, e.whyHandover())
	}
	return nil
}

func (e *evaluation) whyHandover() (why error) {
	for _, env := range e.Snapshot.Envs() {
		why = cmp.Or(why, e.try(env).why)
	}
	return why
}

// faults returns the errors of a highstate that reads the top files of envs.
func (e *evaluation) faults(envs []string) error {
	var errs []error
	for _, env := range envs {
		errs = append(errs, e.fault(env))
	}
	return errors.Join(errs...)
}

// ownMatches returns a top file with each section that the minion may see, holding only the states that match it. The
// minion merges the files of several environments itself, as it would the real ones.
func (e *evaluation) ownMatches(env string) ([]byte, error) {
	var top Top
	served := &value.Map{}
	for i, f := range e.try(env).files {
		// Sections for other environments are passed on, since the minion's own strategy may heed them.
		for _, sec := range f.sections {
			if e.visible(sec.env) {
				served.Set(sec.env, &value.Map{})
			}
			if !e.hidden(sec.env) && (i == 0 || sec.env != env || e.mayAssignIn(&top, env, env)) {
				top.add(sec, e.combine())
			}
		}
	}
	matches, err := e.match(&top)
	if err != nil {
		return nil, err
	}
	for _, name := range top.Envs() {
		if items, matched := e.items(matches, name); matched {
			served.Set(name, value.MapOf("*", items))
		} else if env == "base" && name != env && e.hasTop(name) {
			// A section in base silences that environment's own top file, but only if it has a target.
			served.Set(name, value.MapOf(nobody, []any{}))
		}
	}
	return asFile(served), nil
}

func asFile(top *value.Map) []byte {
	return slices.Concat([]byte("#!json\n"), value.JSON(top), []byte("\n"))
}

// MasterTops returns the answer to _master_tops: by environment, the states that the served files have left out.
func (s State) MasterTops(ctx context.Context, req Request, saltenv string) (*value.Map, error) {
	e, states := s.begin(ctx, req), &value.Map{}
	if err := e.faults(s.envs(req.Snapshot.Envs(), saltenv)); err != nil || e.need() != needsRun {
		return states, err
	}
	outcome, err := e.highstate(saltenv)
	if err != nil {
		return nil, err
	}
	for _, entry := range outcome.Matches {
		if !states.Has(entry.Env) {
			states.Set(entry.Env, []any{}) // the minion syncs its modules
		}
		for _, ref := range entry.SLS {
			if ref.Env == entry.Env || e.visible(ref.Env) {
				states.Set(ref.Env, append(states.List(ref.Env), ref.Name))
			}
		}
	}
	return states, nil
}

// Highstate merges the top files as a minion does for a highstate, in one environment or, if saltenv is "", in all.
func (s State) Highstate(ctx context.Context, req Request, saltenv string) (*Outcome, error) {
	e, envs := s.begin(ctx, req), s.envs(req.Snapshot.Envs(), saltenv)
	if err := e.faults(envs); err != nil {
		return nil, err
	}
	for _, env := range envs {
		if t := e.try(env); t.need == needsMinion {
			doubt := fmt.Errorf("%w; so the top is served as it is, and only the minion knows its matches", t.why)
			return &Outcome{Written: entriesOf(t.files), Doubts: []error{doubt}}, nil
		}
	}
	return e.highstate(saltenv)
}

func (e *evaluation) highstate(saltenv string) (*Outcome, error) {
	envs := e.envs(e.Snapshot.Envs(), saltenv)
	var top Top
	var errs []error
	loaded := map[string][]*file{}
	for _, env := range envs {
		files, err := e.load(&top, env, e.renderForRun)
		loaded[env], errs = files, append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	for _, env := range envs {
		files := loaded[env]
		if e.Settings.MergingStrategy == "same" && !slices.ContainsFunc(files, func(f *file) bool { return len(f.sections) > 0 }) {
			files = loaded[cmp.Or(e.Settings.DefaultTop, "base")]
		}
		for _, f := range files {
			for _, sec := range f.sections {
				if !e.hidden(sec.env) && e.mayAssignIn(&top, env, sec.env) && (saltenv == "" || sec.env == saltenv) {
					top.add(sec, e.combine())
				}
			}
		}
	}
	matches, err := e.match(&top)
	if err != nil {
		return nil, err
	}
	return &Outcome{Written: top.Written(), Matches: matches, Warnings: top.Warnings, Doubts: e.doubts}, nil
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

// mayAssignIn reports whether a top file in fileEnv may assign states in env, given what has been merged so far.
func (s State) mayAssignIn(top *Top, fileEnv, env string) bool {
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
		both.SLS = slices.Clone(earlier.SLS)
		for _, ref := range later.SLS {
			if !slices.ContainsFunc(earlier.SLS, func(other Ref) bool { return other.Env == ref.Env && other.Name == ref.Name }) {
				both.SLS = append(both.SLS, ref)
			}
		}
		return &both
	}
}

func (e *evaluation) match(top *Top) (matches []*Entry, err error) {
	for _, s := range top.sections {
		for _, entry := range s.entries {
			minion := e.Minion
			if entry.readsPillar {
				if minion.Pillar, err = e.pillar(); err != nil {
					return nil, err
				}
			}
			if matched, err := entry.Matches(minion); err != nil {
				return nil, err
			} else if matched {
				matches = append(matches, entry)
			}
		}
	}
	return matches, nil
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
