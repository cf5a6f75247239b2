package outputter_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"strait/internal/lab"
	"strait/internal/outputter"
	"strait/internal/value"
	"strait/internal/yaml"
)

func Example() {
	_ = outputter.Write(os.Stdout, "nested", value.MapOf("web01", value.MapOf("roles", []string{"web"})), outputter.Options{})
	_ = outputter.Write(os.Stdout, "quiet", value.MapOf("web02", true), outputter.Options{})
	_ = outputter.Write(os.Stdout, "txt", value.MapOf("web03", "\x1b[2Jgone"), outputter.Options{})
	// Output:
	// web01:
	//     ----------
	//     roles:
	//         - web
	// web03: ?[2Jgone
}

func load(t testing.TB, text string) *value.Map {
	t.Helper()
	v, err := yaml.Load([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return v.(*value.Map)
}

// options reads the words that testdata/record.py explains.
func options(words []string) (o outputter.Options) {
	for _, word := range words {
		key, results, _ := strings.Cut(word, "=")
		switch indent, err := strconv.Atoi(word); {
		case err == nil:
			o.Indent = &indent
		case key == "terse" && results != "":
			o.Terse = []string{results}
		case key == "exclude":
			o.Exclude = []string{results}
		case word == "quiet":
			o.HideClean = true
		case word == "failed":
			o.Failed = true
		default:
			o.StateOutput = word
		}
	}
	return o
}

func TestAsSaltDoes(t *testing.T) {
	cases := load(t, lab.ReadFile(t, "testdata/cases.yaml"))
	for line := range strings.Lines(lab.ReadFile(t, "testdata/recorded.jsonl") + lab.ReadFile(t, "testdata/recorded-3007.jsonl")) {
		var title, how, want string
		var color bool
		if err := json.Unmarshal([]byte(line), &[]any{&title, &how, &color, &want}); err != nil {
			t.Fatal(err)
		}
		words := strings.Fields(how)
		o := options(words[1:])
		o.Color = color
		if got := outputter.Format(words[0], cases.Map(title).Get("data"), o); got != want {
			same := 0
			for same < min(len(got), len(want)) && got[same] == want[same] {
				same++
			}
			from := max(0, same-40)
			t.Errorf("%s as %s, colour %v, from byte %d:\n got %.120q\nwant %.120q", title, how, color, from, got[from:], want[from:])
		}
	}
}

// Salt crashes on the first two, and takes the last one's states for minions, which hides the failure.
func TestWhatSaltCannotShow(t *testing.T) {
	for text, want := range map[string]string{
		"web01: {short: {__run_num__: 0, result: true, comment: c, changes: {}}}":       "    short:\n        ----------",
		"web01: {a_|-b_|-c_|-d: {__run_num__: 0, result: [], comment: c, changes: {}}}": "    a_|-b_|-c_|-d:\n",
		"data: {a_|-b_|-c_|-d: {__run_num__: 0, result: no, comment: c, changes: {}}}":  "Failed:    1",
	} {
		if got := outputter.Format("highstate", load(t, text), outputter.Options{}); !strings.Contains(got, want) {
			t.Errorf("%s gave\n%s", text, got)
		}
	}
}

// hostile holds every control character, and sequences that would set a colour, the title and the clipboard.
var hostile = func() string {
	var b strings.Builder
	for r := range rune(0xa1) {
		b.WriteRune(r)
	}
	return b.String() + "\x1b[0;41m\x1b]0;title\a\u009b2J\x1b]52;c;aGk=\a"
}()

var ownColors = regexp.MustCompile(`\x1b\[0;(0|(1;)?3[0-7])m`)

func checkHarmless(t *testing.T, data any) {
	t.Helper()
	before := value.Repr(data)
	for _, name := range outputter.Names() {
		for _, o := range []outputter.Options{{}, {Color: true}, {StateOutput: "terse"}, {StateOutput: "mixed_id", Indent: new(-1)}} {
			text := outputter.Format(name, data, o)
			if o.Color {
				text = ownColors.ReplaceAllString(text, "")
			}
			if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
				t.Fatalf("%s with %+v wrote %q", name, o, text)
			}
		}
	}
	if value.Repr(data) != before {
		t.Fatalf("the data was changed: %s", before)
	}
}

// spoil returns copies of v, each with one key or value within it replaced by or extended with something else.
func spoil(v any) []any {
	copies := []any{hostile + "\x9b", nil, []any{hostile}, value.MapOf(hostile, 1.5)}
	switch v := v.(type) {
	case []any:
		for i, item := range v {
			for _, spoiled := range spoil(item) {
				list := append([]any{}, v...)
				list[i] = spoiled
				copies = append(copies, list)
			}
		}
	case *value.Map:
		for key, item := range v.All() {
			renamed := v.Copy()
			renamed.Delete(key)
			renamed.Set(strings.ReplaceAll("_|-"+value.Str(key), "_|-", "_|-"+hostile)[3:], item)
			copies = append(copies, renamed)
			for _, spoiled := range spoil(item) {
				m := v.Copy()
				m.Set(key, spoiled)
				copies = append(copies, m)
			}
		}
	}
	return copies
}

const everyField = `
web01:
  a_|-b_|-c_|-d: {__run_num__: 0, result: false, name: n, comment: c, start_time: s, duration: 1, data: d, warnings: [w], changes: {a: b}}
  a_|-b_|-c_|-e: {__run_num__: 1, result: true, comment: c, changes: {out: highstate, ret: {web02: [e]}}}
  a_|-b_|-c_|-f: {result: null, name: state.sls, comment: c, changes: {web03: t}}
`

func TestNoFieldReachesTheTerminal(t *testing.T) {
	for _, text := range []string{everyField, "{minions: [a], local: {b: c}}"} {
		for _, data := range spoil(load(t, text)) {
			checkHarmless(t, data)
		}
	}
}

func TestJSONAndYAMLLoseNothing(t *testing.T) {
	for _, text := range []string{hostile, "a\u0085b"} {
		data := value.MapOf(text, text)
		for name, parse := range map[string]func([]byte) (any, error){"json": value.ParseJSON, "yaml": yaml.Load} {
			if got, err := parse([]byte(outputter.Format(name, data, outputter.Options{}))); err != nil || !value.Equal(got, data) {
				t.Errorf("%s came back as %v, %v", name, got, err)
			}
		}
	}
}

func TestDepthCannotBloatTheOutput(t *testing.T) {
	const lines = 60_000
	text := strings.Repeat("\n", lines) + "end"
	var deep, orchestrated any = text, value.MapOf("web01", text)
	for range value.MaxDepth {
		deep = value.MapOf("a", deep)
	}
	for range 12 {
		orchestrated = value.MapOf("web01", value.MapOf("a_|-b_|-c_|-d",
			value.MapOf("__run_num__", 0, "result", true, "comment", "", "name", "state.orch", "changes", orchestrated)))
	}
	for _, name := range outputter.Names() {
		for _, data := range []any{deep, orchestrated} {
			got := outputter.Format(name, data, outputter.Options{})
			if len(got) > 250*lines || name != "quiet" && name != "table" && name != "profile" && !strings.Contains(got, "end") {
				t.Errorf("%s wrote %d bytes, ending %q", name, len(got), got[max(0, len(got)-50):])
			}
		}
	}
	if got := outputter.Format("txt", value.MapOf("a", text), outputter.Options{}); !strings.HasSuffix(got, "\na: end") {
		t.Error("a long but shallow answer was not shown as asked")
	}
}

func TestOneWideCellCannotBloatATable(t *testing.T) {
	rows := append(slices.Repeat([]any{"a"}, 10_000), strings.Repeat("x", 100_000))
	if got, want := outputter.Format("table", rows, outputter.Options{}), outputter.Format("nested", rows, outputter.Options{}); got != want {
		t.Errorf("the table has %d bytes, where nested has %d", len(got), len(want))
	}
}

func FuzzFormat(f *testing.F) {
	f.Add(value.JSON(load(f, everyField)))
	for _, c := range load(f, lab.ReadFile(f, "testdata/cases.yaml")).All() {
		f.Add(value.JSON(c.(*value.Map).Get("data")))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if data, err := value.ParseJSON(text); err == nil {
			checkHarmless(t, data)
		}
	})
}
