package target

import (
	"fmt"
	"strings"
	"sync"

	"strait/internal/pyre"
	"strait/internal/value"
)

const maxDelimiters = 200

// A query is a grain or pillar target. In a:b:c the path may be a:b and the pattern c, or the path a and the pattern
// b:c, so every tail of the expression is a possible pattern.
type query struct {
	expr      string
	delimiter string
	timed     bool
	exact     bool
	tails     map[int]func() (comparison, error) // by length; each is compiled when first needed
}

// A comparison tests a value, as text in lower case, against a pattern.
type comparison func(text string) (bool, error)

func (p *parser) query(kind, expr, delimiter string) (*query, error) {
	key, pattern, found := strings.Cut(expr, delimiter)
	if !found {
		return nil, mistakef("the %s target %.60q needs the form key%svalue", kind, expr, delimiter)
	}
	q := &query{expr: expr, delimiter: delimiter, timed: strings.HasSuffix(kind, "_pcre"), exact: kind == "pillar_exact"}
	q.tails = map[int]func() (comparison, error){}
	admit := p.admitGlob
	if q.timed {
		admit = p.admitRegexp
	}
	for i := range len(expr) + 1 {
		if i > 0 && expr[i-1] != ':' && !strings.HasSuffix(expr[:i], delimiter) {
			continue
		}
		if len(q.tails) > maxDelimiters {
			return nil, fmt.Errorf("the %s target for %.60q has more than %d delimiters", kind, key, maxDelimiters)
		}
		if err := admit(strings.ToLower(expr[i:])); err != nil {
			return nil, err
		}
		q.tails[len(expr)-i] = sync.OnceValues(func() (comparison, error) { return newComparison(kind, expr[i:]) })
	}
	if _, err := q.tails[len(pattern)](); err != nil && len(q.tails) == 2 && pattern != "*" { // else a map may yet match
		return nil, mistake{err}
	}
	return q, nil
}

// newComparison lowers the pattern whatever its kind, as Salt does, though that turns \D into \d.
func newComparison(kind, pattern string) (comparison, error) {
	pattern = strings.ToLower(pattern)
	if strings.HasSuffix(kind, "_pcre") {
		re, err := pyre.Compile(pattern, 0)
		if err != nil {
			return nil, err
		}
		return re.Matches, nil
	}
	glob := pyre.NewGlob(pattern)
	return func(text string) (bool, error) { return glob.Match(text), nil }, nil
}

// keys returns the top-level keys that the query reads, or "*" if it reads them all.
func (q *query) keys() []string {
	if strings.HasPrefix(q.expr, "*"+q.delimiter) { // which may be a star itself
		return []string{"*"}
	}
	key, _, _ := strings.Cut(q.expr, q.delimiter)
	if unquoted, ok := spelled(key).(string); ok && unquoted != key {
		return []string{key, unquoted}
	}
	return []string{key}
}

// match searches data. If literal is set, the pattern is plain text whatever the query's kind.
func (q *query) match(data *value.Map, literal bool, spent *effort) (bool, error) {
	s := search{query: q, effort: *spent, literal: literal || q.exact} // a copy, so that the caller's can stay on the stack
	matched := s.paths(data, q.expr, q.delimiter)
	if *spent = s.effort; matched {
		return true, nil
	}
	return false, s.err
}

// A search is one run of Salt's subdict_match. Once err is set, it finds nothing more.
type search struct {
	*query
	effort
	literal bool
	err     error
}

func (s *search) step(bytes int64) bool {
	if s.err == nil {
		s.err = s.spend(bytes)
	}
	return s.err == nil
}

// paths tries each way to divide expr into a path and a pattern.
func (s *search) paths(data *value.Map, expr, delimiter string) bool {
	for end := 0; s.step(int64(end)); end += len(delimiter) {
		i := strings.Index(expr[end:], delimiter)
		if i < 0 {
			break
		}
		end += i
		if expr[:end] == "*" {
			if s.inValue(data, expr) {
				return true
			}
		} else if found, ok := Lookup(data, expr[:end], delimiter); ok && s.inValue(found, expr[end+len(delimiter):]) {
			return true
		}
	}
	return false
}

func (s *search) inValue(v any, pattern string) bool {
	switch v := v.(type) {
	case *value.Map:
		return v.Len() > 0 && s.inMap(v, pattern)
	case []any:
		for _, item := range v {
			if m, ok := item.(*value.Map); ok && s.inMap(m, pattern) || s.compare(item, pattern) {
				return true
			}
		}
		return false
	}
	return s.compare(v, pattern)
}

// inMap matches the keys of m, a path into it, or with a leading "*:" any of its values.
func (s *search) inMap(m *value.Map, pattern string) bool {
	if !s.step(int64(len(pattern))) {
		return false
	}
	pattern, anyKey := strings.CutPrefix(pattern, "*:")
	if pattern == "*" || m.Has(pattern) {
		return true
	}
	for key := range m.All() {
		if s.compare(key, pattern) {
			return true
		}
	}
	if s.paths(m, pattern, ":") { // below the first map, Salt forgets a custom delimiter
		return true
	}
	if anyKey {
		for _, v := range m.All() {
			if s.underAnyKey(v, pattern) {
				return true
			}
		}
	}
	return false
}

func (s *search) underAnyKey(v any, pattern string) bool {
	switch v := v.(type) {
	case *value.Map:
		return s.inMap(v, pattern)
	case []any:
		for _, item := range v {
			if s.compare(item, pattern) {
				return true
			}
		}
		return false
	}
	return s.compare(v, pattern)
}

func (s *search) compare(v any, pattern string) (matched bool) {
	if !s.step(int64(len(pattern))) {
		return false
	}
	text := strings.ToLower(value.Str(v))
	s.charge(len(text))
	if !s.literal && (s.timed || pyre.IsGlob(pattern)) && !s.step(int64(len(text))*int64(len(pattern))) {
		return false
	}
	if s.literal {
		return text == strings.ToLower(pattern)
	}
	if s.timed {
		if s.err = s.inTime(); s.err != nil {
			return false
		}
	}
	compare, err := s.tails[len(pattern)]()
	if err != nil { // a tail cut from the middle of a regular expression need not be one
		return false
	}
	matched, s.err = compare(text)
	return matched
}
