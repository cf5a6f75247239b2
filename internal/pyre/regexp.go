// Package pyre compiles the two pattern languages that Salt takes from Python: the regular expressions of its re
// module, and the wildcards of fnmatch.
//
//	re, err := pyre.Compile(`web(?!00)\d+`, 0)
//	ok, err := re.Matches("web12")
//	ok = pyre.NewGlob("web[0-9]*").Match("web12")
//
// Named characters (\N{...}) and the LOCALE flag are left out, and are errors.
package pyre

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	syntax2 "github.com/dlclark/regexp2/v2/syntax"
)

// timeout bounds one search by the backtracking engine.
const timeout = 250 * time.Millisecond

// ErrTooCostly is the error of a search that was given up. It does not hold the text searched, which may be a secret.
var ErrTooCostly = errors.New("the regular expression backtracks too much; simplify it")

// Flags are the flags of Python's re module, with its values.
type Flags int

// The flags that Compile understands.
const (
	IgnoreCase Flags = 2
	Multiline  Flags = 8
	DotAll     Flags = 16
	Verbose    Flags = 64
	ASCII      Flags = 256
)

// A Regexp is a compiled Python regular expression. It is safe for concurrent use.
type Regexp struct {
	linear   *regexp.Regexp // anchored; nil if the pattern is left to the backtracker
	anchored func() (*regexp2.Regexp, error)
	floating func() (*regexp2.Regexp, error)
	nonEmpty func() (*regexp2.Regexp, error)
	names    []string
}

// Compile is re.compile.
func Compile(pattern string, flags Flags) (*Regexp, error) {
	t := translator{rest: pattern, flags: flags}
	if err := t.run(); err != nil {
		return nil, fmt.Errorf("bad regular expression %.200q: %w", pattern, err)
	}
	expr := t.expression()
	re := &Regexp{
		anchored: backtracker(`\A` + expr),
		floating: backtracker(expr),
		nonEmpty: backtracker(`\G` + expr + `(?!\G)`),
		names:    t.names,
	}
	if re.linear = compileLinear(`\A` + expr); re.linear != nil {
		return re, nil
	}
	if _, err := re.floating(); err != nil {
		if fault, ok := errors.AsType[*syntax2.Error](err); ok { // its own text quotes the translated pattern
			err = fmt.Errorf(string(fault.Code), fault.Args...)
		}
		return nil, fmt.Errorf("bad regular expression %.200q: %w", pattern, err)
	}
	return re, nil
}

// Surcharge returns how many more bytes of ordinary pattern would take as long to compile as this one does.
func Surcharge(pattern string) int {
	const foldedPerByte = 16
	t := translator{rest: pattern}
	_ = t.run() // Compile reports a fault
	return t.folded / foldedPerByte
}

// compileLinear returns nil for what Go's engine refuses, or would make far larger than its text: it writes a{1000} out.
func compileLinear(expr string) *regexp.Regexp {
	if strings.Contains(expr, "{") {
		if tree, err := syntax.Parse(expr, syntax.Perl); err != nil || writtenOut(tree) > 64+2*len(expr) {
			return nil
		}
	}
	linear, _ := regexp.Compile(expr)
	return linear
}

// writtenOut returns about how many instructions Go compiles re to.
func writtenOut(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += writtenOut(sub) * max(1, re.Min, re.Max)
	}
	return size
}

func backtracker(expr string) func() (*regexp2.Regexp, error) {
	return sync.OnceValues(func() (*regexp2.Regexp, error) {
		re, err := regexp2.Compile(expr)
		if err != nil {
			return nil, err
		}
		re.MatchTimeout = timeout
		return re, nil
	})
}

// Names returns the name of each group, from group 1 on; "" stands for a group without one.
func (re *Regexp) Names() []string { return re.names }

// Matches reports whether the pattern matches at the start of s, as re.match does.
func (re *Regexp) Matches(s string) (bool, error) {
	// Go's engine runs in linear time, but agrees with Python about $, \b, \d, \s and \w only on printable ASCII.
	if re.linear != nil && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return re.linear.MatchString(s), nil
	}
	m, err := re.Match(s)
	return m != nil, err
}

// A Match holds byte offsets in pairs: those of the whole match, then of each group. A group that took no part has -1.
type Match []int

// Group returns the text of group n in s, and whether the group took part.
func (m Match) Group(s string, n int) (string, bool) {
	if m[2*n] < 0 {
		return "", false
	}
	return s[m[2*n]:m[2*n+1]], true
}

// Match is re.match. It returns nil if s does not match.
func (re *Regexp) Match(s string) (Match, error) { return first(re.anchored, s) }

// Search is re.search. It returns nil if nothing in s matches.
func (re *Regexp) Search(s string) (Match, error) { return first(re.floating, s) }

// All is re.finditer, from which findall, split and sub follow. An error ends it.
func (re *Regexp) All(s string) iter.Seq2[Match, error] {
	return func(yield func(Match, error) bool) {
		text := newSubject(s)
		for at, afterEmpty := 0, false; at <= len(text.runes); {
			engine := re.floating
			if afterEmpty { // Python looks for a longer match in the same place before it moves on
				engine = re.nonEmpty
			}
			m, err := text.find(engine, at)
			switch {
			case err != nil:
				yield(nil, err)
				return
			case m != nil:
				if !yield(text.inBytes(m), nil) {
					return
				}
				at, afterEmpty = m.RuneIndex+m.RuneLength, m.RuneLength == 0
			case afterEmpty:
				at, afterEmpty = at+1, false
			default:
				return
			}
		}
	}
}

func first(engine func() (*regexp2.Regexp, error), s string) (Match, error) {
	text := newSubject(s)
	m, err := text.find(engine, 0)
	if m == nil {
		return nil, err
	}
	return text.inBytes(m), nil
}

// A subject is a text in the form that regexp2 searches.
type subject struct {
	runes   []rune
	offsets []int // of each rune and of the end; nil if each rune is one byte
}

func newSubject(s string) subject {
	text := subject{runes: []rune(s)}
	if len(text.runes) != len(s) {
		for offset := range s {
			text.offsets = append(text.offsets, offset)
		}
		text.offsets = append(text.offsets, len(s))
	}
	return text
}

func (text subject) find(engine func() (*regexp2.Regexp, error), at int) (*regexp2.Match, error) {
	re, err := engine()
	if err != nil {
		return nil, err
	}
	m, err := re.FindRunesMatchStartingAt(text.runes, at)
	if err != nil {
		return nil, ErrTooCostly
	}
	return m, nil
}

func (text subject) inBytes(m *regexp2.Match) Match {
	var match Match
	for _, g := range m.Groups() {
		switch start, end := g.RuneIndex, g.RuneIndex+g.RuneLength; {
		case len(g.Captures) == 0:
			match = append(match, -1, -1)
		case text.offsets == nil:
			match = append(match, start, end)
		default:
			match = append(match, text.offsets[start], text.offsets[end])
		}
	}
	return match
}
