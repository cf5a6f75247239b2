package yaml

import (
	"encoding/json"
	"os"
	"testing"

	"pgregory.net/rapid"

	"strait/internal/value"
)

const recordedFile = "testdata/salt.json"

// A loadCase is a document, and what Salt makes of it as Python prints it, or "error".
type loadCase struct{ Text, Salt string }

func loaded(text string) string {
	v, err := Load([]byte(text))
	if err != nil {
		return "error"
	}
	return value.Repr(v)
}

func recorded(t testing.TB) []loadCase {
	var cases []loadCase
	data, err := os.ReadFile(recordedFile)
	if err == nil {
		err = json.Unmarshal(data, &cases)
	}
	if err != nil || len(cases) == 0 {
		t.Fatal("no cases:", err)
	}
	return cases
}

func TestLoadsAsSaltDid(t *testing.T) {
	for _, c := range recorded(t) {
		if got := loaded(c.Text); got != c.Salt {
			t.Errorf("%q\n got %s\nwant %s", c.Text, got, c.Salt)
		}
	}
}

var texts = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
	"a", "word ", "some longer words ", " ", "\n", "'", `"`, `\`, ": ", ":", " #", "#", "-", "?", ",", "[", "}", "é", "😀", "\t", "\r",
	"\u0085", "\u00a0", "\u2028", "yes", "0", "1.5", "~", "---", "<<", "=", "2024-01-02", "@", "&", "*",
}), 0, 24), func(parts []string) (text string) {
	for _, part := range parts {
		text += part
	}
	return text
})

func values(depth int) *rapid.Generator[any] {
	return rapid.Custom(func(t *rapid.T) any {
		switch rapid.IntRange(0, min(3+depth*4, 7)).Draw(t, "kind") {
		case 0:
			return rapid.SampledFrom([]any{nil, true, false, int64(-7), 1.0, 1e22, 2.5e-9}).Draw(t, "scalar")
		case 1, 2, 3:
			return texts.Draw(t, "text")
		case 4, 5:
			return append([]any{}, rapid.SliceOfN(values(depth-1), 0, 5).Draw(t, "list")...)
		}
		m := &value.Map{}
		for _, key := range rapid.SliceOfN(texts, 0, 5).Draw(t, "keys") {
			m.Set(key, values(depth-1).Draw(t, "value"))
		}
		return m
	})
}

var options = rapid.Custom(func(t *rapid.T) DumpOptions {
	return DumpOptions{
		Style:    rapid.SampledFrom([]Style{Block, Flow, FlowLeaves}).Draw(t, "style"),
		SortKeys: rapid.Bool().Draw(t, "sort"),
		Indent:   rapid.SampledFrom([]int{2, 4}).Draw(t, "indent"),
		Width:    rapid.SampledFrom([]int{80, 20, -1}).Draw(t, "width"),
		ASCII:    rapid.Bool().Draw(t, "ascii"),
		Quote:    rapid.SampledFrom([]byte{0, 0, 0, '"', '\''}).Draw(t, "quote"),
	}
})

func TestDumpReadsBack(t *testing.T) {
	for seed := range 2000 {
		v, o := values(3).Example(seed), options.Example(seed)
		text := Dump(v, o)
		if back, err := Load([]byte(text)); err != nil || !value.Equal(back, v) {
			t.Fatalf("%s with %+v is\n%s\nand reads back as %s, %v", value.Repr(v), o, text, value.Repr(back), err)
		}
	}
}

// What loads must dump and load again as the same, and relax must not change the meaning of what needs no help.
func FuzzLoad(f *testing.F) {
	for _, c := range recorded(f) {
		f.Add([]byte(c.Text))
	}
	f.Add([]byte("{:#0}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		v, _, err := LoadLines(text)
		if err != nil {
			return
		}
		if back := loaded(Dump(v, DumpOptions{})); back != value.Repr(v) {
			t.Errorf("%s reads back as %s", value.Repr(v), back)
		}
		if relaxed := relax(text); relaxed != nil && loaded(string(relaxed)) != value.Repr(v) {
			t.Errorf("%s is relaxed to %q", value.Repr(v), relaxed)
		}
	})
}
