package sls

import (
	"path"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/sls/pure"
)

// lookupFunctions read grains, pillar and opts through the template's own dicts, so their reads are noted, and they see
// what it has changed.
func lookupFunctions() []*py.Func {
	return []*py.Func{
		hosted("grains.get(key, default='', delimiter=':', ordered=True)", func(r *run, a py.Args) any {
			return r.get(Grain, a.At(0), a.At(1), a.Str(2))
		}),
		hosted("grains.has_value(key)", func(r *run, a py.Args) any {
			_, ok := pure.Traverse(r.t, r.dict(Grain), a.At(0), ":")
			return ok
		}),
		hosted("grains.equals(key, value)", func(r *run, a py.Args) any {
			return r.t.Str(a.At(1)) == r.t.Str(r.get(Grain, a.At(0), "", ":"))
		}),
		hosted("grains.item(*args, default='', delimiter=':')", func(r *run, a py.Args) any {
			return r.items(Grain, a.Rest(), a.At(1), a.Str(2))
		}),
		hosted("grains.items()", func(r *run, _ py.Args) any { return r.dict(Grain).Copy(r.t) }),
		hosted("grains.ls()", func(r *run, _ py.Args) any {
			keys := r.t.Items(r.dict(Grain))
			r.t.Sort(keys, nil, false)
			return py.NewList(keys...)
		}),
		hosted("grains.filter_by(lookup_dict, grain='os_family', merge=None, default='default', base=None)", filterBy(Grain)),
		hosted("pillar.filter_by(lookup_dict, pillar, merge=None, default='default', base=None)", filterBy(Pillar)),
		hosted("pillar.get(key, default?, merge=False, merge_nested_lists=None, delimiter=':', pillarenv=None, saltenv=None, unmask=None)", pillarGet),
		hosted("pillar.item(*args, default='', delimiter=':', unmask=None)", func(r *run, a py.Args) any {
			return r.items(Pillar, a.Rest(), a.At(1), a.Str(2))
		}),
		hosted("pillar.raw(key=None, unmask=None)", func(r *run, a py.Args) any {
			if !r.t.Truth(a.At(0)) {
				return r.dict(Pillar).Copy(r.t)
			}
			return r.get(Pillar, py.Tuple{a.At(0)}, r.t.NewDict(), "")
		}),
		hosted("pillar.keys(key, delimiter=':', unmask=None)", func(r *run, a py.Args) any {
			d, ok := r.get(Pillar, a.At(0), nil, a.Str(1)).(*py.Dict)
			if !ok {
				py.Raise("pillar.keys: the pillar has no dict at %s", r.t.Repr(a.At(0)))
			}
			return py.NewList(r.t.Items(d)...)
		}),
		hosted("pillar.file_exists(path, saltenv=None)", fileExists),
		hosted("config.get(key, default='', delimiter=':', merge=None, omit_opts=False, omit_pillar=False, omit_master=False, omit_grains=False)", configGet),
		hosted("config.option(value, default=None, omit_opts=False, omit_grains=False, omit_pillar=False, omit_master=False, omit_all=False)", configOption),
	}
}

func (r *run) get(kind Kind, key, fallback any, delimiter string) any {
	if v, ok := pure.Traverse(r.t, r.dict(kind), key, delimiter); ok {
		return v
	}
	return fallback
}

func (r *run) items(kind Kind, keys py.Tuple, fallback any, delimiter string) *py.Dict {
	d := r.t.NewDict()
	for _, key := range keys {
		d.Set(r.t, key, r.get(kind, key, fallback, delimiter))
	}
	return d
}

func (r *run) option(name string) bool { return r.t.Truth(r.get(Opt, name, nil, ":")) }

func filterBy(kind Kind) func(*run, py.Args) any {
	return func(r *run, a py.Args) any {
		return pure.FilterBy(r.t, a.Dict(0), r.get(kind, a.At(1), py.NewList(), ":"), a.At(2), a.At(3), a.At(4))
	}
}

func pillarGet(r *run, a py.Args) any {
	if a.At(5) != nil || a.At(6) != nil {
		py.Check(py.Unsupported("pillar.get with pillarenv or saltenv is not supported: it would compile a pillar within a pillar"))
	}
	found, ok := pure.Traverse(r.t, r.dict(Pillar), a.At(0), a.Str(4))
	switch {
	case !ok && a.Has(1):
		return a.At(1)
	case !ok && r.option("pillar_raise_on_missing"):
		py.Raise("pillar.get: the pillar has no key %s", r.t.Repr(a.At(0)))
	case !ok:
		return ""
	}
	if !r.t.Truth(a.At(2)) || py.TypeName(found) != py.TypeName(a.At(1)) {
		return found
	}
	switch fallback := pure.DeepCopy(r.t, a.At(1)).(type) {
	case *py.Dict:
		lists := r.t.Truth(a.At(3)) || a.At(3) == nil && r.option("pillar_merge_lists")
		return pure.Update(r.t, fallback, found, lists)
	case *py.List:
		return pure.Extended(r.t, fallback, found)
	}
	return found
}

func fileExists(r *run, a py.Args) any {
	name := path.Clean(a.Str(0))
	if path.IsAbs(name) || strings.HasPrefix(name, "../") {
		py.Raise("pillar.file_exists: %q is outside the tree", name)
	}
	p := probe{Read: Read{Kind: Exists, Key: name}}
	if r.t.Truth(a.At(1)) {
		p.env = a.Str(1)
	}
	r.probe(p)
	return r.in.exists(p.env, name)
}

// settings returns where config.get and config.option look, the first on top, less those whose argument is true.
func (r *run) settings(a py.Args, omitOpts, omitGrains, omitPillar, omitMaster int) []any {
	var sources []any
	for i, kind := range []Kind{Opt, Grain, Pillar} {
		if !r.t.Truth(a.At([]int{omitOpts, omitGrains, omitPillar}[i])) {
			sources = append(sources, r.dict(kind))
		}
	}
	if master, ok := r.dict(Pillar).Get(r.t, "master"); ok && !r.t.Truth(a.At(omitMaster)) {
		sources = append(sources, master)
	}
	return sources
}

func configGet(r *run, a py.Args) any {
	sources := r.settings(a, 4, 7, 5, 6)
	if a.At(3) != nil {
		first, _, _ := strings.Cut(a.Str(0), a.Str(2))
		merged := any(r.t.NewDict())
		for i := range sources {
			if v, ok := r.t.Item(sources[len(sources)-1-i], first); ok {
				merged = pure.Merge(r.t, merged, r.t.NewDict(first, v), r.t.Str(a.At(3)), r.option("pillar_merge_lists"))
			}
		}
		sources = []any{merged}
	}
	for _, source := range sources {
		if v, ok := pure.Traverse(r.t, source, a.At(0), a.Str(2)); ok {
			if text, _ := py.AsString(v); strings.HasPrefix(text, "sdb://") {
				py.Check(py.Unsupported("config.get(%s) leads to an sdb:// address, which is not supported", r.t.Repr(a.At(0))))
			}
			return v
		}
	}
	return a.At(1)
}

func configOption(r *run, a py.Args) any {
	if !r.t.Truth(a.At(6)) {
		for _, source := range r.settings(a, 2, 3, 4, 5) {
			if v, ok := r.t.Item(source, a.At(0)); ok {
				return v
			}
		}
	}
	if a.At(1) == nil {
		return ""
	}
	return a.At(1)
}
