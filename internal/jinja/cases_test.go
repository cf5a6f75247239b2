package jinja

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"strait/internal/jinja/py"
)

// A testCase is a line of testdata/cases.txt, which explains the format.
type testCase struct {
	line    int
	source  string
	options Options
	lenient bool
	files   map[string]string
}

func readLines(t testing.TB, path string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

func readCases(t testing.TB, path string) (cases []testCase) {
	t.Helper()
	c := testCase{files: map[string]string{}}
	for i, line := range readLines(t, path) {
		line = strings.NewReplacer("␤", "\n", "␍", "\r").Replace(line)
		switch word, rest, _ := strings.Cut(line, " "); {
		case word == "@options":
			c.options, c.lenient = readOptions(t, rest)
		case word == "@file":
			name, text, _ := strings.Cut(rest, " ")
			c.files[name] = text
		case word != "@" && line != "":
			c.line, c.source = i+1, line
			cases = append(cases, c)
		}
	}
	return cases
}

func readOptions(t testing.TB, text string) (Options, bool) {
	t.Helper()
	var o struct {
		Options
		Lenient bool
	}
	d := json.NewDecoder(strings.NewReader(strings.NewReplacer("_string", "", "_", "").Replace(text)))
	d.DisallowUnknownFields()
	if err := d.Decode(&o); err != nil {
		t.Fatal(err)
	}
	return o.Options, o.Lenient
}

func (c testCase) render(thread *py.Thread) (*Output, error) {
	var env Env
	tmpl, err := env.Parse("main", c.source, c.options)
	if err != nil {
		return nil, err
	}
	return tmpl.Render(thread, Input{
		Vars:    func(name string) (any, bool) { return "G", name == "given" },
		Load:    loader(&env, c.files, c.options),
		Lenient: c.lenient,
	})
}

func loader(env *Env, files map[string]string, o Options) func(name, from string) (*Template, map[string]any, error) {
	return func(name, _ string) (*Template, map[string]any, error) {
		text, ok := files[name]
		if !ok {
			return nil, nil, fmt.Errorf("template %q: %w", name, fs.ErrNotExist)
		}
		tmpl, err := env.Parse(name, text, o)
		return tmpl, nil, err
	}
}

func newThread(t testing.TB) *py.Thread { return py.NewThread(t.Context(), py.Limits{}) }

// Each template gives the text that it gave in real Jinja2, or fails if it failed there.
func TestRecordedCases(t *testing.T) {
	cases, recorded := readCases(t, "testdata/cases.txt"), readLines(t, "testdata/recorded.jsonl")
	if len(cases) != len(recorded) {
		t.Fatalf("%d cases but %d results; record them again with STRAIT_RECORD=1 go test -tags e2e", len(cases), len(recorded))
	}
	for i, c := range cases {
		var want *string
		if err := json.Unmarshal([]byte(recorded[i]), &want); err != nil {
			t.Fatal(err)
		}
		switch out, err := c.render(newThread(t)); {
		case errors.Is(err, errBug), err != nil && want != nil:
			t.Errorf("cases.txt:%d: %s\n got %v\nwant %s", c.line, c.source, err, recorded[i])
		case err == nil && (want == nil || out.Text != *want):
			t.Errorf("cases.txt:%d: %s\n got %q\nwant %s", c.line, c.source, out.Text, recorded[i])
		}
	}
}
