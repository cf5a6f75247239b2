package target

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"strait/internal/value"
)

var web01 = Minion{
	ID: "web01.example.com",
	Grains: value.MapOf(
		"os", "Debian", "cpus", 2, "virtual", true, "name", "Red Hat", "url", "http://a:80",
		"roles", []string{"web", "cache"},
		"ipv4", []string{"10.1.2.3", "127.0.0.1"}, "ipv6", []string{"fe80::1"},
		"ports", value.MapOf(443, "tls"),
		"disks", []any{value.MapOf("sda", value.MapOf("size", 10))},
		"tags", value.MapOf("team", value.MapOf("lead", "ops")),
	),
	Pillar: value.MapOf("stage", "prod"),
}

func testGroups(t testing.TB) *Groups {
	t.Helper()
	groups, err := NewGroups(value.MapOf(
		"nested", "N@web and not G@stage:dev",
		"web", "web* or G@roles:frontend",
		"listed", []string{"db01", "web01.example.com"},
		"others", []string{"db01", "web01"},
		"words", []string{"G@name:Red Hat", "and", "web*"},
		"regexp", `web\d+`,
		"empty", []any{},
		"probe", "I@stage:p*",
	))
	if err != nil {
		t.Fatal(err)
	}
	return groups
}

func mustCompile(t *testing.T, kind string, expr any) *Target {
	t.Helper()
	target, err := Compile(kind, expr, Options{Groups: testGroups(t)})
	if err != nil {
		t.Fatalf("%s %v: %v", kind, expr, err)
	}
	return target
}

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		kind    string
		yes, no any
	}{
		{"glob", "web*", "WEB*"},
		{"", "web01.example.com", "web01"},
		{"pcre", `web\d`, `eb\d`},
		{"list", "a,web01.example.com", "a, web01.example.com"},
		{"list", []any{int64(7), "web01.example.com"}, []string{"web*"}},
		{"grain", "os:deb*", "OS:Debian"},
		{"grain", "cpus:2", "cpus:20"},
		{"grain", "virtual:true", "virtual:yes"},
		{"grain", "roles:cache", "roles:db"},
		{"grain", "roles:-1:cache", "roles:0:cache"},
		{"grain", "url:http://a:80", "url:http"},
		{"grain", "ports:443:tls", "ports:80:tls"},
		{"grain", "disks:sda:size:10", "disks:sdb:*"},
		{"grain", "tags:team", "tags:lead"},
		{"grain", "tags:*:*:ops", "tags:*:ops"},
		{"grain", "*:debian", "*:ubuntu"},
		{"grain", "os:*", "absent:*"},
		{"grain_pcre", "os:(?:ubuntu|deb)", "os:ebian"},
		{"pillar", "stage:pr*", "os:Debian"},
		{"pillar_pcre", "stage:p.o", "stage:r"},
		{"pillar_exact", "stage:PROD", "stage:pr*"},
		{"ipcidr", "10.1.0.0/16", "10.2.0.0/16"},
		{"ipcidr", "10.1.0.0/255.255.0.0", "10.1.2.4"},
		{"ipcidr", "FE80:0::1", "::/127"},
		{"nodegroup", "listed", "others"},
		{"nodegroup", "regexp", "empty"},
		{"compound", "N@words and N@nested", "not N@web"},
		{"compound", "web* or db* and G@os:Arch", "( web* or db* ) and G@os:Arch"},
		{"compound_pillar_exact", "G@os:Deb* and I@stage:Prod and J@stage:prod", "I@stage:p* or J@stage:p.* or N@probe"},
		{"compound", "web* not db*", "web* not E@web"},
		{"compound", "G;@ipv6;fe80::1", "G;@ipv6:fe80;1"},
		{"compound", "N@web and I@stage:prod", "N@web and I@stage:dev"},
		{"compound", []string{"db01", "web01.example.com"}, []any{}},
	} {
		if !mustCompile(t, c.kind, c.yes).Match(web01) {
			t.Errorf("%s %v does not match", c.kind, c.yes)
		}
		if mustCompile(t, c.kind, c.no).Match(web01) {
			t.Errorf("%s %v matches", c.kind, c.no)
		}
	}
}

func TestCompileErrors(t *testing.T) {
	for _, c := range []struct {
		expr, want string
		tolerated  bool
	}{
		{"", "expected a target at the end", true},
		{"* and", "expected a target at the end", true},
		{"* db*", `before "db*", word 2`, true},
		{"( * or a)", `expected ")"`, true},
		{"not N@absent", `unknown group "absent"`, true},
		{"G@os", "needs the form key:value", true},
		{"P@os:(", "missing )", true},
		{"S@10.1.2.3/8", "write 10.0.0.0/8", true},
		{"E@(", "missing )", false},
		{"R@%cluster", `"range" matcher is not implemented`, false},
		{strings.Repeat("( ", 101) + "*", "nest deeper than 100", false},
		{"G@" + strings.Repeat("a:", 300), "more than 200 delimiters", false},
	} {
		if _, err := Compile("compound", c.expr, Options{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.20q: %v, want %s", c.expr, err, c.want)
		}
		target, err := Compile("compound", c.expr, Options{Lenient: true})
		if (err == nil) != c.tolerated || err == nil && (target.Match(web01) || len(target.Faults()) != 1) {
			t.Errorf("%.20q, lenient: %v, %v", c.expr, target, err)
		}
	}
}

func TestUndecidedGrantsNothing(t *testing.T) {
	const slow = `E@(?=a)(a|aa)+\1$`
	m := Minion{ID: strings.Repeat("a", 60) + "!"}
	for _, expr := range []string{"not " + slow, "not ( b or " + slow + " )"} {
		if matched, err := mustCompile(t, "compound", expr).Decide(m); matched || err == nil {
			t.Errorf("%s: %v, %v", expr, matched, err)
		}
	}
	if matched, err := mustCompile(t, "compound", slow+" or a*").Decide(m); !matched || err != nil {
		t.Errorf("the other operand should decide: %v, %v", matched, err)
	}

	deep := value.MapOf("a", "x")
	for range 60 {
		deep = value.MapOf("a", deep)
	}
	matched, err := mustCompile(t, "compound", "not G@"+strings.Repeat("a:", 50)+"y").Decide(Minion{Grains: deep})
	if matched || !errors.Is(err, errTooMuchData) {
		t.Errorf("deep grains: %v, %v", matched, err)
	}
}

func TestFacts(t *testing.T) {
	for expr, want := range map[string]Facts{
		"G@id:web* or L@a":           {ID: true},
		"S@10.0.0.0/8 and J@a:b":     {Address: true, AddressGrains: []string{"ipv4"}, Pillar: true},
		"G@*:x not ( not P;@b;c;d )": {Grains: []string{"*", "b"}},
		"G*@**":                      {Grains: []string{"*"}},
		`G@'os':a or G@"id":b`:       {ID: true, Grains: []string{`"id"`, "'os'", "os"}},
		"N@nested": {
			ID: true, Grains: []string{"roles", "stage"}, Negated: []string{"stage"}, Groups: []string{"nested", "web"},
			Regrouped: []string{"web"},
		},
		"not ( N@web )": {ID: true, Grains: []string{"roles"}, Negated: []string{"roles"}, Groups: []string{"web"}},
	} {
		if got := mustCompile(t, "compound", expr).Facts(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, want %+v", expr, got, want)
		}
	}
}

func TestIDs(t *testing.T) {
	for expr, want := range map[string][]string{
		"L@a,,b,a or db01 or N@others": {"a", "b", "db01", "web01"},
		"L@a,b and a":                  nil,
		"a or b*":                      nil,
		"not a":                        nil,
	} {
		if got, exact := mustCompile(t, "compound", expr).IDs(); !slices.Equal(got, want) || exact != (want != nil) {
			t.Errorf("%s: %q, %v", expr, got, exact)
		}
	}
}

func TestBadGroups(t *testing.T) {
	chain := value.MapOf("g0", "a")
	for i := range 100 {
		chain.Set(fmt.Sprint("g", i+1), fmt.Sprint("N@g", i))
	}
	for want, defs := range map[string]*value.Map{
		`group "b": groups form a cycle: a -> b -> a`: value.MapOf("a", "N@b", "b", "x or N@a"),
		`group "b": unknown group "c"`:                value.MapOf("a", "N@b", "b", "N@c"),
		`group "a": expected "and" or "or"`:           value.MapOf("a", []string{"web*", "db*"}),
		`group "a": a target must be text`:            value.MapOf("a", nil),
		`groups nest deeper than 100`:                 chain,
	} {
		if _, err := NewGroups(defs); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
}

// Pasted out, the last group would have 2^80 words.
func TestSharedGroupsAreDecidedOnce(t *testing.T) {
	defs := value.MapOf("g0", "web*")
	for i := range 80 {
		defs.Set(fmt.Sprint("g", i+1), fmt.Sprintf("N@g%d and N@g%[1]d", i))
	}
	groups, err := NewGroups(defs)
	if err != nil {
		t.Fatal(err)
	}
	target, err := Compile("nodegroup", "g80", Options{Groups: groups})
	if err != nil || !target.Match(web01) || len(target.Facts().Groups) != 81 {
		t.Errorf("%v, %v", target, err)
	}
	if names, err := groups.Of(web01); len(names) != 81 || err != nil {
		t.Errorf("%v, %v", names, err)
	}
}

// What compiles must negate cleanly, and must not depend on anything that its facts leave out.
func FuzzCompound(f *testing.F) {
	for _, seed := range []string{"web* and not ( G@os:Deb* or N@web )", "P;@tags;*:o.s not S@10.0.0.0/8", "L@a,b or G@'os':* or I@a:b"} {
		f.Add(seed)
	}
	o := Options{Groups: testGroups(f)}
	f.Fuzz(func(t *testing.T, expr string) {
		target, err := Compile("compound", expr, o)
		if err != nil || strings.Count(expr, "(") >= maxDepth {
			return
		}
		matched, err := target.Decide(web01)
		if err != nil {
			return
		}
		if negated, err := Compile("compound", "not ( "+expr+" )", o); err != nil || negated.Match(web01) == matched {
			t.Errorf("negating %q: %v", expr, err)
		}
		facts, bare := target.Facts(), Minion{Grains: &value.Map{}}
		if facts.ID {
			bare.ID = web01.ID
		}
		if facts.Pillar {
			bare.Pillar = web01.Pillar
		}
		for key, v := range web01.Grains.All() {
			name := value.Str(key)
			if slices.Contains(facts.Grains, name) || slices.Contains(facts.Grains, "*") || facts.Address && strings.HasPrefix(name, "ipv") {
				bare.Grains.Set(key, v)
			}
		}
		if target.Match(bare) != matched {
			t.Errorf("%q rests on more than %+v", expr, facts)
		}
	})
}
