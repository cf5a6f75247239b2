package yaml

import (
	"bytes"
	"strings"
)

// relax respells what libyaml, and so Salt, accepts and the library refuses, keeping every line's number. It returns
// nil if it finds nothing of the kind:
//
//   - a {...} or [...] whose later lines are indented less than its key, as the yaml and json filters write them;
//   - a comment straight after a quote, a bracket or a block scalar's header;
//   - a lone "-" before a comma or bracket.
//
// It follows only as much of the syntax as tells these from the inside of a scalar, and runs only on a document that
// the library has refused.
func relax(text []byte) []byte {
	r := relaxer{text: text, indents: []int{-1}, maxPadding: min(64<<10+16*len(text), 64<<20)}
	for r.pos < len(text) && len(r.out)-r.copied < r.maxPadding {
		r.line()
	}
	if r.out == nil {
		return nil
	}
	return append(r.out, text[r.copied:]...)
}

type relaxer struct {
	text    []byte
	pos     int
	indents []int // columns of the open block collections
	out     []byte
	copied  int // text up to here is in out

	maxPadding int // bounds the spaces that are added
}

// line passes over one line of block context, and the further lines of a value that starts on it.
func (r *relaxer) line() {
	start := r.pos
	r.skip(" \t")
	for r.peek(0) != '#' && r.peek(0) != '\n' && r.pos-start < r.indent() {
		r.indents = r.indents[:len(r.indents)-1]
	}
	node := r.pos // where the current key or value starts, with its anchor and tag
	for r.skip(" \t"); r.peek(0) != '\n' && r.peek(0) != '#'; r.skip(" \t") {
		switch c := r.peek(0); {
		case strings.IndexByte("-?:", c) >= 0 && r.blank(1):
			if node-start > r.indent() {
				r.indents = append(r.indents, node-start)
			}
			r.pos++
			r.skip(" \t")
			node = r.pos
		case c == '&':
			r.anchor()
		case r.pos == start && bytes.HasPrefix(r.text[start:], []byte("---")) && r.blank(3), c == '!':
			for !r.blank(0) {
				r.pos++
			}
		case c == '"' || c == '\'':
			r.quoted()
			r.spaceComment()
		case c == '[' || c == '{':
			r.flow()
		case c == '|' || c == '>':
			r.blockScalar()
			return
		default:
			for r.peek(0) != '\n' && !r.endsPlain() {
				r.pos++
			}
			if r.peek(0) != ':' {
				r.skipLines(r.indent() + 1)
				return
			}
		}
	}
	r.nextLine()
}

func (r *relaxer) flow() {
	closed := false // the last thing was a quote or a closing bracket, so a colon needs no space after it
	for depth := 0; r.pos < len(r.text) && len(r.out)-r.copied < r.maxPadding; {
		c := r.peek(0)
		switch {
		case r.blank(0):
			r.pos++
			continue
		case c == '#':
			r.nextLine()
			continue
		case c == '[' || c == '{':
			depth++
			r.pos++
		case c == ']' || c == '}':
			depth--
			r.pos++
		case c == ':' && (closed || r.blank(1)):
			r.insert(strings.Repeat(" ", r.indent()+1)) // the library minds only where the colons stand
			r.pos++
		case c == ',' || c == '?' && r.blank(1):
			r.pos++
		case c == '"' || c == '\'':
			r.quoted()
		case c == '&':
			r.anchor()
		case c == '!':
			r.flowTag()
		default:
			r.flowPlain()
		}
		closed = strings.IndexByte(`"']}`, c) >= 0
		if r.spaceComment(); depth == 0 {
			return
		}
	}
}

func (r *relaxer) anchor() {
	for !r.blank(0) && !r.flowMark(0) && r.peek(0) != ':' {
		r.pos++
	}
}

func (r *relaxer) flowTag() {
	for !r.blank(0) && !r.flowMark(0) {
		r.pos++
	}
}

func (r *relaxer) flowPlain() {
	if r.peek(0) == '-' && r.flowMark(1) {
		r.insert("'")
		r.pos++
		r.insert("'")
		return
	}
	for r.pos < len(r.text) && !r.flowMark(0) && !r.endsPlain() {
		r.pos++
	}
}

func (r *relaxer) endsPlain() bool {
	return r.peek(0) == ':' && r.blank(1) || r.blank(0) && r.peek(1) == '#'
}

func (r *relaxer) quoted() {
	quote := r.peek(0)
	for r.pos++; r.pos < len(r.text) && r.peek(0) != quote; r.pos++ {
		if quote == '"' && r.peek(0) == '\\' {
			r.pos++
		}
	}
	r.pos = min(r.pos+1, len(r.text))
}

func (r *relaxer) blockScalar() {
	indent := -1
	for r.pos++; strings.IndexByte("+-123456789", r.peek(0)) >= 0; r.pos++ {
		if c := r.peek(0); c > '0' {
			indent = max(r.indent(), 0) + int(c-'0')
		}
	}
	r.spaceComment()
	if indent < 0 {
		header := r.pos
		r.nextLine()
		r.skip(" \r\n")
		indent = max(r.pos-bytes.LastIndexByte(r.text[:r.pos], '\n')-1, r.indent()+1)
		r.pos = header
	}
	r.skipLines(indent)
}

// skipLines passes over the rest of this line, and those that are empty or have at least the given indent.
func (r *relaxer) skipLines(indent int) {
	for r.nextLine(); r.pos < len(r.text); r.nextLine() {
		start := r.pos
		if r.skip(" "); r.pos-start < indent && r.peek(0) != '\n' {
			r.pos = start
			return
		}
	}
}

func (r *relaxer) spaceComment() {
	if r.peek(0) == '#' {
		r.insert(" ")
	}
}

func (r *relaxer) insert(s string) {
	r.out = append(append(r.out, r.text[r.copied:r.pos]...), s...)
	r.copied = r.pos
}

func (r *relaxer) nextLine() {
	for r.pos < len(r.text) {
		if r.pos++; r.text[r.pos-1] == '\n' {
			return
		}
	}
}

func (r *relaxer) skip(set string) {
	for r.pos < len(r.text) && strings.IndexByte(set, r.text[r.pos]) >= 0 {
		r.pos++
	}
}

// peek gives '\n' for either line break, and for the end of the text.
func (r *relaxer) peek(ahead int) byte {
	if r.pos+ahead >= len(r.text) || r.text[r.pos+ahead] == '\r' {
		return '\n'
	}
	return r.text[r.pos+ahead]
}

func (r *relaxer) blank(ahead int) bool    { return strings.IndexByte(" \t\n", r.peek(ahead)) >= 0 }
func (r *relaxer) flowMark(ahead int) bool { return strings.IndexByte(",[]{}", r.peek(ahead)) >= 0 }
func (r *relaxer) indent() int             { return r.indents[len(r.indents)-1] }
