// Package top reads top files, of pillar and of states, and tells which of their entries match a minion.
//
//	state := top.State{Renderer: renderer}
//	text, err := state.Serve(ctx, top.Request{Minion: minion, Snapshot: snapshot}, "base")
//
// Beside Salt's form, an entry may have a name and give its target inside, as "- match: target" and "- target: ...".
// What the modules of master_tops give becomes entries too, by [External].
package top

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"strait/internal/sls"
	"strait/internal/target"
	"strait/internal/value"
)

// Settings are Salt's settings for top files. Pillar heeds only the first two.
type Settings struct {
	StateTop        string   `toml:"state_top"` // the file's name; top.sls if empty
	EnvOrder        []string `toml:"env_order"`
	MergingStrategy Strategy `toml:"top_file_merging_strategy"`
	DefaultTop      string   `toml:"default_top"` // base if empty
	StateTopSaltenv string   `toml:"state_top_saltenv"`
}

// Path returns the path of the top file within an environment.
func (s Settings) Path() string {
	return cmp.Or(strings.TrimPrefix(strings.TrimPrefix(s.StateTop, "salt://"), "/"), "top.sls")
}

// A Strategy says how the state tops of several environments combine: merge (also if empty), same or merge_all.
type Strategy string

// UnmarshalText refuses a strategy that Salt does not have.
func (s *Strategy) UnmarshalText(text []byte) error {
	if *s = Strategy(text); !slices.Contains([]Strategy{"merge", "same", "merge_all"}, *s) {
		return fmt.Errorf("unknown strategy %q; use merge, same or merge_all", text)
	}
	return nil
}

// A Tree is a tree of files as one minion meets it.
type Tree struct {
	Settings Settings
	Groups   *target.Groups
	Files    func(env string) Files // none, for an environment that is absent or hidden

	// Render renders a file for the minion, with lines. While it returns the same result, that is not compiled again.
	Render func(env, path string) (*sls.Result, error)
}

// A Top is the entries of one or more top files, merged.
type Top struct {
	// Warnings are the mistakes that were passed over, as Salt passes over them, each with its place.
	Warnings []error

	sections []section
	read     []*file
}

// Envs returns the environments that have entries, in order.
func (t *Top) Envs() []string {
	envs := make([]string, len(t.sections))
	for i, s := range t.sections {
		envs[i] = s.env
	}
	return envs
}

// Entries returns the entries for env, in order. The caller must not change the slice.
func (t *Top) Entries(env string) []*Entry {
	s, _ := findSection(t.sections, env)
	return s.entries
}

// Written returns the entries of every file that was read, whether they were merged or not.
func (t *Top) Written() []*Entry { return entriesOf(t.read) }

func entriesOf(files []*file) (entries []*Entry) {
	for _, f := range files {
		for _, s := range f.sections {
			entries = append(entries, s.entries...)
		}
	}
	return entries
}

// IgnoresMissing reports whether an sls may be absent. As in Salt, it is enough that any entry for env says so,
// whomever that entry matches.
func (t *Top) IgnoresMissing(env, name string) bool {
	return slices.ContainsFunc(t.read, func(f *file) bool { return f.optional[[2]string{env, name}] })
}

// Matches reports whether the entry applies to m. It fails, rather than guess, if that cannot be decided.
func (e *Entry) Matches(m target.Minion) (bool, error) {
	matched, err := e.target.Decide(m)
	if err != nil {
		return false, errorAt(e.Place, "target %.60q: %w", e.Key, err)
	}
	return matched, nil
}

// Pillar merges the pillar tops of envs, with the files that they include. An entry replaces an earlier one with the
// same key, and the entries of each environment are then sorted by their order.
func (t Tree) Pillar(envs []string) (*Top, error) {
	var top Top
	var errs []error
	for _, env := range envs {
		files, err := t.load(&top, env, false)
		errs = append(errs, err)
		for _, f := range files {
			for _, s := range f.sections {
				top.add(s, replace)
			}
		}
	}
	byOrder := func(a, b *Entry) int { return cmp.Compare(a.order, b.order) }
	for i, s := range top.sections {
		if !slices.IsSortedFunc(s.entries, byOrder) {
			top.sections[i].entries = slices.SortedStableFunc(slices.Values(s.entries), byOrder)
		}
	}
	return &top, errors.Join(errs...)
}

// add merges s into the top; combine settles a key that is there already.
func (t *Top) add(s section, combine func(earlier, later *Entry) *Entry) {
	i := slices.IndexFunc(t.sections, func(other section) bool { return other.env == s.env })
	if len(s.entries) == 0 {
		return
	} else if i < 0 {
		t.sections = append(t.sections, s)
		return
	}
	later := make(map[string]*Entry, len(s.entries))
	for _, e := range s.entries {
		later[e.Key] = e
	}
	entries := slices.Clone(t.sections[i].entries)
	for j, e := range entries {
		if twin := later[e.Key]; twin != nil {
			entries[j] = combine(e, twin)
			delete(later, e.Key)
		}
	}
	for _, e := range s.entries {
		if later[e.Key] != nil {
			entries = append(entries, e)
		}
	}
	t.sections[i].entries = entries
}

func replace(_, later *Entry) *Entry { return later }

// load returns the top file of env, if it has one, and then the files that it includes. As in Salt, their own
// includes are not followed, and only a state top may include by a glob.
func (t Tree) load(top *Top, env string, states bool) ([]*file, error) {
	files := t.Files(env)
	if _, found := files.Lookup(t.Settings.Path()); !found {
		return nil, nil
	}
	main, err := t.read(top, env, t.Settings.Path(), states)
	if err != nil {
		return nil, err
	}
	loaded, seen := []*file{main}, map[string]bool{}
	var errs []error
	for _, ref := range main.includes {
		names := []string{ref.Name}
		if matches := files.Glob(ref.Name); states && len(matches) > 0 {
			names = matches
		}
		for _, name := range names {
			path, found := files.Find(name)
			if !found {
				top.Warnings = append(top.Warnings, fmt.Errorf("%s: the include %q is ignored, since there is no such sls", ref.Place, name))
			}
			if !found || seen[name] {
				continue
			}
			seen[name] = true
			f, err := t.read(top, env, path, states)
			if err != nil {
				errs = append(errs, err)
				continue
			}
			if len(f.includes) > 0 {
				top.Warnings = append(top.Warnings, fmt.Errorf("%s: include is ignored in a top file that is itself included", f.includes[0].Place))
			}
			loaded = append(loaded, f)
		}
	}
	return loaded, errors.Join(errs...)
}

// A compilationKey is all that the compilation of a rendered top file depends on.
type compilationKey struct {
	place  Place
	groups *target.Groups
	states bool
}

type compilation struct {
	file *file
	err  error
}

// size estimates the memory that a compiled file holds.
func (f *file) size() (bytes int) {
	const entrySize, refSize, warningSize = 768, 80, 512
	for _, s := range f.sections {
		for _, e := range s.entries {
			if bytes += entrySize + len(e.SLS)*refSize + 4*len(e.Target); e.target != nil {
				bytes += e.target.Size()
			}
		}
	}
	return bytes + len(f.warnings)*warningSize
}

func (t Tree) read(top *Top, env, path string, states bool) (*file, error) {
	place := Place{Env: env, Path: path}
	rendered, err := t.Render(env, path)
	if err != nil {
		return nil, err
	}
	data, isMap := rendered.Data.(*value.Map)
	switch {
	case !value.Truth(rendered.Data):
		return &file{}, nil
	case !isMap:
		return nil, errorAt(place, "a top file must map environments to targets, such as base: {'*': [common]}")
	}
	c := sls.Derive(rendered, compilationKey{place, t.Groups, states}, func() (compilation, int) {
		p := parser{env: env, rendered: rendered, groups: t.Groups, states: states}
		f, err := p.parse(data)
		return compilation{f, err}, f.size()
	})
	top.read = append(top.read, c.file)
	top.Warnings = append(top.Warnings, c.file.warnings...)
	return c.file, c.err
}
