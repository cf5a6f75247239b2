package acl_test

import (
	"fmt"
	"strings"
	"testing"

	"strait/internal/acl"
	"strait/internal/value"
	"strait/internal/yaml"
)

func load(t *testing.T, text string) []any {
	t.Helper()
	loaded, err := yaml.Load([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return loaded.([]any)
}

func parse(t *testing.T, text string) *acl.List {
	t.Helper()
	list, err := acl.Parse(load(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func show(s acl.Scope) string {
	if s.All {
		return "all"
	}
	return strings.Join(s.Targets, " ")
}

// CVE-2026-47804: names were matched by prefix.
func TestNamesMatchWhole(t *testing.T) {
	list := parse(t, `[test.ping, 'grains\.(get|item)', 'a.x|b.y', '(?i)sys\.DOC', {'web*': [state.*], 'db*': state.apply}, {'*': [disk.usage]}, '@runner']`)
	for fun, want := range map[string]string{
		"test.ping": "all", "test.ping2": "", "xtest.ping": "", "test.ping\n": "", "test.ping,cmd.run": "",
		"grains.item": "all", "grains.items": "", "a.x": "all", "a.xz": "", "zb.y": "", "sys.doc": "all",
		"state.apply": "web* db*", "state.sls": "web*", "disk.usage": "all", "@runner": "", "manage.up": "", "": "",
	} {
		if got := show(list.Where(acl.Call{Fun: fun})); got != want {
			t.Errorf("%q may run on %q, want %q", fun, got, want)
		}
	}
}

// CVE-2026-47806: positional arguments went unchecked.
func TestArgumentRules(t *testing.T) {
	list := parse(t, `
- '*':
  - service.restart: {args: ['nginx|haproxy']}
  - file.copy: {args: [null, '/tmp/\w+']}
  - state.apply:
    - {args: [web], kwargs: {test: True}}
    - {args: [motd]}
  - pkg.install: {kwargs: {name: vim}, others: true}
  - test.never: []
`)
	for _, c := range []struct {
		fun, arg string
		want     bool
	}{
		{"service.restart", `[nginx]`, true},
		{"service.restart", `[nginx2]`, false},
		{"service.restart", `[]`, false},
		{"service.restart", `[nginx, sshd]`, false},
		{"service.restart", `[name=nginx]`, false},
		{"service.restart", `[nginx, {__kwarg__: true, unmask: true}]`, false},
		{"service.restart", `[[nginx]]`, false},
		{"file.copy", `[/etc/motd, /tmp/x]`, true},
		{"file.copy", `[a=b, /tmp/x, /etc/passwd]`, false}, // a minion takes the first for a keyword
		{"file.copy", `[!!binary YT1i, /tmp/x]`, false},
		{"state.apply", `[web, {__kwarg__: true, test: true}]`, true},
		{"state.apply", `[web, test=True]`, true},
		{"state.apply", `[web]`, false},
		{"state.apply", `[web, test=True, test=False]`, false},
		{"state.apply", `[{__kwarg__: true, test: false}, web, {__kwarg__: true, test: true}]`, false},
		{"state.apply", `[motd]`, true},
		{"state.apply", `[motd, 'pillar={a: 1}']`, false},
		{"pkg.install", `[name=vim, refresh=True]`, true},
		{"pkg.install", `[vim]`, false},
		{"test.never", `[]`, false},
	} {
		if got := list.Where(acl.Call{Fun: c.fun, Arg: load(t, c.arg)}).All; got != c.want {
			t.Errorf("%s %s: allowed = %v", c.fun, c.arg, got)
		}
	}
}

func TestFunctionsOfTheMaster(t *testing.T) {
	for _, c := range []struct {
		list   string
		client acl.Right
		fun    string
		want   bool
	}{
		{`['@runner']`, acl.Runner, "manage.up", true},
		{`['@runners']`, acl.Runner, "manage.up", true},
		{`['@runner']`, acl.Wheel, "key.accept", false},
		{`['.*']`, acl.Runner, "manage.up", false},
		{`['@jobs']`, acl.Runner, "jobs.active", true},
		{`['@jobs']`, acl.Runner, "manage.up", false},
		{`[{'@wheel': [key.list_all]}]`, acl.Wheel, "key.list_all", true},
		{`[{'@wheel': [key.list]}]`, acl.Wheel, "key.list_all", false},
		{`[{'@key': [finger]}]`, acl.Wheel, "key.finger", true},
		{`[{'@key': [finger]}]`, acl.Wheel, "key.delete", false},
		{`['@admin']`, acl.Wheel, "key.delete", true},
		{`[{'@admin': [x]}]`, acl.Wheel, "key.delete", false},
	} {
		if got := parse(t, c.list).Allows(c.client, acl.Call{Fun: c.fun}); got != c.want {
			t.Errorf("%s allows %s %s = %v", c.list, c.client, c.fun, got)
		}
	}
}

func TestReachAndScopedRights(t *testing.T) {
	for text, want := range map[string]string{
		`[]`:                                   "reach= pillar= unbounded=",
		`['@jobs']`:                            "reach=all pillar= unbounded=",
		`['@runner', {web*: [test.ping]}]`:     "reach=web* pillar= unbounded=",
		`[{web*: ['.*'], db*: ['@pillar']}]`:   "reach=web* db* pillar=db* unbounded=web*",
		`[{'*': [{cmd.run: {args: [date]}}]}]`: "reach=all pillar= unbounded=",
		`['@admin']`:                           "reach=all pillar=all unbounded=all",
	} {
		l := parse(t, text)
		if got := fmt.Sprintf("reach=%s pillar=%s unbounded=%s", show(l.Reach()), show(l.Holds(acl.Pillar)), show(l.Unbounded())); got != want {
			t.Errorf("%s: %s, want %s", text, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`[test.ping, '*']`:                    "entry 2: '*' is a glob",
		`['a)|(.*']`:                          `"a)|(.*"`,
		`[7]`:                                 "want a pattern",
		`['@']`:                               "not a right",
		`[{web*: ['@admin']}]`:                "for a whole tenant",
		`[{'': ['.*']}]`:                      "a target is empty",
		`[{web*: [{cmd.run: {arg: [ls]}}]}]`:  "not arg:",
		`[{web*: [{cmd.run: ~, args: [a]}]}]`: "indented below it",
		`[{web*: [{cmd.run: ~}]}]`:            "want a map",
	} {
		if _, err := acl.Parse(load(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %q", text, err, want)
		}
	}
}

func TestCompoundJobsNeedArgumentsForEach(t *testing.T) {
	if calls, err := acl.Calls([]any{"a.b", "c.d"}, []any{[]any{}, []any{"x"}}); err != nil || calls[1].Fun != "c.d" || calls[1].Arg[0] != "x" {
		t.Errorf("got %v, %v", calls, err)
	}
	for _, job := range []string{`[[a.b, c.d], [[]]]`, `[[a.b], [x]]`, `[[], []]`, `['', []]`, `[[[a.b]], [[]]]`} {
		if parts := load(t, job); func() error { _, err := acl.Calls(parts[0], parts[1].([]any)); return err }() == nil {
			t.Errorf("%s was taken", job)
		}
	}
}

// Whatever stands under a target gives nothing beyond it.
func FuzzTargetsHold(f *testing.F) {
	f.Add(`["test.*", "@trust", {"cmd.run": {"args": ["ls", null], "kwargs": {"cwd": "/"}}}]`, "cmd.run")
	f.Add(`"@admin"`, "key.accept")
	f.Fuzz(func(t *testing.T, text, fun string) {
		items, err := value.ParseJSON([]byte(text))
		if err != nil {
			return
		}
		l, err := acl.Parse([]any{value.MapOf("web*", items)})
		if err != nil {
			return
		}
		call := acl.Call{Fun: fun}
		if l.Where(call).Or(l.Reach()).Or(l.Unbounded()).Or(l.Holds(acl.Right(fun))).All || l.Allows(acl.Wheel, acl.Call{Fun: "key." + fun}) {
			t.Errorf("%s reaches beyond web*", text)
		}
	})
}

func TestAKeywordIsTypedOnlyUpToALimit(t *testing.T) {
	l, err := acl.Parse([]any{value.MapOf("*", value.MapOf("pkg.install", value.MapOf("kwargs", value.MapOf("pkgs", `\[.*`), "others", true)))})
	if err != nil {
		t.Fatal(err)
	}
	list := func(n int) string { return "[" + strings.Repeat("a,", n) + "]" }
	if !l.Where(acl.Call{Fun: "pkg.install", Arg: []any{"pkgs=" + list(1000), "other=" + list(200_000), list(200_000)}}).All {
		t.Error("arguments that no pattern reads are refused for their size")
	}
	if l.Where(acl.Call{Fun: "pkg.install", Arg: []any{"pkgs=" + list(200_000)}}).All {
		t.Error("there is no limit")
	}
}

func TestAKeywordThatOnlyAMinionCouldReadIsRefused(t *testing.T) {
	l, err := acl.Parse([]any{value.MapOf("*", value.MapOf("state.apply", value.MapOf("kwargs", value.MapOf("pillar", `(?!.*admin).*`))))})
	if err != nil {
		t.Fatal(err)
	}
	aliases := func(n int) string {
		return "&a " + strings.Repeat("x", 200) + ", q: [" + strings.Repeat("*a,", n) + "]"
	}
	for pillar, want := range map[string]bool{
		`{role: web, p: ` + aliases(2) + `}`:                                                 true,
		`{role: "\x61dmin", p: ` + aliases(2) + `}`:                                          false,
		`{role: "\x61dmin", p: ` + aliases(30) + `}`:                                         false,
		`{role: "\x61dmin", p: ` + strings.Repeat("[", 101) + strings.Repeat("]", 101) + `}`: false,
		`{not YAML`: true,
	} {
		if got := l.Where(acl.Call{Fun: "state.apply", Arg: []any{"pillar=" + pillar}}).All; got != want {
			t.Errorf("%.30s of %d bytes is allowed: %v", pillar, len(pillar), got)
		}
	}
}
