package top

import (
	"slices"
	"strings"

	"strait/internal/pyre"
)

const curlyQuotes = "‘’‚“”„«»"

// A Speller finds the entries that do nothing because of a slip whose correction is evident.
type Speller struct {
	ids    []string
	byFold map[string][]string // the ids, by their lower case
}

// NewSpeller returns a Speller for a fleet with the given ids.
func NewSpeller(ids []string) *Speller {
	s := &Speller{ids: ids, byFold: map[string][]string{}}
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
	for _, term := range e.idTerms() {
		if meant := s.meantIDs(term); meant != "" {
			slips = append(slips, errorAt(e.Place, "%.60q matches no minion, since letter case counts; write '%.60s'", term, meant))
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
	return slices.ContainsFunc(strings.Fields(text), func(word string) bool { return strings.TrimLeft(word, curlyQuotes) != word })
}

func withoutCurlyQuotes(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		words[i] = strings.Trim(word, curlyQuotes)
	}
	return strings.Join(words, " ")
}

// idTerms returns the ids, and the globs over ids, in the entry's target.
func (e *Entry) idTerms() (terms []string) {
	if ids, spelt := e.target.IDs(); spelt && len(e.Facts().Groups) == 0 {
		return ids
	}
	if e.Kind == "glob" {
		return []string{e.Target}
	} else if e.Kind != "compound" {
		return nil
	}
	for word := range strings.FieldsSeq(e.Target) {
		if list, isList := strings.CutPrefix(word, "L@"); isList {
			terms = append(terms, strings.Split(list, ",")...)
		} else if !strings.Contains(word, "@") && !slices.Contains([]string{"and", "or", "not", "(", ")"}, word) {
			terms = append(terms, word)
		}
	}
	return terms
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
