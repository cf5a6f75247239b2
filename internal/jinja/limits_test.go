package jinja

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"strait/internal/jinja/py"
)

// Values that cost little to make, and far more than any limit to write out or walk.
const (
	// ns.a and ns.b are equal, and have 2**60 leaves each.
	doubled = "{% set ns = namespace(a=1, b=1) %}{% for _ in range(60) %}{% set ns.a, ns.b = (ns.a, ns.a), (ns.b, ns.b) %}{% endfor %}"
	deep    = "{% set ns = namespace(a=[], b=[]) %}{% for _ in range(2000) %}{% set ns.a, ns.b = [ns.a], [ns.b] %}{% endfor %}"
	cyclic  = "{% set a, b = [], [] %}{% do a.append(a) %}{% do b.append(b) %}"
	long    = "{% set s = 'x ' * 50000 %}{% set l = [s] * 10000 %}"
)

func forever(body string) string {
	return "{% for _ in range(99999) %}{% for _ in range(99999) %}" + body + "{% endfor %}{% endfor %}"
}

// Each template must meet a limit, having allocated no more than a small multiple of what its limits allow.
func TestRunawaysStop(t *testing.T) {
	limits := py.Limits{Steps: 200_000, Bytes: 2 << 20}
	for _, source := range []string{
		forever(""), forever("text"), long + forever("{{ s }}"),
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
		"{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(99) }}",
		"{% macro f() %}{{ " + strings.Repeat("not ", 250) + "f() }}{% endmacro %}{{ f() }}",
		"{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}",
		"{% include 'self' %}", "{% import 'importer' as a %}", "{% extends 'heir' %}",
		"{% block a %}{{ self.a() }}{% endblock %}",
		"{% set l = [1] %}{% for x in l %}{% do l.append(x) %}{% endfor %}",
		"{% set ns = namespace(g=[1]) %}{% for _ in range(2000) %}{% set ns.g = ns.g | select %}{% endfor %}{{ ns.g | list }}",
		"{% set ns = namespace(v='x') %}" + forever("{% set ns.v = ns.v ~ ns.v %}"),
		"{% set ns = namespace(v=[1]) %}" + forever("{% set ns.v = ns.v + ns.v %}"),
		"{% set ns = namespace(v=[1] * 999, all=[]) %}" + forever("{% set ns.v = ns.v + [1] %}{% do ns.all.append(ns.v) %}{% do ns.v.pop() %}"),
		"{% set ns = namespace(v=3) %}" + forever("{% set ns.v = ns.v * ns.v %}"),
		"{% set ns = namespace() %}{% set ns.me = ns %}{{ ns }}",

		"{{ 'x' * 10**12 }}", "{{ [1] * 10**12 }}", "{{ 2 ** (10**9) }}", "{{ 2 ** (10**30) }}", "{{ range(10**12) }}",
		"{{ 10 ** 5000 }}", "{{ ('9' * 5000) | int }}", "{{ 1 | round(-10**9) }}", "{{ 1 | round(-2**63) }}", "{{ 1 | round(10**9, 'ceil') }}",
		"{{ 'x'.center(10**12) }}", "{{ 'x'.zfill(10**12) }}", "{{ '\t'.expandtabs(10**12) }}", "{{ 'x' | indent(10**12) }}",
		"{{ '%2000000000d' % 1 }}", "{{ '%.2000000000f' % 1 }}", "{{ '%.2000000000d' % 1 }}", "{{ '{:02000000000,}'.format(1) }}",
		"{{ [1] | batch(10**12, 0) | list }}", "{{ [] | slice(10**12) | list }}", "{{ [[1]] | tojson(10**12) }}", "{{ lipsum(10**12) }}",
		"{{ lipsum(1, false, 10**12, 10**13) }}",

		long + "{{ l }}", long + "{{ l | join }}", long + "{{ s.join(s) }}", long + "{{ s.replace('x', s) }}",
		long + "{{ l | tojson }}", long + "{{ l | pprint }}", long + "{{ l | sort }}", long + "{{ l | unique | list }}",
		long + "{{ ('{0}' * 9999).format(s) }}", long + "{{ ('%(s)s' * 9999) % {'s': s} }}", long + "{{ s | wordwrap(1, wrapstring=s) }}",
		long + "{{ ('\n' * 9999) | indent(s, blank=true) }}", long + "{{ s.translate({120: s}) }}", long + "{{ s.strip(s[1:] * 9) }}",
		long + "{{ ('ab.com ' * 999) | urlize(target=s) }}", long + "{{ (s ~ '') in [s[:-1] ~ 'y'] * 10000 }}", long + "{{ l | map('list') | list }}",

		doubled + "{{ ns.a }}", doubled + "{{ ns.a == ns.b }}", doubled + "{{ ns.a < ns.b }}", doubled + "{{ {ns.a: 1} }}",
		doubled + "{{ ns.a | tojson }}", doubled + "{{ ns.a | pprint }}", doubled + "{{ ''.encode().join(ns.a) }}",
		deep + "{{ ns.a }}", deep + "{{ ns.a == ns.b }}", deep + "{{ ns.a | tojson }}",
		cyclic + "{{ a == b }}", cyclic + "{{ a < b }}", cyclic + "{{ a | tojson }}",
	} {
		c := testCase{source: source, files: map[string]string{
			"self": "{% include 'self' %}", "importer": "{% import 'importer' as a %}", "heir": "{% extends 'heir' %}",
		}}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := c.render(py.NewThread(t.Context(), limits))
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, py.ErrLimit) || used > 16*uint64(limits.Bytes) {
			t.Errorf("%s\ngave %.200v, after allocating %d bytes", source, err, used)
		}
	}
}

// What large trees really do must fit the default limits.
func TestLargeJobsFit(t *testing.T) {
	const hosts = "{% set hosts = [] %}{% for n in range(20000) %}{% do hosts.append('host%05d.example.com' % n) %}{% endfor %}"
	for source, want := range map[string]string{
		hosts + "{{ hosts | reverse | sort | unique | join(',') | length }}":                                       "439999",
		hosts + "{% set d = {} %}{% for h in hosts %}{% do d.update({h: {'n': 1}}) %}{% endfor %}{{ d | length }}": "20000",
		hosts + "{{ hosts | batch(1) | sum(start=[]) | length }}":                                                  "20000",
		hosts + "{{ hosts[:5000] | select('in', hosts[2500:7500]) | list | length }}":                              "2500",
		hosts + "{% set ns = namespace(a='', b='') %}{% for h in hosts[:10000] %}{% set ns.a = ns.a ~ ',' ~ h %}" +
			"{% set ns.b = ns.b + h + ' ' %}{% endfor %}{{ ns.a.split(',')[1:] == ns.b.split() == hosts[:10000] }}": "True",
		hosts + "{% set ns = namespace(l=[]) %}{% for h in hosts %}{% set ns.l = ns.l + [h] %}{% endfor %}{{ ns.l == hosts }}": "True",
		hosts + "{% set ns = namespace(l=[]) %}{% for h in hosts[:8000] if h not in ns.l %}{% set ns.l = ns.l + [h] %}" +
			"{% endfor %}{{ ns.l | length }}": "8000",
		"{% macro f(n) %}{% if n %}{{ f(n - 1) }}{% else %}end{% endif %}{% endmacro %}{{ f(400) }}": "end",
	} {
		if out, err := (testCase{source: source}).render(newThread(t)); err != nil || out.Text != want {
			t.Errorf("%s\n got %v, %v\nwant %s", source, out, err, want)
		}
	}
}

// Long lists that were added to share an array, which must never show.
func TestSumsOfListsAreSeparate(t *testing.T) {
	const lists = "{% set a = range(40) | list + [40] %}{% set b = a + [41] %}{% set c = a + [99] %}"
	for _, change := range []string{"append(7)", "extend([7])", "insert(0, 7)", "remove(0)", "pop(0)", "reverse()", "sort(reverse=true)", "clear()"} {
		for source, want := range map[string]string{
			"{% do a." + change + " %}{{ b == range(42) | list }} {{ c[-2:] }}":          "True [40, 99]",
			"{% do b." + change + " %}{{ a == range(41) | list }} {{ c[-2:] }}":          "True [40, 99]",
			"{% do c." + change + " %}{{ b == range(42) | list }} {{ (a + [98])[-2:] }}": "True [40, 98]",
		} {
			if out, err := (testCase{source: lists + source}).render(newThread(t)); err != nil || out.Text != want {
				t.Errorf("%s\n got %v, %v\nwant %s", source, out, err, want)
			}
		}
	}
}

func TestDeepSourceIsRefused(t *testing.T) {
	const n = 10_000
	for _, source := range []string{
		"{{ " + strings.Repeat("(", n) + "1" + strings.Repeat(")", n) + " }}",
		"{{ " + strings.Repeat("-", n) + "1 }}",
		"{{ " + strings.Repeat("not ", n) + "1 }}",
		"{{ 1" + strings.Repeat("+1", n) + " }}",
		"{{ 1" + strings.Repeat("|abs", n) + " }}",
		"{{ 1" + strings.Repeat(" if 1 else 1", n) + " }}",
		strings.Repeat("{% if 1 %}", n) + strings.Repeat("{% endif %}", n),
	} {
		if _, err := new(Env).Parse("main", source, Options{}); err == nil || !strings.Contains(err.Error(), "nested more than") {
			t.Errorf("%.30s...: got %v", source, err)
		}
	}
}

// Explaining each link of such a chain would overflow the stack, which ends the process.
func TestAnUndefinedKeyKeepsItsOwnCause(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(4 << 20))
	const source = "{% set ns = namespace(u=nope) %}{% for _ in range(99999) %}{% set ns.u = [][ns.u] %}{% endfor %}{{ ns.u }}"
	if _, err := (testCase{source: source}).render(newThread(t)); err == nil || !strings.Contains(err.Error(), "'nope' is undefined") {
		t.Errorf("got %v", err)
	}
}

// Searching for those that are refused would take time by the square of the source's length.
func TestDelimitersAreShortAndVisible(t *testing.T) {
	longest := strings.Repeat("%", 64)
	for o, ok := range map[Options]bool{
		{LineStatementPrefix: " #", BlockStart: longest, BlockEnd: " "}: true,
		{LineStatementPrefix: " "}:                                      false,
		{LineCommentPrefix: "\u00a0"}:                                   false,
		{BlockStart: "\t"}:                                              false,
		{LineStatementPrefix: longest + "%"}:                            false,
		{VariableEnd: longest + "%"}:                                    false,
	} {
		if _, err := new(Env).Parse("main", "x", o); (err == nil) != ok {
			t.Errorf("%+v gives %v", o, err)
		}
	}
}

func TestContextStopsARender(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("the minion hung up")
	env := &Env{Globals: map[string]any{"cancel": py.NewFunc("cancel()", func(*py.Thread, py.Args) any {
		cancel(cause)
		return nil
	})}}
	thread := py.NewThread(ctx, py.Limits{})
	_, err := parse(t, env, "{{ cancel() }}"+forever("")).Render(thread, Input{})
	if !errors.Is(err, cause) || thread.Spent().Steps > 10_000 {
		t.Errorf("got %v after %d steps", err, thread.Spent().Steps)
	}
}
