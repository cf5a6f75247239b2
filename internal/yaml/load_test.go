package yaml

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"strait/internal/value"
)

func TestKeysHaveNoLengthLimit(t *testing.T) {
	key := "L@" + strings.Repeat("web00001.example.com,", 100_000) + "last"
	for _, form := range []string{"base:\n  %s: [a]\n", "base:\n  '%s': [a]\n", "base:\n  \"%s\":\n  - a", "base: {\"%s\": [a]}"} {
		v, err := Load(fmt.Appendf(nil, form, key))
		if want := value.MapOf("base", value.MapOf(key, []string{"a"})); err != nil || !value.Equal(v, want) {
			t.Errorf("%q: wrong value, or %v", form, err)
		}
	}
}

func TestLoadsSomeThatSaltRefuses(t *testing.T) {
	for text, want := range map[string]string{"[::1]": "['::1']", "{a:, b}": "{'a': None, 'b': None}", "a: |\n  \tx\n": `{'a': '\tx\n'}`} {
		if got := loaded(text); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestLines(t *testing.T) {
	const text = "# top\nbase:\n  'web*':\n    - a\n\n    - match: glob\n  db: &db [x,\n    y]\n  80: *db\n"
	for _, text := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")} {
		_, lines, err := LoadLines([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		for want, path := range map[int][]any{
			2: {"base"}, 3: {"base", "web*"}, 4: {"base", "web*", 0}, 6: {"base", "web*", 1, "match"},
			7: {"base", "db", 5}, 8: {"base", "db", 1}, 9: {"base", int64(80)},
		} {
			if got := lines.At(path...); got != want {
				t.Errorf("%v is on line %d, want %d", path, got, want)
			}
		}
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	deep := "a0: &a0 [x]\n"
	for i := range 120 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
		deep += fmt.Sprintf("a%d: &a%[1]d [*a%d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		"a: 1\nb: 2\na: 3": `line 3: the key "a" is repeated`,
		"a: &a {k: 1}\nb: &b {k: 2}\nc: {<<: [*a, *b]}": `line 1: the key "k" is repeated`,
		"a:\n\tb: 1":                            "line 2: found character that cannot start any token; indent with spaces",
		"a: 1\n---\nb: 2":                       "line 2: a second document",
		"a: 1\nb: {{ x }}":                      "line 2: a mapping cannot be a key",
		"a: 1\nb: caf\xe9":                      "line 2: the text is not UTF-8",
		"a: \x1b[0m":                            "line 1: the control character U+001B",
		"a: [b, ?c]":                            "line 1: within brackets",
		"a: &a [*a]":                            "line 1: the alias *a is inside its own anchor",
		"a: !!python/object/apply:os.getcwd []": "line 1: the tag !!python/object/apply:os.getcwd",
		"a: " + strings.Repeat("9", 5000):       "line 1: an integer has more than 4300 digits",
		strings.Repeat("- ", 101):               "line 1: nested more than 100 deep",
		bomb:                                    "line 7: aliases add more than 65536 KiB",
		deep:                                    "line 100: nested more than 100 deep",
	} {
		_, err := Load([]byte(text))
		if _, ok := errors.AsType[*Error](err); !ok || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestANoBreakSpaceIsNamed(t *testing.T) {
	_, err := Load([]byte("a: 1\nb:\u00a02\nc: 3\n"))
	if err == nil || !strings.Contains(err.Error(), "line 2 has a no-break space") {
		t.Errorf("got %v", err)
	}
}

func TestRelaxingAddsLittle(t *testing.T) {
	text := []byte(strings.Repeat(" ", 8000) + "a: {" + strings.Repeat(": ", 4000))
	if size := len(relax(text)); size > 30*len(text) {
		t.Errorf("%d bytes became %d", len(text), size)
	}
}
