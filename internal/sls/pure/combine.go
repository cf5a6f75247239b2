package pure

import (
	"slices"

	"strait/internal/jinja/py"
)

// These are Python's zip and itertools, which give their tuples one at a time.
var combinationFilters = []*py.Func{
	py.NewFunc("zip(*iterables)", func(t *py.Thread, a py.Args) any { return zip(t, a.Rest(), false, nil) }),
	py.NewFunc("zip_longest(*iterables, fillvalue=None)", func(t *py.Thread, a py.Args) any { return zip(t, a.Rest(), true, a.At(1)) }),
	py.NewFunc("compress(data, selectors)", func(t *py.Thread, a py.Args) any {
		pairs := zip(t, py.Tuple{a.At(0), a.At(1)}, false, nil)
		return py.NewIterator(func() (any, bool) {
			for item := range t.Each(pairs) {
				if pair := t.Unpack(item, 2); t.Truth(pair[1]) {
					return pair[0], true
				}
			}
			return nil, false
		})
	}),
	py.NewFunc("product(*iterables, repeat=1)", func(t *py.Thread, a py.Args) any {
		t.AllocEach(count(a, 1), 32*len(a.Rest()))
		var pools [][]any
		for _, v := range a.Rest() {
			pools = append(pools, t.Items(v))
		}
		return choices(t, slices.Repeat(pools, a.Int(1)), func([]int, int) bool { return true })
	}),
	py.NewFunc("permutations(iterable, r=None)", func(t *py.Thread, a py.Args) any {
		pool := t.Items(a.At(0))
		size := len(pool)
		if a.At(1) != nil {
			size = count(a, 1)
		}
		return draws(t, pool, size, size <= len(pool), func(chosen []int, i int) bool {
			t.Scan(8 * len(chosen))
			return !slices.Contains(chosen, i)
		})
	}),
	py.NewFunc("combinations(iterable, r)", func(t *py.Thread, a py.Args) any {
		pool, size := t.Items(a.At(0)), count(a, 1)
		return draws(t, pool, size, size <= len(pool), func(chosen []int, i int) bool {
			return (len(chosen) == 0 || i > chosen[len(chosen)-1]) && len(pool)-i >= size-len(chosen)
		})
	}),
	py.NewFunc("combinations_with_replacement(iterable, r)", func(t *py.Thread, a py.Args) any {
		return draws(t, t.Items(a.At(0)), count(a, 1), true, func(chosen []int, i int) bool {
			return len(chosen) == 0 || i >= chosen[len(chosen)-1]
		})
	}),
}

// count returns an argument that cannot be negative.
func count(a py.Args, i int) int {
	if a.Int(i) < 0 {
		a.Refuse(i, "zero or more")
	}
	return a.Int(i)
}

func zip(t *py.Thread, iterables py.Tuple, longest bool, fill any) *py.Iterator {
	var iterators []*py.Iterator
	for _, v := range iterables {
		iterators = append(iterators, t.Iterate(v))
	}
	return py.NewIterator(func() (any, bool) {
		t.AllocItems(len(iterators))
		row, more := make(py.Tuple, len(iterators)), false
		for i, it := range iterators {
			item, ok := it.Next(t)
			if !ok && !longest {
				return nil, false
			} else if !ok {
				item = fill
			}
			row[i], more = item, more || ok
		}
		return row, more
	})
}

func draws(t *py.Thread, pool []any, size int, possible bool, fits func(chosen []int, i int) bool) *py.Iterator {
	if !possible {
		return t.Iterate(py.Tuple{})
	}
	t.AllocEach(size, 32)
	return choices(t, slices.Repeat([][]any{pool}, size), fits)
}

// choices yields, in order, each tuple of one item from each pool in which every index fits those before it.
func choices(t *py.Thread, pools [][]any, fits func(chosen []int, i int) bool) *py.Iterator {
	var chosen []int
	next, done := 0, slices.ContainsFunc(pools, func(pool []any) bool { return len(pool) == 0 })
	back := func() {
		if done = len(chosen) == 0; !done {
			next, chosen = chosen[len(chosen)-1]+1, chosen[:len(chosen)-1]
		}
	}
	return py.NewIterator(func() (any, bool) {
		for !done && len(chosen) < len(pools) {
			t.Step(1)
			switch {
			case next >= len(pools[len(chosen)]):
				back()
			case fits(chosen, next):
				next, chosen = 0, append(chosen, next)
			default:
				next++
			}
		}
		if done {
			return nil, false
		}
		t.AllocItems(len(pools))
		row := make(py.Tuple, len(pools))
		for i, at := range chosen {
			row[i] = pools[i][at]
		}
		back()
		return row, true
	})
}
