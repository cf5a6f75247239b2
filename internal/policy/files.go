package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"strait/internal/target"
)

// A fileRule is one entry of the policy's files.
type fileRule struct {
	envs  []int // indexes of fileRules.envs; none means every environment
	path  pattern
	allow *allowance
	at    Position
	order int

	guessFor *fileRule // if this is a guess, the rule as it is written
	envSlip  bool      // the guess corrects that rule's env
	loose    bool      // the guess is one of looseCorrections
	shadow   shadow    // the guess is the rule itself, which earlier ones shadow
}

type fileRules struct {
	at     Position
	rules  []*fileRule
	allows []*allowance // each distinct one
	envs   []envPattern // each distinct pattern
	byEnv  sync.Map     // which of envs match -> *Rules
	audit  bool

	unmatched []unmatched // only in a policy from For
	applied   applied
}

// Rules are the file rules that apply to one environment.
type Rules struct {
	at       Position
	byFolder map[string][]*fileRule // by the folder that all of a rule's matches are beneath
	personal []*fileRule
	classes  []Class
	audit    bool

	allGuesses []*fileRule
	guesses    *Rules // those that would keep a file from some minion; nil if there are none
}

// Auditing reports whether the file rules only report what they would hide.
func (p *Policy) Auditing() bool { return p.audit }

// Rules returns the file rules for env, or nil if the policy has no files and so
// hides nothing. Environments that no rule tells apart share one *Rules.
func (p *Policy) Rules(env string) *Rules {
	f := p.files
	if f == nil {
		return nil
	}
	return f.in(env)
}

func (f *fileRules) in(env string) *Rules {
	matches := make([]envMatch, len(f.envs))
	for i, pattern := range f.envs {
		matches[i] = pattern.match(env)
	}
	found, ok := f.byEnv.Load(string(matches))
	if !ok {
		found, _ = f.byEnv.LoadOrStore(string(matches), f.choose(matches))
	}
	return found.(*Rules)
}

func (f *fileRules) choose(matches []envMatch) *Rules {
	r := &Rules{at: f.at, audit: f.audit, byFolder: map[string][]*fileRule{}}
	for _, rule := range f.rules {
		if rule.appliesTo(matches) {
			r.add(rule)
		}
	}
	for _, u := range f.unmatched {
		r.allGuesses = append(r.allGuesses, u.guesses(matches)...)
	}
	for _, guess := range r.allGuesses {
		if !guess.guards() {
			continue
		}
		if r.guesses == nil {
			r.guesses = &Rules{byFolder: map[string][]*fileRule{}}
		}
		r.guesses.add(guess)
		r.classes = append(r.classes, guess.allow.class())
	}
	return r
}

func (rule *fileRule) appliesTo(matches []envMatch) bool {
	return rule.envs == nil || slices.ContainsFunc(rule.envs, func(i int) bool { return matches[i] == fullMatch })
}

// add takes the rules in their order.
func (r *Rules) add(rule *fileRule) {
	folder := rule.path.prefix[:strings.LastIndexByte(rule.path.prefix, '/')+1]
	if rest := rule.path.text[len(rule.path.prefix):]; strings.HasPrefix(rest, "/") {
		folder = rule.path.prefix + "/"
	}
	r.byFolder[folder] = append(r.byFolder[folder], rule)
	if rule.path.personal() {
		r.personal = append(r.personal, rule)
	}
	r.classes = append(r.classes, rule.allow.class())
}

// first returns the rule or the guess that decides a canonical path, or nil. With
// no id it passes over the rules that hold {id}.
func (r *Rules) first(path, id string) *fileRule {
	found := r.written(path, id)
	if r.guesses == nil {
		return found
	}
	var best *fileRule
	folded := fold(path)
	for guess := range r.guesses.candidates(folded + "/") {
		if (best == nil || guess.order < best.order) && guess.path.match(folded, fold(id)) && guess.overrides(found) {
			best = guess
		}
	}
	return cmp.Or(best, found)
}

// written is first without the guesses.
func (r *Rules) written(path, id string) *fileRule {
	var found *fileRule
	folders := path + "/"
	for end := 0; ; end += strings.IndexByte(folders[end:], '/') + 1 {
		for _, rule := range r.byFolder[folders[:end]] {
			if found != nil && rule.order > found.order {
				break
			}
			if rule.path.match(path, id) {
				found = rule
			}
		}
		if end == len(folders) {
			return found
		}
	}
}

// Decide says whether m may read a canonical path. It may be called on nil.
func (r *Rules) Decide(m target.Minion, path string) (Decision, error) {
	if r == nil {
		return Decision{Allowed: true, Reason: "the policy has no file rules"}, nil
	}
	rule := r.first(path, m.ID)
	if rule == nil {
		return Decision{Rule: r.at, Reason: "no file rule matches"}, nil
	}
	decision, err := rule.allow.decide(m, rule.at, rule.path.text)
	if rule.guessFor == nil || err != nil {
		return decision, err
	}
	decision.Reason = fmt.Sprintf("%s is not served, since %s", path, rule.slip(path))
	if decision.Allowed && !r.audit {
		return Decision{}, errors.New(decision.String())
	}
	return decision, nil
}

// The rest of this file decides many paths for many minions. A path is put in a
// Class once, a minion's Rights are found once, and only the paths under its own
// prefixes need a second look.

// A Class stands for all the paths that one target guards. The zero Class is
// that of the paths which no rule matches.
type Class int

// Classify returns the class of a canonical path for the minion id. An empty id
// gives its class for every minion that no {id} rule ties it to.
func (r *Rules) Classify(path, id string) Class {
	if rule := r.first(path, id); rule != nil {
		return rule.allow.class()
	}
	return 0
}

// OwnPrefixes returns prefixes that cover every path whose class depends on the
// minion being id. Each such path also holds id.
func (r *Rules) OwnPrefixes(id string) []string {
	var prefixes []string
	for _, rule := range r.personal {
		prefixes = append(prefixes, rule.path.prefixFor(id))
	}
	slices.Sort(prefixes)
	// What starts with a kept prefix is covered by it, and sorts right after it.
	kept := prefixes[:0]
	for _, prefix := range prefixes {
		if len(kept) == 0 || !strings.HasPrefix(prefix, kept[len(kept)-1]) {
			kept = append(kept, prefix)
		}
	}
	return kept
}

// Rights are the classes that a minion may read, as a bit each. The same rights
// compare equal, and none are "".
type Rights string

// Has reports whether the rights include c.
func (r Rights) Has(c Class) bool { return int(c/8) < len(r) && r[c/8]&(1<<(c%8)) != 0 }

// Rights returns what m may read, in every environment.
func (p *Policy) Rights(m target.Minion) (Rights, error) {
	if p.files == nil {
		return "", nil
	}
	var bits []byte
	for _, allow := range p.files.allows {
		allowed, err := allow.Decide(m)
		if err != nil {
			return "", fmt.Errorf("%s: %w", allow.at, err)
		}
		if c := allow.class(); allowed {
			bits = append(bits, make([]byte, max(0, int(c/8)+1-len(bits)))...)
			bits[c/8] |= 1 << (c % 8)
		}
	}
	return Rights(bits), nil
}

// Admit reports whether any of the rules gives something to those rights.
func (r *Rules) Admit(rights Rights) bool { return slices.ContainsFunc(r.classes, rights.Has) }

func (a *allowance) class() Class { return Class(a.index + 1) }
