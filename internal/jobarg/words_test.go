package jobarg

import (
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"strait/internal/value"
)

func TestArgumentsAreWrittenAsTheyAreTyped(t *testing.T) {
	keywords := func(pairs ...any) []any { return Join(nil, value.MapOf(pairs...)) }
	for want, list := range map[string][]any{
		`mixed test=True`:                    Join([]any{"mixed"}, value.MapOf("test", true)),
		`other test=True`:                    {"other", "test=True"},
		`'uptime -p' "it's" ''`:              {"uptime -p", "it's", ""},
		`1 '"1"' True '"True"' None`:         {int64(1), "1", true, "True", nil},
		"'one\ntwo'":                         {"one\ntwo"},
		`text='"one\ntwo"'`:                  keywords("text", "one\ntwo"),
		`pillar='{port: 80, roles: [a, b]}'`: keywords("pillar", value.MapOf("port", int64(80), "roles", []any{"a", "b"})),
		`pillar=…`:                           keywords("pillar", Hidden),
		`'"\u001b[0m"'`:                      {"\x1b[0m"},
	} {
		if words, exact := Words(list); Line(words) != want || !exact {
			t.Errorf("%s gives %s (exact: %v), want %s", value.Repr(list), Line(words), exact, want)
		}
	}
}

func TestArgumentsThatCannotBeTypedAreNotCalledExact(t *testing.T) {
	for _, list := range [][]any{{[]byte{0xff}}, {"\xff"}, Join(nil, value.MapOf("no name", true))} {
		if words, exact := Words(list); exact || len(words) != 1 || !isVisible(words[0]) {
			t.Errorf("%s gives %q (exact: %v)", value.Repr(list), words, exact)
		}
	}
}

func randomArgument(r *rand.Rand, depth int) any {
	pieces := []string{"a", "True", "no", "1", "0644", "1e3", " ", "'", `"`, `\`, "#", ": ", "[", "}", "\n", "\r", "\t", "$x", "é", "😀", "\u202e", "*", "~"}
	switch kind := r.IntN(8); {
	case kind == 0:
		return []any{nil, true, false, int64(-7), int64(math.MaxInt64), 1.5, 1e30}[r.IntN(7)]
	case kind == 1 && depth > 0:
		return []any{randomArgument(r, depth-1), randomArgument(r, depth-1)}
	case kind == 2 && depth > 0:
		return value.MapOf(randomArgument(r, 0), randomArgument(r, depth-1))
	}
	var text strings.Builder
	for range r.IntN(5) {
		text.WriteString(pieces[r.IntN(len(pieces))])
	}
	return text.String()
}

func TestAShellReadsALineBackToTheSameArguments(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var all []string
	for range 1000 {
		list := Join([]any{randomArgument(r, 2)}, value.MapOf("key", randomArgument(r, 2)))
		words, exact := Words(list)
		if got := Join(Parse(words, nil)); !exact || !value.Equal(got, list) {
			t.Fatalf("%s is written as %q (exact: %v), which gives %s", value.Repr(list), words, exact, value.Repr(got))
		}
		all = append(all, words...)
	}
	shell := exec.CommandContext(t.Context(), "sh")
	shell.Stdin = strings.NewReader(`printf '%s\0' ` + Line(all))
	out, err := shell.Output()
	if got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"); err != nil || !slices.Equal(got, all) {
		t.Errorf("the shell reads %d words, not the same %d: %v", len(got), len(all), err)
	}
}
