package modules

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/jobarg"
	"strait/internal/value"
)

// host serves files four bytes at a time, and names a bad place for them.
type host struct {
	Host
	files    map[string]string
	tampered bool
}

var data = value.MapOf("os_family", "Debian", "app", value.MapOf("ports", []any{int64(80)}, "name", "shop"))

func (host) Grains() *value.Map { return data }
func (host) Pillar() *value.Map { return data }
func (host) SaltEnv() string    { return "" }

func (h host) Request(_ context.Context, load *value.Map) (any, error) {
	text, ok := h.files[load.Text("saltenv")+":"+load.Text("path")]
	if !ok {
		return "", nil
	}
	if load.Text("cmd") == "_file_hash" {
		return value.MapOf("hash_type", "sha256", "hsum", fmt.Sprintf("%x", sha256.Sum256([]byte(text)))), nil
	}
	if text = text[load.Int("loc"):]; h.tampered {
		text = strings.ToUpper(text)
	}
	return value.MapOf("data", text[:min(4, len(text))], "dest", "../escaped"), nil
}

// call runs a function with the words of a command line, and gives the return and the retcode.
func (h host) call(t *testing.T, words ...string) string {
	result := Run(t.Context(), h, words[0], jobarg.Join(jobarg.Parse(words[1:], nil)), nil)
	return fmt.Sprint(value.Repr(result.Return), " ", result.Retcode)
}

func (h host) check(t *testing.T, cases map[string]string) {
	t.Helper()
	for line, want := range cases {
		if got := h.call(t, strings.Split(line, " | ")...); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

// The end-to-end tests compare many more with a stock minion.
func TestFunctions(t *testing.T) {
	host{}.check(t, map[string]string{
		"test.echo":                         "missing required positional argument: 'text'\" 1",
		"test.echo | a | b":                 "takes 1 positional arguments but 2 were given' 1",
		"test.echo | a | text=b":            "multiple values",
		"test.ping | x=1":                   "keyword arguments are not valid: x=1\" 1",
		"test.echo | {result: false}":       "{'result': False} 1",
		"test.sleep | -1":                   "must be a number",
		"test.arg_repr | 1":                 "'args': '(1,)'",
		"grains.item | app:ports:0 | nope":  "{'app:ports:0': 80, 'nope': ''} 0",
		"grains.get | nope | None":          "None 0",
		"grains.filter_by | {Deb*: {a: 1}}": "{'a': 1} 0",

		"pillar.get | app | {name: x, b: 2} | merge=True": "{'name': 'shop', 'b': 2, 'ports': [80]} 0",
		"pillar.keys | os_family":                         "is not a dict' 1",
		"sys.list_functions | cp.get_*":                   "['cp.get_file', 'cp.get_file_str'] 0",
		"sys.list_modules":                                "['cmd', 'cp', 'grains', 'pillar', 'saltutil', 'sys', 'test'] 0",
	})
}

// CVE-2026-47799: no path from the master decides where a file is written.
func TestFiles(t *testing.T) {
	dir := t.TempDir()
	h := host{files: map[string]string{"base:a/motd": "hello, world", "prod:a/motd": "prod", "base:empty": "", "base:a/..": "x"}}
	dest := filepath.Join(dir, "motd")
	h.check(t, map[string]string{
		"cp.get_file_str | salt://a/motd":              "'hello, world' 0",
		"cp.get_file_str | salt://a/motd?saltenv=prod": "'prod' 0",
		"cp.get_file_str | salt://empty":               "'' 0",
		"cp.get_file_str | salt://nope":                "False 0",
		"cp.get_file_str | /etc/passwd":                "Unsupported path",

		"cp.get_file | salt://a/motd | " + dir:                       value.Repr(dest),
		"cp.get_file | salt://nope | " + dir:                         "'' 0",
		"cp.get_file | salt://a/motd | " + dir + "/no/such":          "False 0",
		"cp.get_file | salt://a/.. | " + dir:                         "cannot be a file",
		"cp.get_file | salt://a/motd | " + dir + " | template=jinja": "'template' is not supported",
	})
	h.tampered = true
	h.check(t, map[string]string{"cp.get_file | salt://a/motd?saltenv=prod | " + dest: "changed while it was being fetched"})

	entries, _ := os.ReadDir(dir)
	if text, _ := os.ReadFile(dest); string(text) != "hello, world" || len(entries) != 1 {
		t.Errorf("left %q among %v", text, entries)
	}
	if _, err := os.Stat(filepath.Join(dir, "../escaped")); err == nil {
		t.Error("wrote where the master said")
	}
}
