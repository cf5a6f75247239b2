package console

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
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
	rows := new(fullPage).stateRows(statesOf(states))
	var got []string
	for _, row := range rows {
		got = append(got, row.ID+" "+row.Verdict)
	}
	if want := []string{"broken failed", "sooner changed", "later changed", "dry would change", "quiet unchanged"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	want := stateRow{
		Verdict: "changed", ID: "sooner", Function: "file.managed", Name: "a_|-b", Milliseconds: 1.5,
		Changes: []block{{"diff", excerpt{Text: "+a"}}, {"", excerpt{Text: "mode: '0644'"}}},
	}
	if !reflect.DeepEqual(rows[1], want) {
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
		if states := statesOf(returned); states != nil {
			t.Errorf("%v gives %v", returned, states)
		}
	}
}

func TestAsText(t *testing.T) {
	half := strings.Repeat("é", maxText/4)
	for _, c := range []struct {
		in   any
		want string
	}{
		{"<b>\x1b[2J\n", "<b>"},
		{"\x1b[1;31mred\x1b(B\x1b[m \x1b]8;;http://a.test\x1b\\link\x1b]8;;\a \x00\x1b", "red link ??"},
		{"10%\r100%\r\ndone", "10%\n100%\ndone"},
		{value.MapOf("out", "\x1b[31ma\x1b[0m \n\tb\n", "word", "\x1b[1mno"), "out: |\n  a \n  \tb\nword: 'no'"},
		{[]any{value.MapOf("a", []any{"x\ny", []any{}}, "b", nil), []any{int64(1), "1"}}, "- a:\n    - |\n      x\n      y\n    - []\n  b: null\n- - 1\n  - '1'"},
		{true, "True"},
		{value.MapOf("big", int64(math.MaxInt64), "odd", math.NaN()), "big: 9223372036854775807\nodd: .nan"},
		{half + half, half + half},
		{"a" + half + half + "z", "a" + half[2:] + "\n[4 bytes are left out here]\n" + half[2:] + "z"},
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
	if first, last := entries[0].Text, entries[99].Text; len(first) > maxText+50 || len(last) > 2*maxSummary+50 {
		t.Errorf("the first has %d bytes, and the last %d", len(first), len(last))
	}
	if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 1000 { // written out, they come to 1,800 MiB
		t.Errorf("%d MiB were allocated", used)
	}
}

func TestLongOutputHidesNeitherErrorsNorItsEnd(t *testing.T) {
	stdout := "start" + strings.Repeat(".", 2*maxText) + "end"
	blocks := new(fullPage).blocks(value.MapOf("retcode", int64(2), "stdout", stdout, "stderr", "no space\nleft"))
	want := []block{
		{"stderr", excerpt{Text: "no space\nleft"}},
		{"stdout", excerpt{stdout[:maxText/2], len(stdout) - maxText, stdout[len(stdout)-maxText/2:]}},
		{"", excerpt{Text: "retcode: 2"}},
	}
	if !reflect.DeepEqual(blocks, want) {
		t.Errorf("got %.30v", blocks)
	}
}
