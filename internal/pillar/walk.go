package pillar

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"strait/internal/sls"
	"strait/internal/top"
	"strait/internal/tree"
	"strait/internal/value"
)

// A walk takes one minion through one pillar tree: its top files, the entries that match, and the files they name.
type walk struct {
	*compilation
	roots   roots
	envs    []string // those whose top files count
	fromGit bool     // else the roots are pillar_roots

	toPython *sls.Python
	top      *top.Top
	badTop   bool                   // then it is not known which files are the minion's, and it gets none
	grains   *value.Map             // those that targets see: as the top files left them
	known    *value.Map             // the pillar that targets see
	rendered map[string]*value.Map  // in the environment at hand, each sls so far without its includes
	results  map[string]*sls.Result // what each of those came from
}

// roots are the environments of a tree that exist and that the minion may use.
type roots map[string]top.Files

func (r roots) Envs() []string                             { return slices.Sorted(maps.Keys(r)) }
func (r roots) Lookup(env, path string) (*tree.File, bool) { return r[env].Lookup(path) }

// rootsWalk returns the walk through pillar_roots.
func (job *compilation) rootsWalk() *walk {
	w := &walk{compilation: job, roots: roots{}}
	for _, name := range slices.Concat([]string{"base"}, job.opts.Envs, job.snapshot.Envs(), []string{tree.AnyEnv}) {
		if !slices.Contains(job.snapshot.Envs(), name) {
			continue
		}
		if name == tree.AnyEnv {
			name = cmp.Or(job.PillarEnv, job.SaltEnv, "base")
		}
		if env := job.snapshot.Env(name); env != nil && w.roots[name] == nil && job.mayUse(name) {
			w.roots[name], w.envs = top.Files{env}, append(w.envs, name)
		}
	}
	switch {
	case job.PillarEnv != "":
		w.envs = []string{job.PillarEnv}
	case job.cfg.MergingStrategy == "none":
		w.envs = []string{cmp.Or(job.SaltEnv, "base")}
	default:
		w.envs = inOrder(w.envs, []string{"base"})
	}
	return w
}

// inOrder returns envs with those that are in first before the rest.
func inOrder(envs, first []string) []string {
	order := slices.Concat(first, envs)
	return slices.SortedFunc(slices.Values(envs), func(a, b string) int { return slices.Index(order, a) - slices.Index(order, b) })
}

// run shows known to targets and templates as the pillar. It returns that with whatever the templates wrote into it,
// which Salt keeps, and the data of the files.
func (w *walk) run(ctx context.Context, known *value.Map) (written, rendered *value.Map) {
	var layers []*value.Map
	w.toPython = w.python()
	w.rendered, w.results = map[string]*value.Map{}, map[string]*sls.Result{}
	w.input.Pillar = nil // as in Salt, the top file is rendered before any pillar is known
	envs := w.readTop(ctx)
	w.grains = w.input.Grains
	known = value.Merge(w.input.Pillar, known, value.Overwrite, false)
	w.known, w.input.Pillar = known, known
	for _, env := range envs {
		clear(w.rendered)
		named := map[string]bool{}
		w.result.Entries = append(w.result.Entries, w.top.Entries(env)...)
		for _, entry := range w.top.Entries(env) {
			if !w.applies(entry) {
				continue
			}
			for _, ref := range entry.SLS {
				if !named[ref.Name] {
					named[ref.Name] = true
					layers = append(layers, w.expand(ctx, ref)...)
				}
			}
		}
	}
	if w.badTop {
		return known, nil
	}
	if !w.cfg.Layers {
		known = w.input.Pillar
	}
	return known, w.merge(layers...)
}

// readTop reads the top files, and returns the environments whose entries count, in order.
func (w *walk) readTop(ctx context.Context) []string {
	var err error
	w.top, err = top.Tree{
		Settings: w.opts.Top,
		Groups:   w.Groups,
		Files:    func(env string) top.Files { return w.roots[env] },
		Render:   func(env, path string) (*sls.Result, error) { return w.renderTop(ctx, source{env: env, path: path}) },
	}.Pillar(w.envs)
	w.failTop(err)
	w.result.Written = append(w.result.Written, w.top.Written()...)
	for _, warning := range w.top.Warnings {
		w.warn(warning)
	}
	return slices.DeleteFunc(inOrder(w.top.Envs(), w.opts.Top.EnvOrder), func(env string) bool {
		return w.PillarEnv != "" && env != w.PillarEnv || !w.mayUse(env)
	})
}

func (w *walk) failTop(err error) {
	w.fail(err)
	w.badTop = w.badTop || err != nil
}

func (w *walk) applies(entry *top.Entry) bool {
	if w.lacksData() && entry.Facts().Pillar { // "not I@role:guest" would match a guest
		return false
	}
	minion := w.Minion
	minion.Grains, minion.Pillar = w.grains, w.known
	matched, err := entry.Matches(minion)
	w.failTop(err)
	if w.review != nil {
		w.review.entry(entry)
		matched = true
	}
	switch {
	case !matched:
	case w.roots[entry.Env] != nil:
		w.result.Matches = append(w.result.Matches, entry)
		return true
	case entry.Env == "base":
		w.warn(fmt.Errorf("%s: the entry is ignored, since this tree has no environment base", entry.Place))
	case len(entry.SLS) > 0:
		w.fail(fmt.Errorf("%s: the entry is for environment %q, which this tree does not have", entry.Place, entry.Env))
	}
	return false
}

// expand returns the data of each sls that ref names.
func (w *walk) expand(ctx context.Context, ref top.Ref) (layers []*value.Map) {
	names := w.roots[ref.Env].Glob(ref.Name)
	if len(names) == 0 {
		names = []string{ref.Name}
	}
	for _, name := range names {
		state := w.detach(w.load(ctx, source{env: ref.Env, name: name}, func() top.Place { return ref.Place }))
		if layers = append(layers, state); w.cfg.Layers {
			w.known = value.Merge(w.known, state, w.cfg.MergingStrategy, w.cfg.MergeLists)
			w.input.Pillar = w.known
		}
	}
	return layers
}

// A source is a file to render. A top file has no name.
type source struct {
	env, path, name string
	defaults        *value.Map
}

// load returns the data of an sls with all that it includes, or nil if it has none or fails. where tells who named it.
func (w *walk) load(ctx context.Context, s source, where func() top.Place) *value.Map {
	if w.input.Budget.Err() != nil { // one failure says it all
		return nil
	}
	var found bool
	if s.path, found = w.roots[s.env].Find(s.name); !found {
		if !w.top.IgnoresMissing(s.env, s.name) {
			stem := strings.ReplaceAll(s.name, ".", "/")
			w.fail(fmt.Errorf("%s: sls %q not found: environment %s has no %s.sls or %[4]s/init.sls", where(), s.name, s.env, stem))
		}
		return nil
	}
	w.rendered[s.name] = nil
	result, err := w.render(ctx, s)
	if err != nil {
		w.fail(err)
		return nil
	}
	if w.lacksData() && slices.ContainsFunc(result.Reads, readsPillar) {
		return nil
	}
	w.results[s.name] = result
	own, isMap := result.Data.(*value.Map)
	if !isMap && value.Truth(result.Data) {
		w.fail(fmt.Errorf("%s: a pillar sls must give a map of keys to values", w.locate(ctx, s)))
	}
	w.anchors.note(result.Anchors)
	w.aggregates.note(own, result.Aggregates)
	own = w.detach(own)
	includes, hasIncludes := own.Lookup("include")
	if hasIncludes {
		own = own.Copy()
		own.Delete("include")
	}
	if w.rendered[s.name] = own; hasIncludes {
		return w.include(ctx, s, own, includes)
	}
	return own
}

func readsPillar(read sls.Read) bool { return read.Kind == sls.Pillar }

func (w *walk) inputFor(s source) *sls.Input {
	in := w.input
	in.Files, in.SaltEnv, in.Path, in.SLS, in.Defaults = w.roots, s.env, s.path, s.name, s.defaults
	in.Lines, in.Python = s.name == "", w.toPython
	return &in
}

func (w *walk) render(ctx context.Context, s source) (*sls.Result, error) {
	render := w.opts.Renderer.Render
	if w.review != nil {
		render = w.review.render
	}
	result, err := render(ctx, w.inputFor(s))
	switch {
	case err != nil && s.env != "base":
		return nil, w.withHint(fmt.Errorf("%w (environment %s)", err, s.env))
	case err != nil:
		return nil, w.withHint(err)
	}
	result.Carry(&w.input)
	return result, nil
}

// withHint says how to turn Python on, if it is off and the failure is for the lack of it.
func (job *compilation) withHint(err error) error {
	if job.opts.Python.Enabled() {
		return err
	}
	return sls.WithPythonHint(err)
}

// locate finds the line of a key for an error. It renders the file again, so that the usual render need not keep lines.
func (w *walk) locate(ctx context.Context, s source, key ...any) top.Place {
	in, place := w.inputFor(s), top.Place{Env: s.env, Path: s.path}
	in.Lines, in.Budget = true, nil
	if result, err := w.opts.Renderer.Render(ctx, in); err == nil {
		place.Path, place.Line = result.Line(key...)
	}
	return place
}
