package sls

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"strait/internal/value"
)

func layers(depth int) *rapid.Generator[*value.Map] {
	return rapid.Custom(func(t *rapid.T) *value.Map {
		scalar := rapid.SampledFrom([]any{nil, int64(1), int64(2), true, "a"})
		m := &value.Map{}
		for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 0, 3).Draw(t, "keys") {
			switch rapid.IntRange(0, min(depth+1, 2)).Draw(t, "kind") {
			case 0:
				m.Set(key, append([]any{}, rapid.SliceOfN(scalar, 0, 3).Draw(t, "list")...))
			case 1:
				m.Set(key, scalar.Draw(t, "scalar"))
			default:
				m.Set(key, layers(depth-1).Draw(t, "map"))
			}
		}
		return m
	})
}

// slsutil.merge copies everything each time, and is itself compared with Salt's.
func TestMergerAgreesWithTheSlowWayAndChangesNothing(t *testing.T) {
	r := renderer(Config{})
	for seed := range 600 {
		all := rapid.SliceOfN(layers(2), 2, 6).Example(seed)
		m := value.Merger{Strategy: []value.Strategy{value.Smart, value.Overwrite, value.Aggregate, value.None, value.Recurse}[seed%5], Lists: seed%3 > 0}
		before := value.Repr(value.List(all))
		m.Add(all[0])
		m.Add(all[1])
		early := m.Data()
		for _, layer := range all[2:] {
			m.Add(layer)
		}
		text := fmt.Appendf(nil, "#!jinja|json\n{{ salt.slsutil.merge_all(all, %q, merge_lists=%v) | tojson }}", m.Strategy, m.Lists)
		if want := shown(r.Render(t.Context(), &Input{Text: text, Defaults: value.MapOf("all", value.List(all))})); m.Data().String() != want {
			t.Fatalf("%s of %s, lists %v\n got %s\nwant %s", m.Strategy, before, m.Lists, m.Data(), want)
		}
		if value.Repr(value.List(all)) != before || !value.Equal(early, value.Merge(all[0], all[1], m.Strategy, m.Lists)) {
			t.Fatalf("merging %s changed a layer or an earlier result", before)
		}
	}
}
