package py

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"
)

// Equal reports a == b.
func (t *Thread) Equal(a, b any) bool {
	t.Step(1)
	if IsUndefined(a) || IsUndefined(b) {
		for _, v := range []any{a, b} {
			if u, ok := v.(*Undefined); ok {
				u.touch()
			}
		}
		return IsUndefined(a) && IsUndefined(b)
	}
	if x, y, ok := sameTexts(a, b); ok {
		t.Scan(min(len(x), len(y)))
		return x == y
	}
	if IsNumber(a) && IsNumber(b) {
		order, ok := t.compareNumbers(a, b)
		return ok && order == 0
	}
	if Same(a, b) {
		return true
	}
	t.Enter()
	defer t.Leave()
	if xs, ys, ok := sameSequences(a, b); ok {
		return slices.EqualFunc(xs, ys, t.Equal)
	}
	if isSetLike(a) && isSetLike(b) {
		return t.Len(a) == t.Len(b) && t.isSubset(a, b)
	}
	switch x := a.(type) {
	case *Dict:
		y, ok := b.(*Dict)
		return ok && t.equalDicts(x, y)
	case Range:
		y, ok := b.(Range)
		n := x.Len(t)
		return ok && n == y.Len(t) && (n == 0 || x.Start == y.Start && (n == 1 || x.Step == y.Step))
	}
	return false
}

// Same reports "a is b". Numbers and text, whose identity is an accident in Python, are the same if they are equal.
func Same(a, b any) bool {
	x, ok := a.(Tuple)
	if !ok {
		return a == b
	}
	y, ok := b.(Tuple)
	return ok && len(x) == len(y) && (len(x) == 0 || &x[0] == &y[0])
}

func (t *Thread) equalDicts(x, y *Dict) bool {
	if x.Len(t) != y.Len(t) {
		return false
	}
	for key, mine := range x.All(t) {
		if theirs, ok := y.Get(t, key); !ok || !t.Equal(mine, theirs) {
			return false
		}
	}
	return !x.Ordered || !y.Ordered || slices.EqualFunc(t.Items(x), t.Items(y), t.Equal)
}

// sameTexts returns two strings, or two bytes.
func sameTexts(a, b any) (x, y string, ok bool) {
	x, aOK := text(a)
	y, bOK := text(b)
	_, aIsBytes := a.(Bytes)
	_, bIsBytes := b.(Bytes)
	return x, y, aOK && bOK && aIsBytes == bIsBytes
}

// compareNumbers compares exactly, and reports false if either is not a number (NaN).
func (t *Thread) compareNumbers(a, b any) (int, bool) {
	i, aIsSmall := AsInt(a)
	j, bIsSmall := AsInt(b)
	x, aIsFloat := a.(float64)
	y, bIsFloat := b.(float64)
	switch {
	case aIsSmall && bIsSmall:
		return cmp.Compare(i, j), true
	case math.IsNaN(x) || math.IsNaN(y):
		return 0, false
	case aIsFloat && bIsFloat || math.IsInf(x, 0) || math.IsInf(y, 0):
		return cmp.Compare(x, y), true
	}
	for _, v := range []any{a, b} {
		if n, ok := v.(*big.Int); ok {
			t.Step(words(n))
		}
	}
	t.Step(4)
	return exact(a).Cmp(exact(b)), true
}

// Compare applies one of == != < <= > >=, "in" and "not in".
func (t *Thread) Compare(op string, a, b any) bool {
	switch op {
	case "==", "!=":
		return t.Equal(a, b) == (op == "==")
	case "in", "not in":
		return t.Contains(b, a) == (op == "in")
	}
	t.Step(1)
	if IsNumber(Defined(a)) && IsNumber(b) {
		order, ok := t.compareNumbers(a, b)
		return ok && holds(op, order)
	}
	if x, y, ok := sameTexts(a, Defined(b)); ok {
		t.Scan(min(len(x), len(y)))
		return holds(op, strings.Compare(x, y))
	}
	if xs, ys, ok := sameSequences(a, b); ok {
		t.Enter()
		defer t.Leave()
		for i := range min(len(xs), len(ys)) {
			if !t.Equal(xs[i], ys[i]) {
				return t.Compare(op, xs[i], ys[i])
			}
		}
		return holds(op, len(xs)-len(ys))
	}
	if !isSetLike(a) || !isSetLike(b) {
		Raise("'%s' not supported between instances of '%s' and '%s'", op, TypeName(a), TypeName(b))
	}
	if op[0] == '<' {
		return holds(op, t.Len(a)-t.Len(b)) && t.isSubset(a, b)
	}
	return holds(op, t.Len(a)-t.Len(b)) && t.isSubset(b, a)
}

// holds reports whether an order, such as cmp.Compare gives, satisfies one of < <= > >=.
func holds(op string, order int) bool {
	if order == 0 {
		return len(op) == 2
	}
	return order < 0 == (op[0] == '<')
}

// Contains reports "item in container".
func (t *Thread) Contains(container, item any) bool {
	if items, ok := sequence(container); ok {
		return t.indexOf(items, item) >= 0
	}
	if s, ok := text(container); ok {
		_, part, ok := sameTexts(container, Defined(item))
		if n, isInt := item.(int64); isInt && 0 <= n && n <= math.MaxUint8 && TypeName(container) == "bytes" {
			part, ok = string([]byte{byte(n)}), true
		}
		if !ok {
			Raise("'in <string>' requires string as left operand, not %s", TypeName(item))
		}
		t.Scan(len(s))
		return strings.Contains(s, part)
	}
	switch c := container.(type) {
	case *Dict:
		return c.Has(t, item)
	case Container:
		return c.Contains(t, item)
	}
	return t.search(container, item)
}

func (t *Thread) search(iterable, item any) bool {
	for other := range t.Each(iterable) {
		if t.Equal(other, item) {
			return true
		}
	}
	return false
}

func (t *Thread) indexOf(items []any, item any) int {
	if s, ok := item.(string); ok && len(s) < bytesPerStep {
		// Looking for a name in a long list of names is common, and far cheaper for each than a step.
		t.Step(len(items) / 8)
		return slices.IndexFunc(items, func(other any) bool {
			if o, ok := other.(string); ok {
				return o == s
			}
			return t.Equal(other, item)
		})
	}
	return slices.IndexFunc(items, func(other any) bool { return t.Equal(other, item) })
}

// Contains reports whether item is one of the keys, values or pairs.
func (v *View) Contains(t *Thread, item any) bool {
	switch v.kind {
	case viewKeys:
		return v.dict.Has(t, item)
	case viewValues:
		return t.search(v, item)
	default:
		pair, ok := AsTuple(item)
		if !ok || len(pair) != 2 {
			return false
		}
		mine, ok := v.dict.Get(t, pair[0])
		return ok && t.Equal(mine, pair[1])
	}
}

// Contains reports whether item is one of the numbers.
func (r Range) Contains(t *Thread, item any) bool {
	n, ok := AsInt(item)
	if !ok {
		return t.search(r, item)
	}
	if r.Step > 0 {
		return r.Start <= n && n < r.Stop && uint64(n-r.Start)%uint64(r.Step) == 0
	}
	return r.Stop < n && n <= r.Start && uint64(r.Start-n)%uint64(-r.Step) == 0
}

// Sort sorts items stably, by key if that is not nil.
func (t *Thread) Sort(items []any, key func(any) any, reverse bool) {
	t.sortBy(items, key, reverse, func(a, b any) bool { return t.Compare("<", a, b) })
}

func (t *Thread) sortBy(items []any, key func(any) any, reverse bool, less func(a, b any) bool) {
	type keyed struct{ key, item any }
	t.AllocEach(len(items), 2*itemSize)
	all := make([]keyed, len(items))
	for i, item := range items {
		if all[i] = (keyed{item, item}); key != nil {
			all[i].key = key(item)
		}
	}
	slices.SortStableFunc(all, func(a, b keyed) int {
		if reverse {
			a, b = b, a
		}
		if less(a.key, b.key) {
			return -1
		}
		return 0 // the stable sort asks only whether a comes first
	})
	for i := range items {
		items[i] = all[i].item
	}
}
