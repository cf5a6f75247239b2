package sls

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"strait/internal/jinja/py"
)

// Each of Salt's filters and functions is given large arguments again and again, and its results are kept. Unless that
// meets a limit or another error, no more than the budget allows for may be held at the end.
func TestNoFunctionKeepsWhatItHasNotPaidFor(t *testing.T) {
	const budget, passes = 512 << 10, 99
	var stats runtime.MemStats
	heap := func() int64 {
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	var held, finished int64
	environment().Globals["weigh"] = py.NewFunc("weigh(kept)", func(_ *py.Thread, a py.Args) any {
		finished++
		before := stats.TotalAlloc
		if runtime.ReadMemStats(&stats); stats.TotalAlloc-before > 4*budget {
			held = heap()
		}
		runtime.KeepAlive(a.At(0))
		return nil
	})
	defer delete(environment().Globals, "weigh")

	var calls []string
	for _, name := range slices.Sorted(maps.Keys(environment().Filters)) {
		calls = append(calls, "v | "+name, "v | "+name+"(v)", "v | "+name+"('a', v)")
	}
	for _, name := range slices.Sorted(maps.Keys(functions())) {
		calls = append(calls, "salt."+name+"(v)", "salt."+name+"(v, v)", "salt."+name+"('a', v)")
	}
	in := inputFor(t, nil)
	for _, v := range []string{`'"' ~ 'a/b c' * 8000 ~ '"'`, `['a' * 40000] + range(2000) | list`, `dict(range(999) | zip(range(999)), a='a' * 40000)`} {
		for _, call := range calls {
			in.Text = fmt.Appendf(nil, "{%% set v, l = %s, [] %%}{%% for _ in range(%d) %%}{%% do l.append(%s) %%}{%% endfor %%}{%% do weigh(l) %%}", v, passes, call)
			held = 0
			runtime.ReadMemStats(&stats)
			_, err := renderer(Config{HostConfig: HostConfig{MaxBytes: budget, MaxSteps: 500_000}}).Render(t.Context(), in)
			if held > 0 && held-heap() > 4*budget || err != nil && strings.Contains(err.Error(), "internal error") {
				t.Errorf("%s, where v is %s: %d KiB were held, and the error is %v", call, v, held>>10, err)
			}
		}
	}
	if finished < 100 {
		t.Errorf("only %d renders came to their end", finished)
	}
}
