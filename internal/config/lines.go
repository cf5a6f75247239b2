package config

import (
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// A place is where a key or an array item was written. The library keeps one position for all the tables of an array,
// and keeps it private, so we find the lines ourselves.
type place struct {
	line   int
	inside map[string]*place
	names  []string // of inside, in the order written
	array  bool     // the names inside are positions
	tables int      // how many [[headers]] have named this key
}

// find returns the place of key, or else that of its longest prefix.
func (p *place) find(key []string) (_ *place, whole bool) {
	for _, part := range key {
		next, ok := p.inside[part]
		if !ok {
			return p, false
		}
		p = next
	}
	return p, true
}

// child returns the place of name within p, noting line if this is its first mention.
func (p *place) child(name string, line int) *place {
	if p.inside == nil {
		p.inside = map[string]*place{}
	}
	if p.inside[name] == nil {
		p.inside[name] = &place{line: line}
		p.names = append(p.names, name)
	}
	return p.inside[name]
}

// A scanner walks text that the library has accepted, so it checks nothing.
type scanner struct {
	rest string
	line int
}

func locate(text string) *place {
	s := &scanner{rest: text, line: 1}
	root := &place{line: 1}
	table := root
	for s.more() {
		switch {
		case s.take("[["):
			array := s.key(root)
			table = array.child(strconv.Itoa(array.tables), s.line)
			array.array = true
			array.tables++
			s.take("]]")
		case s.take("["):
			table = s.key(root)
			table.line = s.line
			s.take("]")
		default:
			s.pair(table)
		}
	}
	return root
}

func (s *scanner) pair(table *place) {
	p := s.key(table)
	s.take("=")
	s.value(p)
}

// key reads a dotted key. A part that names an array of tables stands for its latest table.
func (s *scanner) key(p *place) *place {
	for {
		p = p.child(s.name(), s.line)
		if !s.take(".") {
			return p
		}
		if p.tables > 0 {
			p = p.inside[strconv.Itoa(p.tables-1)]
		}
	}
}

func (s *scanner) name() string {
	s.more()
	quoted := s.quoted()
	if quoted == "" {
		return s.until(" \t\n.=]")
	}
	var unquoted struct{ Name string }
	_, _ = toml.Decode("name = "+quoted, &unquoted) // it has parsed once already
	return unquoted.Name
}

func (s *scanner) value(p *place) {
	switch {
	case s.take("["):
		p.array = true
		for i := 0; s.more() && !s.take("]"); i++ {
			s.value(p.child(strconv.Itoa(i), s.line))
			s.take(",")
		}
	case s.take("{"):
		for s.more() && !s.take("}") {
			s.pair(p)
			s.take(",")
		}
	case s.quoted() == "":
		s.until(",]}#\n")
	}
}

// quoted reads a string of any of the four kinds, with its quotes. It returns "" if none is next.
func (s *scanner) quoted() string {
	for _, quote := range []string{`"""`, `'''`, `"`, `'`} {
		if !strings.HasPrefix(s.rest, quote) {
			continue
		}
		end := len(quote)
		for end < len(s.rest) && !strings.HasPrefix(s.rest[end:], quote) {
			if quote[0] == '"' && s.rest[end] == '\\' {
				end++
			}
			end++
		}
		end += len(quote)
		for len(quote) == 3 && end < len(s.rest) && s.rest[end] == quote[0] { // the text itself may end in quotes
			end++
		}
		return s.advance(end)
	}
	return ""
}

// until reads at least one byte, and on to the next of stops.
func (s *scanner) until(stops string) string {
	end := strings.IndexAny(s.rest, stops)
	if end < 0 {
		end = len(s.rest)
	}
	return s.advance(max(end, 1))
}

// take reads token if it is next.
func (s *scanner) take(token string) bool {
	if !s.more() || !strings.HasPrefix(s.rest, token) {
		return false
	}
	s.advance(len(token))
	return true
}

// more skips blanks and comments, and reports whether anything is left.
func (s *scanner) more() bool {
	for {
		s.advance(len(s.rest) - len(strings.TrimLeft(s.rest, " \t\r\n")))
		if !strings.HasPrefix(s.rest, "#") {
			return s.rest != ""
		}
		s.until("\n")
	}
}

func (s *scanner) advance(n int) string {
	read := s.rest[:min(n, len(s.rest))]
	s.rest = s.rest[len(read):]
	s.line += strings.Count(read, "\n")
	return read
}
