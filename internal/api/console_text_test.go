package api

import (
	"encoding/json"
	"math"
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
	rows := stateRows(states)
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
		if rows := stateRows(returned); rows != nil {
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
		if got := asText(c.in); got != c.want {
			t.Errorf("got %.60q (%d bytes), want %.60q (%d)", got, len(got), c.want, len(c.want))
		}
	}
}
