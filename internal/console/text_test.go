package console

import (
	"encoding/json"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"strait/internal/value"
)

func TestStateRowsPutFailuresAndChangesFirst(t *testing.T) {
	states := &value.Map{}
	for id, state := range value.MapOf(
		"quiet", value.MapOf("result", true, "changes", &value.Map{}, "duration", math.NaN()),
		"later", value.MapOf("result", true, "changes", "any shape", "__run_num__", 2, "duration", math.Inf(1)),
		"sooner", value.MapOf("result", true, "changes", value.MapOf("diff", "+a\n", "mode", "0644"), "__run_num__", 1, "duration", "1.5 ms"),
		"dry", value.MapOf("result", nil),
		"broken", value.MapOf("result", false, "comment", []any{"one", "two"}, "__run_num__", 9),
	).All() {
		states.Set("file_|-"+value.Str(id)+"_|-a_|-b_|-managed", state)
	}
	rows := new(fullPage).stateRows(states)
	var got []string
	for _, row := range rows {
		got = append(got, row.ID+" "+row.Verdict)
	}
	if want := []string{"broken failed", "sooner changed", "later changed", "dry would change", "quiet unchanged"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	want := stateRow{Verdict: "changed", ID: "sooner", Function: "file.managed", Name: "a_|-b", Diff: "+a", Changes: "mode: '0644'", Milliseconds: 1.5, order: 1}
	if rows[1] != want {
		t.Errorf("got %+v, want %+v", rows[1], want)
	}
	if _, err := json.Marshal(rows); err != nil {
		t.Errorf("a minion's numbers break the reply: %v", err)
	}
}

func TestOnlyAWholeStateRunIsDrawnAsOne(t *testing.T) {
	state := value.MapOf("result", true)
	for _, returned := range []any{
		nil, "text", []any{"Rendering SLS failed"}, &value.Map{}, value.MapOf("a_|-b_|-c", state), value.MapOf("a_|-b_|-c_|-d", "text"),
		value.MapOf("a_|-b_|-c_|-d", state, "note", "this would be lost"),
	} {
		if rows := new(fullPage).stateRows(returned); rows != nil {
			t.Errorf("%v gives %v", returned, rows)
		}
	}
}

func TestAsText(t *testing.T) {
	for _, c := range []struct {
		in   any
		want string
	}{
		{"<b>\x1b[2J\n", "<b>?[2J"},
		{true, "True"},
		{value.MapOf("big", int64(math.MaxInt64), "odd", math.NaN()), "big: 9223372036854775807\nodd: .nan"},
		{strings.Repeat("é", maxText), strings.Repeat("é", maxText)},
		{strings.Repeat("é", maxText+1), strings.Repeat("é", maxText) + "…"},
	} {
		if got := new(fullPage).asText(c.in); got != c.want {
			t.Errorf("got %.60q (%d bytes), want %.60q (%d)", got, len(got), c.want, len(c.want))
		}
	}
}

func TestIndentationDoesNotMultiplyAMinionsText(t *testing.T) {
	var deep any = strings.Repeat("a\n", 100_000)
	for range 95 {
		deep = value.MapOf("k", deep)
	}
	grains := &value.Map{}
	for i := range 100 {
		grains.Set(fmt.Sprintf("%03d", i), deep)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	entries := textEntries(grains)
	runtime.ReadMemStats(&after)
	if first, last := entries[0].Text, entries[99].Text; len(first) != maxText+len("…") || len(last) != 2*maxSummary+len("…") {
		t.Errorf("the first has %d bytes, and the last %d", len(first), len(last))
	}
	if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 1000 { // written out, they come to 1,800 MiB
		t.Errorf("%d MiB were allocated", used)
	}
}
