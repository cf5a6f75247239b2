package target

import (
	"strings"
	"testing"

	"strait/internal/value"
)

func TestRemaindersKeepOnlyPillarTerms(t *testing.T) {
	cases := [][3]string{
		{"web", "web* or db01", "*"},
		{"db", "db* and I@tier:prod", "E@(?!)"},
		{"prod", "L@web01,web02 and I@tier:prod", "I@tier:prod"},
		{"either", "I@a:1 or J;@b;2 or G@os:BSD", "( I@a:1 or J;@b;2 )"},
		{"nested", "N@web and not N@either and I@c:3", "( ( not N@either ) and I@c:3 )"},
		{"known", "I@known:yes and I@tier:prod", "I@tier:prod"},
		{"denied", "I@known:no and I@tier:prod", "E@(?!)"},
	}
	defs := &value.Map{}
	for _, c := range cases {
		defs.Set(c[0], c[1])
	}
	groups, err := NewGroups(defs)
	if err != nil {
		t.Fatal(err)
	}
	remainders, err := groups.Remainders(Minion{ID: "web01", Pillar: value.MapOf("known", "yes")})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		if got := strings.Join(remainders[c[0]], " "); got != c[2] {
			t.Errorf("%s leaves %s, want %s", c[1], got, c[2])
		}
	}
}

func TestDecideWithoutPillar(t *testing.T) {
	for expr, want := range map[string][2]bool{
		"db* and I@a:b": {false, true}, "I@a:b or web*": {true, true}, "web* and not I@a:b": {false, false},
	} {
		compiled, err := Compile("compound", expr, Options{})
		if err != nil {
			t.Fatal(err)
		}
		if matched, decided := compiled.DecideWithoutPillar(Minion{ID: "web01"}); [2]bool{matched, decided} != want {
			t.Errorf("%s: matched %v, decided %v", expr, matched, decided)
		}
	}
}
