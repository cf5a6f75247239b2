package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"strait/internal/pyre"
	"strait/internal/textfile"
)

// A slip is a mistake in the spelling of a path or an environment whose meaning is evident: letter case, blanks or
// quotes around it, backslashes, a folder without /**, or a name without **/.

// fold gives one spelling to names that differ only in letter case, or in how their accents are encoded.
func fold(name string) string { return strings.ToLower(norm.NFC.String(name)) }

// An envPattern is the name of an environment, or a glob, as a rule has it.
type envPattern struct {
	name  string
	glob  pyre.Glob
	meant globs // matches, folded, the environments that name may be a slip for
}

func newEnvPattern(name string) envPattern {
	p := envPattern{name: name, glob: pyre.NewGlob(name)}
	for _, item := range append(listItem.FindAllString(name, -1), name) { // it may be a list in one text: base,prod
		p.meant = append(p.meant, pyre.NewGlob(fold(textfile.TrimStray(item))))
	}
	return p
}

type globs []pyre.Glob

// Match reports whether any of the globs matches.
func (g globs) Match(name string) bool {
	return slices.ContainsFunc(g, func(glob pyre.Glob) bool { return glob.Match(name) })
}

// An envMatch says how an environment fits a pattern.
type envMatch = byte

const (
	noMatch envMatch = iota
	nearMatch
	fullMatch
)

func (p envPattern) match(env string) envMatch {
	switch {
	case p.glob.Match(env):
		return fullMatch
	case p.meant.Match(fold(env)):
		return nearMatch
	}
	return noMatch
}

// starsWithinName finds a ** that is not a whole name, and so matches no more than * does.
var starsWithinName = regexp.MustCompile(`(^|/)\*\*([^/*])`)

// corrections returns the patterns that text may be a slip for, apart from letter case. The least change comes first.
func corrections(text string) []string {
	text = strings.TrimPrefix(textfile.TrimStray(text), "salt://")
	var all []string
	for _, base := range []string{text, strings.ReplaceAll(text, `\`, "/")} {
		names := strings.Split(base, "/")
		for i, name := range names {
			names[i] = textfile.TrimStray(name)
		}
		base = strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "" || name == "." }), "/")
		deep := starsWithinName.ReplaceAllString(base, "$1**/*$2")
		if !strings.Contains(deep, "/") {
			deep = "**/" + deep // as in a .gitignore
		}
		for _, candidate := range []string{base, base + "/**", deep, deep + "/**"} {
			if base != "" && !strings.HasSuffix(candidate, "**/**") && !slices.Contains(all, candidate) {
				all = append(all, candidate)
			}
		}
	}
	return all
}

// corrected returns the correction of p that matches name, in name's letter case.
func (p pattern) corrected(name string) string {
	matches := func(text, name string) bool {
		ok, _ := doublestar.Match(strings.ReplaceAll(text, idMark, "*"), name) // a bad pattern matches nothing
		return ok
	}
	for _, text := range slices.Concat(corrections(p.text), looseCorrections(p.text)) {
		if !matches(fold(text), fold(name)) {
			continue
		}
		if folder, whole := strings.CutSuffix(text, beneath); whole {
			text = folder + "/**"
		}
		for _, spelling := range []string{text, respell(text, name), fold(text)} {
			if matches(spelling, name) {
				return spelling
			}
		}
	}
	return name
}

// literalRun finds the parts of a pattern that lie between its wildcards.
var literalRun = regexp.MustCompile(`\{id\}|[^*?\[\]{},]+`)

// respell writes the literal parts of a pattern as name has them.
func respell(text, name string) string {
	name = "/" + name + "/"
	return literalRun.ReplaceAllStringFunc(text, func(run string) string {
		found := regexp.MustCompile("(?i)" + regexp.QuoteMeta(strings.ToValidUTF8(run, ""))).FindString(name)
		if found == "" {
			return run
		}
		return found
	})
}
