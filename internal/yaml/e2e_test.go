//go:build e2e

package yaml

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

var record = flag.Bool("record", false, "write what Salt gives to "+recordedFile)

const askSalt = `
import json, sys
import salt.utils.yaml

def load(text):
    try:
        return repr(salt.utils.yaml.safe_load(text))
    except Exception:
        return "error"

def dump(v, o):
    return salt.utils.yaml.safe_dump(
        v, default_flow_style=[False, True, None][o["Style"]], sort_keys=o["SortKeys"], indent=o["Indent"],
        width=o["Width"], allow_unicode=not o["ASCII"], default_style=chr(o["Quote"]) if o["Quote"] else None)

json.dump([load(job) if isinstance(job, str) else dump(*job) for job in json.load(sys.stdin)], sys.stdout)
`

func ask(t *testing.T, jobs []any) []string {
	input, err := json.Marshal(jobs)
	var answers []string
	if err == nil {
		err = json.Unmarshal([]byte(lab.Python(t, lab.Latest, askSalt, string(input))), &answers)
	}
	if err != nil || len(answers) != len(jobs) {
		t.Fatal(len(answers), "answers:", err)
	}
	return answers
}

func TestRecordingIsWhatSaltGives(t *testing.T) {
	cases := recorded(t)
	var jobs []any
	for _, c := range cases {
		jobs = append(jobs, c.Text)
	}
	var lines [][]byte
	for i, answer := range ask(t, jobs) {
		if answer != cases[i].Salt && !*record {
			t.Errorf("%q: Salt gives %s, but %s is recorded", cases[i].Text, answer, cases[i].Salt)
		}
		lines = append(lines, value.JSON(value.MapOf("Text", cases[i].Text, "Salt", answer)))
	}
	if *record {
		if err := os.WriteFile(recordedFile, []byte("[\n"+string(bytes.Join(lines, []byte(",\n")))+"\n]\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDumpsAsSaltDoes(t *testing.T) {
	var jobs []any
	for seed := range 3000 {
		jobs = append(jobs, []any{json.RawMessage(value.JSON(values(3).Example(seed))), options.Example(seed)})
	}
	for seed, want := range ask(t, jobs) {
		if got := Dump(values(3).Example(seed), options.Example(seed)); got != want {
			t.Fatalf("with %+v\n got %q\nwant %q", options.Example(seed), got, want)
		}
	}
}

// Templates paste the output of the yaml filter in at any depth, and do not indent its later lines.
func TestLoadsPastedTextAsSaltDoes(t *testing.T) {
	var jobs []any
	for seed := range 2000 {
		before := strings.ReplaceAll(Dump([]any{values(2).Example(seed + 1)}, DumpOptions{ASCII: true}), "\n", "\n  ")
		pasted := Dump(values(3).Example(seed), DumpOptions{Style: Flow, Width: 20})
		jobs = append(jobs, "a:\n  "+before+"- b: |\n      {x:\n      'y\n    c:\n              d: "+pasted+"e: 'f'#g\n")
	}
	for i, want := range ask(t, jobs) {
		if got := loaded(value.Str(jobs[i])); got != want {
			t.Fatalf("%q\n got %s\nwant %s", jobs[i], got, want)
		}
	}
}
