package policy

import (
	"fmt"
	"slices"
	"strings"

	"strait/internal/target"
)

// The first rule that matches decides. So a rule guards nothing if earlier ones take all its files, and if one of those
// allows more minions, it serves what the later one was written to guard. The later rule is then shadowed, and is
// treated like one with a slip.

// A shadow is a file that an earlier rule takes from a later one.
type shadow struct {
	by   *fileRule
	file string
}

func (s shadow) explain(path pattern) string {
	return fmt.Sprintf("the rule for %q decides no file, because %s comes first and gives %s to %s; move the rule above that one",
		path.text, s.by.at, s.file, s.by.allow.text)
}

// shadowOver returns an example of the rule's being shadowed in the trees, or the zero shadow.
func (f *fileRules) shadowOver(rule *fileRule, trees Trees, envs []string) (found shadow) {
	if !rule.guards() || rule.path.personal() {
		return shadow{}
	}
	for _, env := range envs {
		if !f.mayApplyTo(unmatched{rule: rule}, env) {
			continue
		}
		rules := f.in(env)
		for path := range trees.paths(env, rule.path.prefix) {
			if !rule.path.match(path, "") {
				continue
			}
			switch decides := rules.written(path, ""); {
			case decides.at == rule.at && decides.allow == rule.allow: // it, or another path of its entry
				return shadow{}
			case found.by == nil && decides.shadows(rule):
				found = shadow{decides, path}
			}
		}
	}
	return found
}

// guards reports whether the rule keeps its files from any minion.
func (rule *fileRule) guards() bool { return rule.allow.text != "*" }

// shadows reports whether the rule may allow minions that a later one does not, and is no deliberate exception to it.
func (rule *fileRule) shadows(later *fileRule) bool {
	switch {
	case rule.allow.within(later.allow):
		return false
	case !later.path.covers(rule.path):
		return true
	}
	samePath, forFewerEnvs := rule.path.covers(later.path), rule.envs != nil && later.envs == nil
	return samePath && !forFewerEnvs && later.allow.within(rule.allow)
}

// overrides reports whether a guess takes a file from the written rule that decides it, which may be nil.
func (rule *fileRule) overrides(decides *fileRule) bool {
	switch {
	case decides == nil:
		return !rule.loose
	case rule.shadow.by != nil:
		return decides.shadows(rule.guessFor)
	case decides.order > rule.order:
		return !rule.loose || decides.shadows(rule)
	}
	return rule.guards() && decides.path.covers(rule.path) && decides.shadows(rule) // it is both misspelt and shadowed
}

// within reports whether b evidently allows every minion that a does.
func (a *allowance) within(b *allowance) bool {
	if a == b || b.text == "*" {
		return true
	}
	if ids, exact := a.IDs(); exact && len(b.Facts().Negated) == 0 {
		return !slices.ContainsFunc(ids, func(id string) bool { return !b.Match(target.Minion{ID: id}) })
	}
	choices := b.choices()
	return !slices.ContainsFunc(a.choices(), func(choice string) bool {
		terms := strings.Split(choice, " and ")
		return !slices.Contains(choices, choice) && !slices.ContainsFunc(terms, func(term string) bool { return slices.Contains(choices, term) })
	})
}

// choices returns the targets of which the allowance takes any. One with parentheses is not taken apart.
func (a *allowance) choices() []string {
	if strings.Contains(a.text, "(") {
		return []string{a.text}
	}
	return strings.Split(strings.ReplaceAll(a.text, ", ", " or "), " or ")
}

// anyName stands for a wildcard in a path, so that only another wildcard matches it.
var anyName = strings.NewReplacer("**", "\x00/\x00", "*", "\x00")

// covers reports whether p evidently matches every path that other does.
func (p pattern) covers(other pattern) bool {
	return p.text == other.text || p.forAnyID().match(anyName.Replace(other.text), "")
}
