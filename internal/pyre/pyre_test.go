package pyre

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestMatches(t *testing.T) {
	for _, c := range []struct{ pattern, yes, no string }{
		{`(ab){500}$`, strings.Repeat("ab", 500), strings.Repeat("ab", 501)},
		{`web\d+`, "web1.example.com", "aweb1"},
		{`a|b`, "b", "cb"},
		{`web(?!00)\d+$`, "web01", "web001"},
		{`a$`, "a\n", "a\n\n"},
		{`a\Z`, "a", "a\n"},
		{`\w+$`, "größe", "a b"},
		{`(?a)\w+$`, "gross", "größe"},
		{`(?i)WEB`, "web", "db"},
		{`(?i:a)b`, "Ab", "AB"},
		{`a{,2}$`, "aa", "aaa"},
		{`a{02,010}$`, strings.Repeat("a", 10), "a{02,010}"},
		{`a{00}b{100}$`, strings.Repeat("b", 100), "b"},
		{`a{x}`, "a{x}", "a"},
		{`[[:alpha:]]`, "a]", "b"},
		{`[]a-]+$`, "]-a", "b"},
		{`[^]]`, "a", "]"},
		{`(?P<x>.)(.)(?P=x)\2`, "abab", "abba"},
		{`(a)?(?(1)b|c)`, "ab", "b"},
		{`a*+b|a*+a`, "aab", "aa"},
		{"(?x) a [ ] b # comment [\n c", "a bc", "abc"},
		{`\x41\u00e9\101\_`, "AéA_", "AeA_"},
	} {
		re, err := Compile(c.pattern, 0)
		if err != nil {
			t.Errorf("%s: %v", c.pattern, err)
			continue
		}
		for text, want := range map[string]bool{c.yes: true, c.no: false} {
			if got, err := re.Matches(text); got != want || err != nil {
				t.Errorf("%s on %q = %v, %v", c.pattern, text, got, err)
			}
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	for _, pattern := range []string{`*a`, `a**`, `(a`, `a)(b`, `[a`, `[z-a]`, `\pL`, `\1`, `a\`, `a(?i)`, `(?<n>a)`, `(?P=n)`,
		strings.Repeat("(", 101) + strings.Repeat(")", 101)} {
		if _, err := Compile(pattern, 0); err == nil {
			t.Errorf("%s compiled", pattern)
		}
	}
}

func TestAll(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          []string
	}{
		{`x*`, "éxb", []string{"", "x", "", ""}},
		{`|a`, "a", []string{"", "a", ""}},
		{`(?<=é)\d`, "é1e2é3", []string{"1", "3"}},
		{`^a`, "aa", []string{"a"}},
	} {
		re, err := Compile(c.pattern, 0)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for m, err := range re.All(c.text) {
			if err != nil {
				t.Fatal(err)
			}
			text, _ := m.Group(c.text, 0)
			got = append(got, text)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s in %q: %q, want %q", c.pattern, c.text, got, c.want)
		}
	}
}

func TestBacktrackingEnds(t *testing.T) {
	text := strings.Repeat("a", 60) + "!"
	for pattern, want := range map[string]error{`(a|aa)+$`: nil, `(?=a)(a|aa)+\1$`: ErrTooCostly} {
		re, err := Compile(pattern, 0)
		if err != nil {
			t.Fatal(err)
		}
		if matched, err := re.Matches(text); matched || !errors.Is(err, want) {
			t.Errorf("%s: %v, %v", pattern, matched, err)
		}
	}
}

func TestGlob(t *testing.T) {
	for _, c := range []struct{ pattern, yes, no string }{
		{"web*", "web.a/b\n", "Web"},
		{"*a*b", "aabab", "aaba"},
		{"?", "é", ""},
		{"[!a-c]", "d", "b"},
		{"[^a]", "^", "b"},
		{"[]a]", "]", "b"},
		{"[a-]", "-", "b"},
		{"[c-ax]", "x", "b"},
		{"a[", "a[", "a"},
		{"[!]", "[!]", "a"},
		{`\*`, `\x`, "*"},
	} {
		if g := NewGlob(c.pattern); !g.Match(c.yes) || g.Match(c.no) {
			t.Errorf("%s: %q is %v, %q is %v", c.pattern, c.yes, g.Match(c.yes), c.no, g.Match(c.no))
		}
	}
}

// Whichever engine Matches picks, the answer must be the same.
func FuzzEnginesAgree(f *testing.F) {
	f.Add(`(?i)web[^\d-]{,3}\b|\Ax$`, "WEBab c")
	f.Add(`(a|b*?)+(?P<n>[]\w])`, "ab]")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		NewGlob(pattern).Match(text)
		re, err := Compile(pattern, 0)
		if err != nil {
			return
		}
		quick, _ := re.Matches(text)
		if m, err := re.Match(text); !errors.Is(err, ErrTooCostly) && (err != nil || quick != (m != nil)) {
			t.Errorf("%q on %q: Matches is %v, Match is %v, %v", pattern, text, quick, m, err)
		}
	})
}

func TestCaseIsIgnoredInOnlySoManyWideRanges(t *testing.T) {
	for _, wide := range []string{`\W`, `[\S]`, `[B-\U0001e942]`, `[\U0001e942\t-\U0001e942]`} {
		for pattern, ok := range map[string]bool{
			"(?ai)" + strings.Repeat(wide, 3): true, "(?a)" + strings.Repeat(wide, 99): true, "(?ai)" + strings.Repeat(wide, 99): false,
		} {
			if _, err := Compile(pattern, 0); (err == nil) != ok {
				t.Errorf("%.30s of %d bytes: %v", pattern, len(pattern), err)
			}
		}
	}
}
