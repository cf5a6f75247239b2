package policy

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	maxPath = 4096
	maxEnv  = 255
)

// Canonical returns the one spelling of the file that a minion asks for, which
// is all that rules and backends see. It is not ok if there can be no such file.
//
// As in Salt, "?saltenv=" in the path overrides env, unless the path starts with
// "|". A backslash is a character like any other.
func Canonical(env, name string) (cleanEnv, cleanName string, ok bool) {
	if len(name) > maxPath {
		return "", "", false
	}
	name, literal := strings.CutPrefix(name, "|")
	if !literal {
		var query string
		name, query, _ = strings.Cut(name, "?")
		query, _, _ = strings.Cut(query, "?")
		for pair := range strings.SplitSeq(query, "&") {
			if named, is := strings.CutPrefix(pair, "saltenv="); is {
				env = named
			}
		}
	}
	if !ValidEnv(env) || path.IsAbs(name) || strings.ContainsRune(name, 0) || strings.Contains("/"+name+"/", "/../") {
		return "", "", false
	}
	name = path.Clean(name)
	return env, name, name != "."
}

// ValidEnv reports whether an environment could have that name. A git branch's
// may hold slashes.
func ValidEnv(env string) bool {
	return len(env) <= maxEnv && isClean(env) && !strings.ContainsFunc(env, func(r rune) bool { return r < ' ' || r == '\\' })
}

func isClean(name string) bool {
	return !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return part == "" || part == "." || part == ".." })
}

// ParseURL reads salt://PATH, with or without ?saltenv=ENV.
func ParseURL(url string) (env, name string, err error) {
	name, isURL := strings.CutPrefix(url, "salt://")
	env, name, ok := Canonical("base", name)
	if !isURL || !ok {
		return "", "", errors.New("a file is written salt://PATH or salt://PATH?saltenv=ENV, with no .. in it")
	}
	return env, name, nil
}

const (
	idMark    = "{id}"
	wildcards = `*?[{\`
)

// A pattern is the path of a file rule.
type pattern struct {
	text   string
	parts  []string // around each {id}
	prefix string   // what every match starts with
	inner  string   // the longest run that every match holds, to refuse most paths cheaply
}

func newPattern(text string) (pattern, error) {
	text = strings.TrimPrefix(text, "salt://")
	switch {
	case strings.HasSuffix(text, "/"):
		return pattern{}, errors.New("it can match no file; end it with /** for all that is in a folder")
	case !isClean(text):
		return pattern{}, errors.New("it can match no file; write it relative to the root, with no empty, . or .. part")
	case strings.Contains(text, "?saltenv="):
		return pattern{}, errors.New("give the environment as env")
	case !doublestar.ValidatePattern(text):
		return pattern{}, errors.New("it has a [ or { that is not closed")
	}
	p := pattern{text: text, parts: strings.Split(text, idMark), prefix: literalStart(text)}
	// A slip such as {ID} would otherwise be a choice of one word, and match quietly.
	for _, choice := range strings.Split(strings.Join(p.parts, ""), "{")[1:] {
		if word, _, _ := strings.Cut(choice, "}"); !strings.Contains(word, ",") && !strings.Contains(text, `\{`) {
			return pattern{}, errors.New("braces hold {id}, or choices such as {a,b}")
		}
	}
	for i := range len(p.parts) - 1 {
		before := strings.Join(p.parts[:i+1], "")
		if strings.Count(before, "{") > strings.Count(before, "}") || strings.Count(before, "[") > strings.Count(before, "]") {
			return pattern{}, errors.New("{id} cannot be inside braces or brackets; give path a list instead")
		}
	}
	plain := text
	if i := strings.IndexAny(text, `[{\`); i >= 0 {
		plain = text[:i]
	}
	for run := range strings.FieldsFuncSeq(plain, func(r rune) bool { return r == '*' || r == '?' || r == '/' }) {
		if len(run) > len(p.inner) {
			p.inner = run
		}
	}
	return p, nil
}

// literalStart leaves off a last slash, since "a/**" also matches "a".
func literalStart(text string) string {
	if i := strings.IndexAny(text, wildcards); i >= 0 {
		return strings.TrimSuffix(text[:i], "/")
	}
	return text
}

func (p pattern) personal() bool { return len(p.parts) > 1 }

// forAnyID returns p with a wildcard in place of each {id}.
func (p pattern) forAnyID() pattern {
	p.text = strings.Join(p.parts, "?*")
	p.parts = []string{p.text}
	return p
}

// hasStarBesideID reports whether {id} shares a name with a star.
func (p pattern) hasStarBesideID() bool {
	return slices.ContainsFunc(strings.Split(p.text, "/"), func(name string) bool {
		return strings.Contains(name, idMark) && strings.Contains(name, "*")
	})
}

// fitsPath reports whether id can stand for {id}: as all or part of one name.
func fitsPath(id string) bool { return isClean(id) && !strings.Contains(id, "/") }

// match reports whether the pattern matches name, for the minion id.
func (p pattern) match(name, id string) bool {
	if !strings.HasPrefix(name, p.prefix) || !strings.Contains(name, p.inner) {
		return false
	}
	if !p.personal() {
		return doublestar.MatchUnvalidated(p.text, name)
	}
	return strings.Contains(name, id) && fitsPath(id) && doublestar.MatchUnvalidated(strings.Join(p.parts, escaper.Replace(id)), name)
}

var escaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`, ",", `\,`)

// prefixFor returns the prefix of every path that the pattern matches for the minion id.
func (p pattern) prefixFor(id string) string {
	var prefix strings.Builder
	for i, part := range p.parts {
		if i > 0 {
			prefix.WriteString(id)
		}
		if prefix.WriteString(literalStart(part)); strings.ContainsAny(part, wildcards) {
			break
		}
	}
	return prefix.String()
}
