package enrol

import (
	"strings"
	"testing"

	"strait/auth"
	"strait/internal/pyre"
)

func TestAGlobThatNoIDWouldMatchIsRefused(t *testing.T) {
	for glob, want := range map[string]string{
		"sp* ": "blanks", " sp*": "blanks", "'web*'": "quotes", "“web*”": "quotes", "\ufeffweb*": "invisible", " ": "blanks",
		"a,b": "not one glob", "web* db*": "not one glob", "web*\u00a0db*": "not one glob", "web{1,2}": "not one glob", "web|db": "not one glob",
		"^web": "not one glob", "web[0-9]+": "not one glob", "G@os:Debian": "not one glob",
		"web[0-9": "not closed", "web[!]": "not closed", "web[9-0]": "no character",
		`web\d`: "slash", "eu/web*": "slash", "..": "cannot be", strings.Repeat("w", 300) + "*": "longer",
	} {
		if err := checkIDGlob(glob); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want a refusal with %q", glob, err, want)
		}
	}
}

func TestAGlobThatAnIDMatchesIsAllowed(t *testing.T) {
	for glob, id := range map[string]string{
		"*": "x", "web*": "web1", "db0[1-3].eu": "db02.eu", "w?b": "web", "[!a]*": "b", "a[,]b": "a,b", "my[ ]pc": "my pc",
		"a[[]1]": "a[1]", "[]]": "]", "[9-0a]": "a", "fe80::*": "fe80::1", "ops@host": "ops@host", "bücher*": "bücher1", ".*": ".a",
	} {
		if err := checkIDGlob(glob); err != nil || !pyre.NewGlob(glob).Match(id) {
			t.Errorf("%q, which %q should match, gives %v", glob, id, err)
		}
	}
}

func FuzzEveryIDHasAGlob(f *testing.F) {
	for _, id := range []string{"web01", "a,b", "my pc", "a[1]", "G@x", "!", "]+", "'a'"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		if auth.CheckID(id) != nil {
			return
		}
		var glob strings.Builder
		for _, r := range id {
			if r == '!' { // it would negate a set
				glob.WriteRune(r)
			} else {
				glob.WriteString("[" + string(r) + "]")
			}
		}
		if err := checkIDGlob(glob.String()); err != nil || !pyre.NewGlob(glob.String()).Match(id) {
			t.Errorf("%q, which %q should match, gives %v", glob.String(), id, err)
		}
	})
}
