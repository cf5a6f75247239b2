package top

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"strait/internal/pyre"
	"strait/internal/target"
	"strait/internal/textfile"
)

// A Speller finds the entries that do nothing because of a slip whose correction is evident.
type Speller struct {
	ids     []string
	trusted []string
	byFold  map[string][]string // the ids, by their lower case
}

// NewSpeller returns a Speller for a fleet with the given ids and trusted grains.
func NewSpeller(ids, trusted []string) *Speller {
	s := &Speller{ids: ids, trusted: trusted, byFold: map[string][]string{}}
	for _, id := range ids {
		s.byFold[strings.ToLower(id)] = append(s.byFold[strings.ToLower(id)], id)
	}
	return s
}

// Slips returns an error, which names the correction, for each slip in an entry of a tree with the environments envs.
func (s *Speller) Slips(e *Entry, envs []string) (slips []error) {
	if meant := meantEnv(e.Env, envs); meant != "" {
		at := Place{e.Place.Env, e.Place.Path, e.sectionLine}
		slips = append(slips, errorAt(at, "there is no environment %q; write %s", e.Env, meant))
	}
	for _, ref := range e.SLS {
		if meant := meantEnv(ref.Env, envs); meant != "" && ref.Env != e.Env {
			slips = append(slips, errorAt(ref.Place, "there is no environment %q; write %s", ref.Env, meant))
		}
		if hasCurlyQuotes(ref.Name) {
			slips = append(slips, errorAt(ref.Place, "the name %.60s has curly quotes; write %.60s", ref.Name, withoutCurlyQuotes(ref.Name)))
		}
	}
	if hasCurlyQuotes(e.Target) {
		return append(slips, errorAt(e.Place, "the target %.60s has curly quotes; write '%.60s'", e.Target, withoutCurlyQuotes(e.Target)))
	}
	for _, slip := range s.TargetSlips(e.target) {
		slips = append(slips, errorAt(e.Place, "%s", slip))
	}
	return slips
}

// lowerPrefix matches a word of a compound target that is taken for an id, since its letter is not a capital.
var lowerPrefix = regexp.MustCompile(`^[egijlnps]@.`)

// TargetSlips describes each term of a target that matches no minion because of its letter case.
func (s *Speller) TargetSlips(t *target.Target) (slips []string) {
	for _, term := range t.IDTerms() {
		meant := s.meantIDs(term)
		if lowerPrefix.MatchString(term) && !slices.ContainsFunc(s.ids, pyre.NewGlob(term).Match) {
			meant = strings.ToUpper(term[:1]) + term[1:]
		}
		if meant != "" {
			slips = append(slips, fmt.Sprintf("%.60q matches no minion, since letter case counts; write '%.60s'", term, meant))
		}
	}
	for _, key := range t.Facts().Grains {
		if i := slices.IndexFunc(s.trusted, func(name string) bool { return name != key && strings.EqualFold(name, key) }); i >= 0 {
			slips = append(slips, fmt.Sprintf("no minion has the grain %.60q, since letter case counts; write %s", key, s.trusted[i]))
		}
	}
	return slips
}

func meantEnv(name string, envs []string) string {
	if slices.Contains(envs, name) {
		return ""
	}
	name = strings.TrimSpace(withoutCurlyQuotes(name))
	if i := slices.IndexFunc(envs, func(env string) bool { return strings.EqualFold(env, name) }); i >= 0 {
		return envs[i]
	}
	return ""
}

// hasCurlyQuotes reports whether a word starts with a curly quote. One inside a word may be an apostrophe.
func hasCurlyQuotes(text string) bool {
	return slices.ContainsFunc(strings.Fields(text), func(word string) bool { return strings.TrimLeft(word, textfile.CurlyQuotes) != word })
}

func withoutCurlyQuotes(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		words[i] = strings.Trim(word, textfile.CurlyQuotes)
	}
	return strings.Join(words, " ")
}

// meantIDs returns a term in the letter case in which it matches an id, if as it is written it matches none.
func (s *Speller) meantIDs(term string) string {
	if !pyre.IsGlob(term) {
		if ids := s.byFold[strings.ToLower(term)]; len(ids) > 0 && !slices.Contains(ids, term) {
			return ids[0]
		}
		return ""
	}
	if slices.ContainsFunc(s.ids, pyre.NewGlob(term).Match) {
		return ""
	}
	folded := pyre.NewGlob(strings.ToLower(term))
	i := slices.IndexFunc(s.ids, func(id string) bool { return folded.Match(strings.ToLower(id)) })
	if i < 0 {
		return ""
	}
	for _, meant := range []string{strings.ToLower(term), strings.ToUpper(term), inCaseOf(s.ids[i], term)} {
		if pyre.NewGlob(meant).Match(s.ids[i]) {
			return meant
		}
	}
	return s.ids[i]
}

// inCaseOf returns a glob with the letters before its first wildcard as they are in id.
func inCaseOf(id, glob string) string {
	n := min(max(strings.IndexAny(glob, "*?["), 0), len(id))
	return id[:n] + glob[n:]
}
