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
			_, ok := pure.Traverse(r.t, r.grainsForFunctions(r.topKey(a.At(0), ":")), a.At(0), ":")
			return ok
		}),
		hosted("grains.equals(key, value)", func(r *run, a py.Args) any {
			return r.t.Str(a.At(1)) == r.t.Str(r.get(Grain, a.At(0), "", ":"))
		}),
		hosted("grains.item(*args, default='', delimiter=':')", func(r *run, a py.Args) any {
			return r.items(Grain, a.Rest(), a.At(1), a.Str(2))
		}),
		hosted("grains.items()", func(r *run, _ py.Args) any { return r.allGrainsForFunctions() }),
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
	source := r.dict(kind)
	if kind == Grain {
		source = r.grainsForFunctions(r.topKey(key, delimiter))
	}
	if v, ok := pure.Traverse(r.t, source, key, delimiter); ok {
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
