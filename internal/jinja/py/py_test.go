package py

import (
	"errors"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"strait/internal/value"
)

// Operators, methods and formats are tested through templates, against real Python, in package jinja.

func TestValuesComeBackUnchanged(t *testing.T) {
	thread := NewThread(t.Context(), Limits{})
	huge := new(big.Int).Lsh(big.NewInt(1), 80)
	v := value.MapOf("z", []any{nil, true, int64(1), huge, 1.5, "é'", []byte("\xff"), []any{}}, 443, value.MapOf(nil, "a"))
	if back := thread.ToValue(thread.FromValue(v)); !value.Equal(back, v) || value.Repr(back) != value.Repr(v) {
		t.Errorf("got %v", back)
	}
	if got := thread.Repr(thread.FromValue(v)); got != value.Repr(v) {
		t.Errorf("printed as %s, but by package value as %v", got, v)
	}
	others := NewList(Tuple{Markup("a")}, Range{0, 2, 1}, thread.NewSet("s"), thread.NewDict("k", nil).Pairs())
	if got := value.Repr(thread.ToValue(others)); got != "[['a'], [0, 1], ['s'], [['k', None]]]" {
		t.Errorf("got %s", got)
	}
}

func TestToValueRefusesWhatIsNotData(t *testing.T) {
	maker := NewThread(t.Context(), Limits{})
	cycle := NewList(nil)
	cycle.Items[0] = cycle
	var shared any = strings.Repeat("x", 1000)
	for range 60 {
		shared = Tuple{shared, shared}
	}
	for want, v := range map[string]any{
		"holds itself":    cycle,
		"bytes of memory": shared,
		"is undefined":    NewList(Undefinedf("'a' is undefined")),
		"is not data":     NewFunc("f()", nil),
		"a key of type":   maker.NewDict(Tuple{}, nil),
	} {
		thread := NewThread(t.Context(), Limits{Bytes: 1 << 20})
		if err := Try(func() { thread.ToValue(v) }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLimitsAreExact(t *testing.T) {
	for name, spend := range map[string]func(*Thread, int){"steps": (*Thread).Step, "bytes": (*Thread).Alloc} {
		thread := NewThread(t.Context(), Limits{Steps: 10_000, Bytes: 10_000})
		if err := Try(func() { spend(thread, 9_999); spend(thread, 1) }); err != nil {
			t.Errorf("%s up to the limit: %v", name, err)
		}
		if err := Try(func() { spend(thread, 1) }); !errors.Is(err, ErrLimit) {
			t.Errorf("%s past the limit: %v", name, err)
		}
	}
}

func TestDictAgreesWithValueMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		thread := NewThread(t.Context(), Limits{})
		d, model := thread.NewDict(), &value.Map{}
		for i, n := range rapid.SliceOfN(rapid.Int64Range(-30, 30), 50, 200).Draw(t, "changes") {
			switch keys := model.Keys(); {
			case n < 0:
				d.Delete(thread, float64(-n))
				model.Delete(-n)
			case n == 0 && len(keys) > 0:
				d.popEnd(thread, true)
				model.Delete(keys[len(keys)-1])
			default:
				d.Set(thread, n, int64(i))
				model.Set(n, i)
			}
			if got := thread.Repr(d); got != model.String() || d.Len(thread) != model.Len() {
				t.Fatalf("got %s, want %v", got, model)
			}
		}
	})
}

// Concat extends strings in place, which must never show in one that it gave out before.
func TestConcatLeavesEarlierResultsAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		thread := NewThread(t.Context(), Limits{})
		got := []string{strings.Repeat("x", 300)}
		want := slices.Clone(got)
		for range 40 {
			i := len(got) - 1 - rapid.IntRange(0, len(got)-1).Draw(t, "age")
			more := rapid.StringMatching("[ab]{0,2}").Draw(t, "more")
			got, want = append(got, thread.Concat(got[i], more)), append(want, want[i]+more)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
