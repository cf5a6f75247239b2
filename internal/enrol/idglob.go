package enrol

import (
	"regexp"
	"strings"

	"strait/auth"
	"strait/internal/pyre"
	"strait/internal/refusal"
	"strait/internal/textfile"
)

var (
	// globSet matches a set such as [0-9]. A bracket that comes first is a member.
	globSet = regexp.MustCompile(`\[(!.|[^!])[^\]]*\]`)
	// otherTarget matches what makes a list, a regular expression or a compound target.
	otherTarget = regexp.MustCompile(`[,|^$\s\pZ]|^[A-Z]@|\]\+`)
)

// checkIDGlob refuses a glob that no minion's id can match, or that only an id with a target's syntax in it can. A set
// such as [,] still stands for any such character.
func checkIDGlob(glob string) error {
	if textfile.TrimStray(glob) != glob {
		return refusal.Invalidf("the glob %+.255q has blanks, quotes or invisible characters around it, so no id would match", glob)
	}
	for _, set := range globSet.FindAllString(glob, -1) {
		if matchesNothing(set) {
			return refusal.Invalidf("no character is in the set %.255s, so no id would match", set)
		}
	}
	shape := globSet.ReplaceAllString(glob, "]")
	if otherTarget.MatchString(shape) {
		return refusal.Invalidf("%.255q is not one glob, such as web* or db0[1-3], so no id would match; make a token for each glob", glob)
	}
	if strings.Contains(shape, "[") {
		return refusal.Invalidf("the glob %.255q has a [ that is not closed, so no id would match", glob)
	}
	if matchesEveryID(glob) {
		return nil
	}
	if err := auth.CheckID(shape); err != nil {
		return refusal.Invalidf("no id can match %.255q: %v", glob, err)
	}
	return nil
}

// matchesNothing reports whether a set has only ranges that run backwards. Any other matches one of its own characters,
// unless it is negated.
func matchesNothing(set string) bool {
	glob := pyre.NewGlob(set)
	return !strings.HasPrefix(set, "[!") && !strings.ContainsFunc(set, func(r rune) bool { return glob.Match(string(r)) })
}
