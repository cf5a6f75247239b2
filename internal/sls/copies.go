package sls

import (
	"bytes"

	"strait/internal/jinja/py"
	"strait/internal/sls/pure"
	"strait/internal/value"
)

// Salt's functions copy a grain that is a list or a dict when they first read it, and keep that copy for the rest of the
// request. So a change to what grains.get gave shows in later calls and not in the variable grains, and a later change
// to the variable does not show in the calls.

// grainsForFunctions returns the dict in which a function finds a top-level grain.
func (r *run) grainsForFunctions(key string) *py.Dict {
	grains := r.dict(Grain)
	v, _ := grains.Get(r.t, key)
	if r.copies == nil {
		r.copies = r.t.NewDict()
	}
	_, isList := v.(*py.List)
	_, isDict := v.(*py.Dict)
	switch earlier, copied := r.in.copies.Lookup(key); {
	case r.copies.Has(r.t, key):
	case copied:
		r.copies.Set(r.t, key, r.t.FromValue(earlier))
	case isList || isDict:
		r.copies.Set(r.t, key, pure.DeepCopy(r.t, v))
	default:
		return grains
	}
	return r.copies
}

// allGrainsForFunctions is grains.items.
func (r *run) allGrainsForFunctions() *py.Dict {
	all := r.dict(Grain).Copy(r.t)
	for _, key := range r.t.Items(all) {
		if name, ok := key.(string); ok {
			v, _ := r.grainsForFunctions(name).Get(r.t, key)
			all.Set(r.t, key, v)
		}
	}
	return all
}

// noteCopies tells the result which grains the functions have copied. It returns the copies if the render has left any
// different from how it was given, or else nil.
func (r *run) noteCopies(result *Result) (changed *value.Map) {
	if r.copies == nil {
		return nil
	}
	copies, _ := r.t.ToValue(r.copies).(*value.Map)
	for key, now := range copies.All() {
		result.copied, r.layout = append(result.copied, key), value.AppendCacheKey(r.layout, key)
		was, ok := r.in.copies.Lookup(key)
		if !ok {
			was = r.in.Grains.Get(key)
		}
		if !bytes.Equal(value.AppendCacheKey(nil, now), value.AppendCacheKey(nil, was)) {
			changed = copies
		}
	}
	return changed
}

// carryCopies gives in the copies that the result's render made. It comes before any change to in.Grains.
func (r *Result) carryCopies(in *Input) {
	for _, key := range r.copied {
		if !in.copies.Has(key) {
			in.copies = in.copies.Copy()
			in.copies.Set(key, in.Grains.Get(key))
		}
	}
	if r.changed != nil {
		in.copies, in.copiesDiffer = value.Merge(in.copies, r.changed.copies, value.Overwrite, false), true
	}
}
