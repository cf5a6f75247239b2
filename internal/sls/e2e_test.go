//go:build e2e

package sls

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"strait/internal/jinja"
	"strait/internal/lab"
	"strait/internal/value"
)

var record = flag.Bool("record", false, "write what Salt gives to "+casesFile)

const renderInSalt = `
import io, json, logging, os, sys
import salt.config, salt.pillar, salt.template, salt.utils.yaml

root, scratch = sys.argv[1:]
logging.disable()
opts = salt.config.master_config(None)
minion = salt.utils.yaml.safe_load(open(root + "/minion.yaml"))
opts.update(pillar_roots={"base": [root]}, file_roots={"base": []}, cachedir=scratch, pki_dir=scratch,
            extension_modules=scratch, gpg_keydir=root + "/keys", pillar=minion["pillar"], id=minion["id"])
pillar = salt.pillar.Pillar(opts, minion["grains"], minion["id"], "base")

def plain(v):
    if isinstance(v, dict):
        return {key: plain(item) for key, item in v.items()}
    return [plain(item) for item in v] if isinstance(v, list) else v

def render(case):
    path = os.path.join(root, case["Path"])
    if case["Text"]:
        with open(path, "w") as f:
            f.write(case["Text"])
    try:
        data = salt.template.compile_template(
            path, pillar.rend, "jinja" if case["Text"] else "jinja|yaml", [], [], "base", case["SLS"], _pillar_rend=True)
    except Exception:
        return "error"
    return repr(data.read() if isinstance(data, io.StringIO) else plain(data))

json.dump([render(case) for case in json.load(sys.stdin)], sys.stdout)
`

func askSalt(t *testing.T, root string, cases []saltCase) []string {
	var answers []string
	output := lab.Python(t, lab.Latest, renderInSalt, string(must(json.Marshal(cases))), root, t.TempDir())
	if err := json.Unmarshal([]byte(output), &answers); err != nil || len(answers) != len(cases) {
		t.Fatal(len(answers), "answers:", err)
	}
	return answers
}

// With TestRendersAsSaltDid, this compares us with Salt.
func TestRecordingIsWhatSaltGives(t *testing.T) {
	lines, cases, files := saltCases()
	for i, answer := range askSalt(t, write(t, files), cases) {
		c := cases[i]
		if lines[c.line] = "\t" + answer; answer != c.want && !*record {
			t.Errorf("%s\nSalt gives %s\n  recorded %s", lines[c.line-1], answer, c.want)
		}
	}
	if *record {
		if err := os.WriteFile(casesFile, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDecryptsWhatGnuPGWrites(t *testing.T) {
	root := must(os.MkdirTemp("", "gpg")) // a short name, for the agent's socket
	home := filepath.Join(root, "keys")
	run := func(program, stdin string, args ...string) string {
		cmd := exec.Command(lab.Program(t, program, "gnupg"), append([]string{"--homedir", home}, args...)...)
		cmd.Stdin = strings.NewReader(stdin)
		return lab.Output(t, cmd)
	}
	t.Cleanup(func() {
		run("gpgconf", "", "--kill", "gpg-agent")
		_ = os.RemoveAll(root)
	})
	if err := os.Mkdir(home, 0o700); err != nil {
		t.Fatal(err)
	}
	encrypt := func(to, text string, args ...string) string {
		return run("gpg", text, append(args, "--batch", "--armor", "--trust-model", "always", "--encrypt", "--recipient", to)...)
	}
	for _, algorithm := range []string{"default", "future-default"} {
		run("gpg", "", "--batch", "--passphrase", "", "--quick-generate-key", "<"+algorithm+"@example.com>", algorithm)
	}
	const rsa, curve = "<default@example.com>", "<future-default@example.com>"
	secrets := value.MapOf(
		"rsa", encrypt(rsa, "one\n\n"), "curve", []string{"before " + encrypt(curve, "two\n") + encrypt(rsa, "é")},
		"escaped", strings.ReplaceAll(encrypt(rsa, "three"), "\n", `\n`), "text", encrypt(curve, "a\nb\n", "--textmode"),
		"bytes", encrypt(rsa, "\xff\r\n\x00"), "hidden", encrypt(curve, "four", "--throw-keyids", "--comment", "a: b"),
		"signed", encrypt(rsa, "five", "--sign"), "plain", "six\n", "number", 7)
	lab.WriteTree(t, root, map[string]string{
		"minion.yaml": "{id: web01, grains: {}, pillar: {}}",
		"a.sls":       "#!yaml|gpg\n" + string(value.JSON(secrets)),
		"b.sls":       "#!gpg|yaml\n" + encrypt(rsa, "whole: [file]\n"),
	})

	if _, err := loadKeyring(home); err == nil || !strings.Contains(err.Error(), "--export-secret-keys") {
		t.Errorf("GnuPG's own folder gives %v, and not how to export from it", err)
	}
	lab.WriteTree(t, home, map[string]string{
		"secret.asc": run("gpg", "", "--export-secret-keys", "--armor", rsa),
		"curve.gpg":  run("gpg", "", "--export-secret-keys", curve),
	})
	cases := []saltCase{{Path: "a.sls", SLS: "a"}, {Path: "b.sls", SLS: "b"}}
	r, files := renderer(Config{HostConfig: HostConfig{GPGKeyDir: home}}), base(root)
	for i, want := range askSalt(t, root, cases) {
		if got := shown(r.Render(t.Context(), &Input{Files: files, SaltEnv: "base", Path: cases[i].Path})); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestKnowsEveryFilterOfSalt(t *testing.T) {
	const list = `
import jinja2, salt.utils.templates, salt.utils.jinja
from salt.utils.decorators.jinja import JinjaFilter
env = jinja2.Environment(extensions=[salt.utils.jinja.SerializerExtension])
print(*env.filters, *JinjaFilter.salt_jinja_filters)
`
	names := strings.Fields(lab.Python(t, lab.Latest, list, ""))
	parses := func(filter string) bool {
		_, err := environment().Parse("", "{{ 1 | "+filter+" }}", jinja.Options{})
		return err == nil
	}
	if unknown := slices.DeleteFunc(slices.Clone(names), parses); len(unknown) > 0 || !slices.Contains(names, "ipwrap") || parses("nope") {
		t.Errorf("of %d filters, we lack %v", len(names), unknown)
	}
}
