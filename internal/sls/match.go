package sls

import (
	"cmp"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/sls/pure"
	"strait/internal/target"
	"strait/internal/value"
)

const (
	// targetGrowth is about how much larger a compiled list is than its text.
	targetGrowth = 8
	// maxMatchedID is well above any minion's, and bounds the time that a pattern takes.
	maxMatchedID = 1024
)

func matchFunctions() []*py.Func {
	all := []*py.Func{
		hosted("match.ipcidr(tgt)", func(r *run, a py.Args) any { return r.matches("ipcidr", a.At(0), nil, "") }),
		hosted("match.filter_by(lookup, tgt_type='compound', minion_id=None, merge=None, merge_lists=False, default='default')", matchFilterBy),
		hosted("match.search_by(lookup, tgt_type='compound', minion_id=None)", matchSearchBy),
		hosted("match.ifelse(*args, tgt_type='compound', minion_id=None, merge=None, merge_lists=False)", ifElse),
	}
	for _, kind := range []string{"compound", "glob", "list", "pcre"} {
		all = append(all, hosted("match."+kind+"(tgt, minion_id=None)", func(r *run, a py.Args) any {
			return r.matches(kind, a.At(0), a.At(1), "")
		}))
	}
	for _, kind := range []string{"grain", "grain_pcre", "pillar", "pillar_pcre"} {
		all = append(all, hosted("match."+kind+"(tgt, delimiter=':')", func(r *run, a py.Args) any {
			return r.matches(kind, a.At(0), nil, a.Str(1))
		}))
	}
	return all
}

// targetIn is the ref of a compiled target in the cache.
type targetIn struct{ groups *target.Groups }

// matches decides a target for the minion, or for one like it with another id. The result depends on the answer and not
// on the id, so all the minions that give the same answer share it.
func (r *run) matches(kind string, tgt, id any, delimiter string) bool {
	expr := r.t.ToValue(tgt)
	text := value.Str(expr)
	key := value.AppendCacheKey(value.AppendCacheText(value.AppendCacheText(nil, kind), delimiter), expr)
	compiled := py.Must(shared(&r.cache, targetIn{r.in.Groups}, key, r.in.ID, func() (*target.Target, int, error) {
		compiled, err := target.Compile(kind, expr, target.Options{Groups: r.in.Groups, Delimiter: delimiter, Lenient: true})
		if err != nil {
			return nil, 0, err
		}
		return compiled, len(text)*targetGrowth + compiled.Size(), nil
	}))
	if kind == "nodegroup" || strings.Contains(text, "N@") {
		r.probe(probe{Read: Read{Kind: Groups}})
	}
	facts := compiled.Facts()
	var grains, pillar *value.Map
	if facts.Address || len(facts.Grains) > 0 {
		grains = r.changed(r.grains)
	}
	if facts.Pillar {
		pillar = r.changed(r.pillar)
		r.probe(probe{Read: Read{Kind: Pillar}}) // so that Reads shows which targets read pillar
	}
	p := probe{Read: Read{Kind: Match, Key: text}, target: compiled}
	if id != nil {
		if p.id = r.t.Str(id); len(p.id) > maxMatchedID {
			py.Raise("%w: minion_id is longer than %d bytes", py.ErrLimit, maxMatchedID)
		}
	}
	r.probe(p)
	if cmp.Or(grains, pillar) != nil {
		r.t.Unrepeatable = true
	}
	minion := target.Minion{ID: cmp.Or(p.id, r.in.ID), Grains: cmp.Or(grains, r.in.Grains), Pillar: cmp.Or(pillar, r.in.Pillar)}
	pure.Poll(r.t)
	return py.Must(compiled.Decide(minion))
}

// choose returns v, with merge merged into it.
func (r *run) choose(v, merge, lists any) any {
	switch {
	case !r.t.Truth(merge):
		return v
	case v == nil:
		return merge
	}
	return pure.Update(r.t, v, pure.DeepCopy(r.t, merge), r.t.Truth(lists))
}

// tgtType takes Salt's spelling of a list target here, which is the name of its function.
func tgtType(a py.Args) string { return strings.TrimSuffix(a.Str(1), "_") }

func matchFilterBy(r *run, a py.Args) any {
	for tgt, v := range a.Dict(0).All(r.t) {
		if r.matches(tgtType(a), tgt, a.At(2), "") {
			return r.choose(v, a.At(3), a.At(4))
		}
	}
	v, _ := a.Dict(0).Get(r.t, a.At(5))
	return v
}

func matchSearchBy(r *run, a py.Args) any {
	var keys []any
	for key, targets := range a.Dict(0).All(r.t) {
		for tgt := range r.t.Each(targets) {
			if r.matches(tgtType(a), tgt, a.At(2), "") {
				keys = r.t.Append(keys, key)
			}
		}
	}
	if keys == nil {
		return nil
	}
	return py.NewList(keys...)
}

func ifElse(r *run, a py.Args) any {
	args := a.Rest()
	if len(args)%2 == 0 {
		py.Raise("ifelse takes pairs of a target and a value, and then the value for no match")
	}
	// As in Salt, the pairs pass through a dict: of two with one target, the later value takes the earlier place.
	choices := r.t.NewDict(args[:len(args)-1]...)
	for tgt, v := range choices.All(r.t) {
		if holds, isBool := tgt.(bool); holds || !isBool && r.matches(tgtType(a), tgt, a.At(2), "") {
			return r.choose(v, a.At(3), a.At(4))
		}
	}
	return args[len(args)-1]
}
