package pyre

import (
	"strings"
	"unicode/utf8"
)

// A Glob is a pattern of Python's fnmatch: * and ? match any characters, slashes and dots included, [a-z] and [!a-z]
// match one of a set, and nothing escapes. Letter case counts. Every text is a valid pattern.
type Glob struct{ parts []globPart }

// A globPart is a literal text, a star, or one character out of a set.
type globPart struct {
	text    string
	star    bool
	negated bool
	ranges  [][2]rune
}

// IsGlob reports whether pattern has a wildcard, and so may match some text other than itself.
func IsGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

// GlobPrefix returns text that every name that matches the pattern starts with.
func GlobPrefix(pattern string) string {
	if i := strings.IndexAny(pattern, "*?["); i >= 0 {
		return pattern[:i]
	}
	return pattern
}

// NewGlob compiles pattern.
func NewGlob(pattern string) Glob {
	var g Glob
	lastBracket := strings.LastIndexByte(pattern, ']')
	for at := 0; at < len(pattern); {
		part, size := nextPart(pattern[at:], at < lastBracket)
		g.parts = append(g.parts, part)
		at += size
	}
	return g
}

func nextPart(pattern string, mayClose bool) (part globPart, size int) {
	switch {
	case pattern[0] == '*':
		return globPart{star: true}, 1
	case pattern[0] == '?':
		return globPart{negated: true}, 1
	case pattern[0] == '[' && mayClose:
		body, negated := strings.CutPrefix(pattern[1:], "!")
		if end := strings.IndexByte(body[1:], ']') + 1; end > 0 { // a bracket that comes first is a member
			return globPart{negated: negated, ranges: parseSet([]rune(body[:end]))}, len(pattern) - len(body) + end + 1
		}
	}
	if size = strings.IndexAny(pattern[1:], "*?[") + 1; size == 0 {
		size = len(pattern)
	}
	return globPart{text: pattern[:size]}, size
}

func parseSet(members []rune) (ranges [][2]rune) {
	for len(members) > 0 {
		last := 0
		if len(members) > 2 && members[1] == '-' {
			last = 2
		}
		ranges = append(ranges, [2]rune{members[0], members[last]})
		members = members[last+1:]
	}
	return ranges
}

// Match reports whether the pattern matches the whole of s.
func (g Glob) Match(s string) bool {
	// On a mismatch only the latest star need take more, so the time is at most the product of the two lengths.
	star, afterStar := -1, ""
	for i := 0; i < len(g.parts) || s != ""; i++ {
		if i < len(g.parts) {
			if g.parts[i].star {
				if i == len(g.parts)-1 {
					return true
				}
				star, afterStar = i, s
				continue
			}
			if rest, ok := g.parts[i].cut(s); ok {
				s = rest
				continue
			}
		}
		if star < 0 || afterStar == "" {
			return false
		}
		_, size := utf8.DecodeRuneInString(afterStar)
		afterStar = afterStar[size:]
		i, s = star, afterStar
	}
	return true
}

func (p *globPart) cut(s string) (rest string, ok bool) {
	if p.text != "" {
		return strings.CutPrefix(s, p.text)
	}
	if s == "" {
		return "", false
	}
	r, size := utf8.DecodeRuneInString(s)
	for _, span := range p.ranges {
		if span[0] <= r && r <= span[1] {
			return s[size:], !p.negated
		}
	}
	return s[size:], p.negated
}
