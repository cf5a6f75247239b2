package sls

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"strait/internal/value"
)

const casesFile = "testdata/cases.txt"

// A saltCase is a file to render, and what Salt gave: text or data as Python prints it, or "error".
type saltCase struct {
	Path, SLS, Text string

	line int // of the answer, from 0
	want string
}

func saltCases() (lines []string, cases []saltCase, files map[string]string) {
	files = map[string]string{}
	for _, f := range must(txtar.ParseFile("testdata/tree.txtar")).Files {
		files[f.Name] = string(f.Data)
	}
	lines = strings.Split(string(must(os.ReadFile(casesFile))), "\n")
	for i, line := range lines {
		want, ok := strings.CutPrefix(line, "\t")
		if !ok {
			continue
		}
		c := saltCase{Path: "a.sls", SLS: "a", Text: lines[i-1], line: i, want: want}
		if name, ok := strings.CutPrefix(c.Text, "sls "); ok {
			c.SLS, c.Text, c.Path = name, "", strings.ReplaceAll(name, ".", "/")+".sls"
			if _, ok := files[c.Path]; !ok {
				c.Path = strings.TrimSuffix(c.Path, ".sls") + "/init.sls"
			}
		} else if !strings.HasPrefix(c.Text, "{%") {
			c.Text = "{{ " + c.Text + " }}"
		}
		cases = append(cases, c)
	}
	return lines, cases, files
}

func saltInput(t testing.TB, files map[string]string) Input {
	in, minion := *inputFor(t, files), mapOf(files["minion.yaml"])
	in.ID, in.Grains, in.Pillar = minion.Text("id"), minion.Map("grains"), minion.Map("pillar")
	return in
}

func TestRendersAsSaltDid(t *testing.T) {
	lines, cases, files := saltCases()
	r, minion := renderer(Config{}), saltInput(t, files)
	for _, c := range cases {
		in := minion
		if in.Path, in.SLS = c.Path, c.SLS; c.Text != "" {
			in.Text, in.Pipeline = []byte(c.Text), "jinja"
		}
		result, err := r.Render(t.Context(), &in)
		if got := shown(result, err); got != c.want && (err == nil || c.want != "error") {
			t.Errorf("%s\n got %s\nwant %s", lines[c.line-1], got, c.want)
		}
	}
}

// Any template ends within its budget, in data or in an error with a place, and gives the same when remembered.
func FuzzRender(f *testing.F) {
	_, cases, files := saltCases()
	for _, c := range cases {
		f.Add(c.Text + files[c.Path])
	}
	cfg := Config{HostConfig: HostConfig{MaxSteps: 100_000, MaxBytes: 1 << 20, CacheSize: 1 << 20}}
	warm, minion := renderer(cfg), saltInput(f, files)
	before := value.Repr([]any{minion.Grains, minion.Pillar})
	f.Fuzz(func(t *testing.T, text string) {
		in := minion
		in.Text, in.Pipeline = []byte(text), "jinja"
		fresh, err := renderer(cfg).Render(t.Context(), &in)
		if e, ok := errors.AsType[*Error](err); err != nil && (!ok || e.File == "") {
			t.Errorf("an error without a place: %v", err)
		}
		for range 2 {
			if err == nil && fresh.Repeatable && shown(warm.Render(t.Context(), &in)) != shown(fresh, nil) {
				t.Error("a remembered result differs")
			}
		}
		if value.Repr([]any{minion.Grains, minion.Pillar}) != before {
			t.Error("the input was changed")
		}
	})
}
