// Package tree gives immutable snapshots of file trees, by environment, from
// folders on disk or from git remotes.
//
//	source := tree.Watch(map[string][]string{"base": {"/srv/salt"}}, log)
//	defer source.Close()
//	snapshot, err := source.Current()
//	...
//	file, ok := snapshot.Env("base").Lookup("top.sls")
//
// A name is only ever looked up in a snapshot's index, so no text from a peer
// becomes a path on disk. The package knows nothing of who may read what.
package tree

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// AnyEnv is Salt's name for the roots of every environment that has none of
// its own. Within such a root, it stands for the environment's name.
const AnyEnv = "__env__"

// A Snapshot is the names and versions of a tree's files at one moment.
type Snapshot struct {
	names    []string
	envs     map[string]*Env // also those that AnyEnv found, which names lacks
	warnings []string

	faults []error // of the parts that cannot be served
}

// Envs returns the sorted names of the environments. As in Salt, AnyEnv is one
// of them if it has roots, and the names that it stands for are not.
func (s *Snapshot) Envs() []string { return s.names }

// Env returns an environment, or nil if there is none of that name.
func (s *Snapshot) Env(name string) *Env { return s.whole(name).seenAs(name) }

// whole is Env with the layers that hide from the name.
func (s *Snapshot) whole(name string) *Env { return cmp.Or(s.envs[name], s.envs[AnyEnv]) }

// Warnings describes what the snapshot leaves out that an operator may expect
// in it, as Salt does too.
func (s *Snapshot) Warnings() []string { return s.warnings }

// fault may be called on nil.
func (s *Snapshot) fault() error {
	if s == nil {
		return nil
	}
	return errors.Join(s.faults...)
}

// Overlay returns one snapshot of several, the first on top.
func Overlay(snapshots ...*Snapshot) *Snapshot {
	if len(snapshots) == 1 {
		return snapshots[0]
	}
	all := &Snapshot{envs: map[string]*Env{}}
	home := map[*layer]string{}
	for _, s := range snapshots {
		all.names = append(all.names, s.names...)
		for name, e := range s.envs {
			all.envs[name] = &Env{home: home}
			for _, l := range e.layers {
				home[l] = e.home[l]
			}
		}
	}
	for name, e := range all.envs {
		for _, s := range snapshots {
			if part := s.whole(name); part != nil {
				e.layers = append(e.layers, part.layers...)
			}
		}
	}
	slices.Sort(all.names)
	all.names = slices.Compact(all.names)
	return all
}

// Empty returns a snapshot that has the named environments, and no files.
func Empty(envs ...string) *Snapshot {
	s := &Snapshot{envs: map[string]*Env{}}
	for _, name := range envs {
		s.envs[name] = &Env{}
	}
	s.names = slices.Sorted(maps.Keys(s.envs))
	return s
}

// newSnapshot overlays each environment's layers, the first on top.
func newSnapshot(names []string, layers map[string][]*layer, warnings []string) (*Snapshot, error) {
	s := &Snapshot{names: names, envs: map[string]*Env{}, warnings: warnings}
	home := map[*layer]string{}
	for _, name := range slices.Sorted(maps.Keys(layers)) {
		s.envs[name] = &Env{layers: layers[name], home: home}
		for _, l := range layers[name] {
			if _, seen := home[l]; seen {
				continue
			}
			home[l] = name
			if err := l.checkSize(); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

// An Env is the files of one environment. A nil *Env is empty. The slices that
// it returns are shared, and must not be changed.
type Env struct {
	layers []*layer
	home   map[*layer]string // an environment that each layer belongs to
	parts  sync.Map          // what seenAs has made, by the layers that it left out

	once    sync.Once // most of a repository's tags are never asked for
	entries []Entry
	files   map[string]*Entry
	paths   []string
	unknown []Entry
}

// An Entry is a name in an environment: a file, a folder, or a link to nothing.
type Entry struct {
	Path    string
	File    *File // nil for a folder and a link to nothing; a link that may not be followed has one that cannot be read
	Dir     bool
	Empty   bool // a folder that holds nothing
	Symlink bool
	Link    string // the text of a symlink that Salt lists as one: any in git, and on disk one that stays within its root
	Unknown bool   // there may be files beneath it, and File says why they cannot be listed

	// LinkOnly keeps a link to no content out of the list of files, since older minions fetch all of those even if they keep links.
	LinkOnly bool

	// Aliases are its other names: one for each symlink that Path is or passes
	// through, with that link resolved.
	Aliases []Name
}

// A Name is a path in an environment, or in the one at hand if Env is empty.
type Name struct{ Env, Path string }

// Lookup returns the file at a clean, relative, slash-separated path. Where it cannot be known whether there is one, it
// returns a file whose reading fails with the cause.
func (e *Env) Lookup(path string) (*File, bool) {
	entry, ok := e.Entry(path)
	return entry.File, ok
}

// Entry is like Lookup, and also tells how the file was reached.
func (e *Env) Entry(path string) (Entry, bool) {
	e = e.indexed()
	for _, dir := range e.unknown {
		if dir.Path == "" || strings.HasPrefix(path, dir.Path+"/") {
			return Entry{Path: path, File: dir.File}, true
		}
	}
	if entry := e.files[path]; entry != nil {
		return *entry, true
	}
	return Entry{}, false
}

// Unknown returns the folders whose files cannot be listed. The path "" stands for the whole environment.
func (e *Env) Unknown() []Entry { return e.indexed().unknown }

// MarkServed records that a minion depends on the environment, so that a git branch behind it may no longer vanish.
func (e *Env) MarkServed() {
	if e == nil {
		return
	}
	for _, l := range e.layers {
		if l.onServe != nil {
			l.onServe()
		}
	}
}

// Paths returns the sorted paths of the files and, as in Salt, of the links to nothing.
func (e *Env) Paths() []string { return e.indexed().paths }

// Entries returns everything, sorted by path. A file is there once, from the
// first root that has it, and a folder once for each root that has it.
func (e *Env) Entries() []Entry { return e.indexed().entries }

// seenAs leaves out the layers that hide from a name. Names that lose the same
// ones share an Env, and so its index.
func (e *Env) seenAs(name string) *Env {
	hides := func(l *layer) bool { return l.hidesFrom != nil && l.hidesFrom(name) }
	if e == nil || !slices.ContainsFunc(e.layers, hides) {
		return e
	}
	part, key := &Env{home: e.home}, ""
	for i, l := range e.layers {
		if hides(l) {
			key += fmt.Sprint(i, ",")
		} else {
			part.layers = append(part.layers, l)
		}
	}
	if part.layers == nil {
		return nil
	}
	shared, _ := e.parts.LoadOrStore(key, part)
	return shared.(*Env)
}

func (e *Env) indexed() *Env {
	if e == nil {
		return &Env{}
	}
	e.once.Do(e.index)
	return e
}

func (e *Env) index() {
	e.files = map[string]*Entry{}
	for _, l := range e.layers {
		if l.failed != nil {
			e.unknown = append(e.unknown, Entry{File: l.failed, Unknown: true})
		}
		for entry, aliases := range l.walk {
			if entry.Unknown {
				e.unknown = append(e.unknown, entry)
			}
			if entry.File != nil {
				if _, shadowed := e.files[entry.Path]; shadowed {
					continue
				}
				e.files[entry.Path] = nil
			}
			entry.Aliases = e.namesOf(aliases)
			e.entries = append(e.entries, entry)
		}
	}
	slices.SortStableFunc(e.entries, func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	for i := range e.entries {
		entry := &e.entries[i]
		if entry.File != nil {
			e.files[entry.Path] = entry
		}
		if !entry.Dir {
			e.paths = append(e.paths, entry.Path)
		}
	}
	e.paths = slices.Compact(e.paths)
}

func (e *Env) namesOf(places []place) (names []Name) {
	for _, p := range places {
		if p.layer.linked { // no minion can ask for it there
			continue
		}
		name := Name{Path: cmp.Or(p.path, ".")}
		if !slices.Contains(e.layers, p.layer) {
			name.Env = e.home[p.layer]
		}
		names = append(names, name)
	}
	return names
}
