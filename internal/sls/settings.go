package sls

import (
	"iter"
	"slices"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/sls/pure"
	"strait/internal/sls/stock"
)

// omitted are the places that a call of config.get or config.option says not to look in.
type omitted struct{ opts, grains, pillar, master bool }

// settings yields the dicts in which config.get and config.option look for a top-level key, the first on top.
func (r *run) settings(key string, omit omitted) iter.Seq[any] {
	// A minion can claim any grain, so none may answer for an option of the master's, nor for a key within one.
	option, _, _ := strings.Cut(key, ":")
	omit.grains = omit.grains || !omit.opts && r.in.Master.has(option)
	return func(yield func(any) bool) {
		if !omit.opts && !yield(r.optsForFunctions(key)) ||
			!omit.grains && !yield(r.grainsForFunctions(key)) ||
			!omit.pillar && !yield(r.dict(Pillar)) {
			return
		}
		if master, ok := r.dict(Pillar).Get(r.t, "master"); ok && !omit.master && !yield(master) {
			return
		}
		if v, ok := stock.ModuleOptions().Lookup(key); ok {
			yield(r.t.NewDict(key, r.t.FromValue(v)))
		}
	}
}

// optsForFunctions returns the dict in which a function finds an option. In a pillar, Salt's functions have the
// master's own options, without what the request changes.
func (r *run) optsForFunctions(key string) *py.Dict {
	if r.in.Master == nil || !slices.Contains([]string{"saltenv", "pillarenv", "state_top"}, key) {
		return r.dict(Opt)
	}
	return r.t.NewDict(key, r.t.FromValue(r.in.Master.all().Get(key)))
}

// topKey returns the first step of a path, which is text with delimiters or a list of steps.
func (r *run) topKey(path any, delimiter string) string {
	if step, ok := r.t.Item(path, int64(0)); ok && py.TypeName(path) == "list" {
		return r.t.Str(step)
	}
	key, _, _ := strings.Cut(r.t.Str(path), delimiter)
	return key
}

func configGet(r *run, a py.Args) any {
	key := r.topKey(a.At(0), a.Str(2))
	sources := r.settings(key, omitted{opts: r.t.Truth(a.At(4)), pillar: r.t.Truth(a.At(5)), master: r.t.Truth(a.At(6)), grains: r.t.Truth(a.At(7))})
	if a.At(3) != nil {
		sources = slices.Values([]any{r.mergeSettings(key, slices.Collect(sources), r.t.Str(a.At(3)))})
	}
	for source := range sources {
		if v, ok := pure.Traverse(r.t, source, a.At(0), a.Str(2)); ok {
			if text, _ := py.AsString(v); strings.HasPrefix(text, "sdb://") {
				py.Check(py.Unsupported("config.get(%s) leads to an sdb:// address, which is not supported", r.t.Repr(a.At(0))))
			}
			return v
		}
	}
	return a.At(1)
}

func (r *run) mergeSettings(key string, sources []any, strategy string) any {
	if strategy != "overwrite" {
		strategy = "recurse" // as in Salt, whatever was asked for
	}
	merged := any(r.t.NewDict())
	for _, source := range slices.Backward(sources) {
		if v, ok := r.t.Item(source, key); ok {
			merged = pure.Merge(r.t, merged, r.t.NewDict(key, v), strategy, r.option("pillar_merge_lists"))
		}
	}
	return merged
}

func configOption(r *run, a py.Args) any {
	omits := func(i int) bool { return r.t.Truth(a.At(i)) || r.t.Truth(a.At(6)) }
	for source := range r.settings(r.t.Str(a.At(0)), omitted{opts: omits(2), grains: omits(3), pillar: omits(4), master: omits(5)}) {
		if v, ok := r.t.Item(source, a.At(0)); ok {
			return v
		}
	}
	if a.At(1) == nil {
		return ""
	}
	return a.At(1)
}
